"""Checks and reports: Trino SQL over a description of the catalog, run by DuckDB.

`loading` finds the project, its queries and its plugin files. `information_schema` turns the
compiled lineage into rows, `translation` turns Trino into DuckDB's SQL, `engine` runs it,
`vacuity` spots conditions that can never hold, and `showing` prints the results.

This package may import the rest of `catalog`, `config`, `plugin`, `rules` and `terminal`.
"""
