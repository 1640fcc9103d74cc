"""Avro's binary encoding.

`schema` parses a schema into nodes. `decoding` interprets them: it decides what is valid, and says
why not. `scanning` generates a faster reader for one projection, with the help of `skipping` where
that is compiled. `encoding` rewrites a record.
"""

from dqgate.formats.avro.codec import AvroSchema

__all__ = ["AvroSchema"]
