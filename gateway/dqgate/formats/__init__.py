"""From the bytes of a key or value to the fields that a rule reads.

`projection` says which fields those are and what shape a reader returns. `reading` gives each
payload of a batch to its reader: `json` for plain JSON, or one made from a registered schema.

This package imports `dqgate.plugin`, and knows nothing of the rule language.
"""
