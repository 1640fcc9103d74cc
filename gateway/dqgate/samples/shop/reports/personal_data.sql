-- Where personal data lies, raw or masked, and whom to ask about it.
SELECT c.column_id, c.classifiers, t.owner
FROM sdf.information_schema.columns AS c
JOIN sdf.information_schema.tables AS t ON t.table_id = c.table_id
WHERE cardinality(c.classifiers) > 0
ORDER BY c.column_id
