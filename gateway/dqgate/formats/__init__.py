"""From the bytes of a key or value to the fields that a rule reads.

`projection` says which fields those are and what shape a reader returns. `reading` gives each
payload of a batch to its reader: `json` for plain JSON, or `framed` for one that names a
schema. `framed` gets the schema from `registry`, and compiles it to a `codec`: `avro`, `protobuf`
or `json_schema`. `rewriting` edits such a record.

This package imports `dqgate.plugin`, and knows nothing of the rule language.
"""
