/* @bruin
name: warehouse.customer_revenue
type: pg.sql
description: What each customer has spent, by currency.
owner: analytics@example.com
depends:
  - shop.customers
  - shop.orders
materialization:
  type: table
columns:
  - name: customer_id
    type: integer
    description: The customer's number.
    primary_key: true
  - name: currency
    type: text
    description: The currency of the revenue.
    primary_key: true
  - name: email
    type: text
    description: The hash of the customer's email address.
  - name: revenue
    type: numeric(14, 2)
    description: The sum of the customer's orders.
@bruin */

SELECT c.id AS customer_id, o.currency, c.email, sum(o.amount) AS revenue
FROM shop.orders AS o
JOIN shop.customers AS c ON c.id = o.customer_id
GROUP BY c.id, o.currency, c.email
