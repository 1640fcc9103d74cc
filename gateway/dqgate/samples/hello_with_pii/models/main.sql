SELECT 'Good morning' AS column_1, 'Astrid Berg' AS column_2, 3 AS column_3
