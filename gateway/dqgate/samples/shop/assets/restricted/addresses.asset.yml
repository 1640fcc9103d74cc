name: restricted.addresses
description: Where to send each order. Couriers need it in the clear, so few may read this topic.
owner: logistics@example.com
tags: [orders]

columns:
  - name: order_id
    type: bigint
    description: The order to deliver.
    primary_key: true
    foreign_key:
      table: shop.orders
      column: id
  - name: recipient
    type: string
    description: The name on the parcel.
    classifiers: [PII.name]
    nullable: false
  - name: address.street
    type: string
    description: The street and number.
    classifiers: [PII.address]
    nullable: false
  - name: address.postcode
    type: varchar(10)
    description: The postcode.
    classifiers: [PII.address]
    checks:
      - name: pattern
        value: ^[0-9 ]+$
