custom_rules:
  - name: pii-is-masked
    description: Outside restricted.*, a topic must mask each column that has a classifier.
    criteria: >-
      asset.Type != "kafka.topic" or asset.Name startsWith "restricted."
      or all(asset.Columns, len(.Classifiers) == 0 or .Mask != "")

rulesets:
  - name: house-style
    rules:
      - asset-name-is-lowercase
      - asset-name-is-schema-dot-table
      - asset-has-owner
      - asset-has-description
      - asset-has-primary-key
      - column-has-description
      - column-type-is-valid-for-platform
      - description-must-not-be-placeholder
  - name: privacy
    rules:
      - pii-is-masked
