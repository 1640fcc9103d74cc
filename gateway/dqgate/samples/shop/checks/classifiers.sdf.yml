classifier:
  name: PII
  description: Personal data in the clear.
  labels:
    - name: name
    - name: email
    - name: card
    - name: address
---
classifier:
  name: MASKED
  description: What is left of personal data after a mask.
  labels:
    - name: hashed
    - name: shortened
---
# A mask changes labels as the function of its name does. One that isn't listed changes none.
function:
  name: hash
  reclassify:
    - from: PII.*
      to: MASKED.hashed
---
function:
  name: first_letter
  reclassify:
    - from: PII.name
      to: MASKED.shortened
---
function:
  name: credit_card
  reclassify:
    - from: PII.card
      to: MASKED.shortened
