workspace:
  name: hello
  edition: "1.3"
  defaults:
    dialect: trino
  includes:
    - path: models
    - path: checks
      type: check
---
classifier:
  name: PII
  labels:
    - name: name
---
table:
  name: main
  columns:
    - name: column_2
      description: Who is greeted.
      # Uncomment these two lines, and `dqgate check` fails.
      # classifiers:
      #   - PII.name
