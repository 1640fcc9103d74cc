# Two rules on one topic, in the resource form. The lower priority runs first.
- apiVersion: gateway/v2
  kind: Interceptor
  metadata:
    name: orders-well-formed
  spec:
    comment: Enforced. Invalid orders go to orders-dlq, and the rest of their batch is kept.
    pluginClass: io.conduktor.gateway.interceptor.safeguard.DataQualityProducerPlugin
    priority: 100
    config:
      statement: |
        SELECT * FROM orders
        WHERE record.key IS NOT NULL
          AND currency IN ('EUR', 'GBP', 'USD')
          AND items[*].quantity > 0
      action: BLOCK_ONLY_INVALID_RECORDS
      deadLetterTopic: orders-dlq

- apiVersion: gateway/v2
  kind: Interceptor
  metadata:
    name: orders-have-email
  spec:
    comment: On trial. Violations are counted and audited, and every order goes through.
    pluginClass: io.conduktor.gateway.interceptor.safeguard.DataQualityProducerPlugin
    priority: 200
    config:
      statement: SELECT * FROM orders WHERE customer.email REGEXP '^[^@ ]+@[^@ ]+$'
      action: AUDIT_LOG_ONLY
