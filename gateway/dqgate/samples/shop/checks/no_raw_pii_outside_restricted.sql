-- No topic outside restricted.* holds raw PII. Dead-letter topics are topics too.
SELECT t.topic, c.column_name, c.classifiers
FROM sdf.information_schema.topics AS t
JOIN sdf.information_schema.columns AS c ON c.table_id = t.table_id
WHERE t.topic NOT LIKE 'restricted.%'
  AND CONTAINS_ARRAY_VARCHAR(c.classifiers, 'PII')
ORDER BY t.topic, c.column_name
