name: shop.orders
description: One record per order placed.
tags: [orders]

columns:
  - name: id
    type: bigint
    description: The order's number.
    primary_key: true
    checks:
      - name: unique
  - name: customer_id
    type: integer
    description: Who placed the order.
    nullable: false
    foreign_key:
      table: shop.customers
      column: id
    checks:
      - name: relationships
  - name: amount
    type: decimal
    precision: 10
    scale: 2
    description: The total, with tax.
    nullable: false
    update_on_merge: true
    checks:
      - name: positive
      - name: max
        value: 5000
        blocking: false # unusual, so audited, but let through
  - name: currency
    type: string
    description: The currency of the amount, as an ISO 4217 code.
    default: "'EUR'"
    checks:
      - name: accepted_values
        value: [DKK, EUR, NOK, SEK]
  - name: card
    type: string
    description: The card that paid, of which the last four digits are kept.
    classifiers: [PII.card]
    mask: credit_card
  - name: placed_at
    type: timestamp
    description: When the order was placed.
    merge_sql: LEAST(target.placed_at, source.placed_at)
    checks:
      - name: not_null
      - name: min
        value: 2025-01-01

custom_checks:
  - name: no customer orders twice in one second
    query: |
      SELECT customer_id FROM shop.orders
      GROUP BY customer_id, date_trunc('second', placed_at)
      HAVING count(DISTINCT id) > 1
    count: 0
