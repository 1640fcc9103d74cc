-- No column holds a person's name. A check passes when it returns no rows.
SELECT c.table_name, c.column_name, c.classifiers
FROM sdf.information_schema.columns AS c
WHERE CONTAINS_ARRAY_VARCHAR(c.classifiers, 'PII.name')
