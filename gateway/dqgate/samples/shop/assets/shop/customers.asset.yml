name: shop.customers
description: One record per sign-up. Personal data is masked before it reaches the topic.
tags: [customers]

parameters:
  enforce_schema: "true" # turns on source_column

columns:
  - name: id
    type: integer
    description: The customer's number.
    primary_key: true
    checks:
      - name: positive
      - name: unique
  - name: first_name
    source_column: fname # what the sign-up form still calls it
    type: varchar(80)
    description: The customer's given name.
    classifiers: [PII.name]
    mask: first_letter
    update_on_merge: true
  - name: email
    type: varchar(254)
    description: Hashed, so that it can be joined on but not read.
    classifiers: [PII.email]
    mask: hash
    update_on_merge: true
    checks:
      - name: not_null
      - name: pattern
        value: ^[^@ ]+@[^@ ]+$
  - name: country
    type: string
    length: 2
    description: Where the customer lives, as an ISO 3166 code.
    update_on_merge: true
    checks:
      - name: accepted_values
        value: [DE, DK, FI, NO, SE]
  - name: tier
    type: string
    description: The loyalty tier.
    default: "'basic'"
    update_on_merge: true
    checks:
      - name: accepted_values
        value: [basic, plus]
