"""The Kafka wire protocol: bytes in, values out. No I/O, no clock, and no import but `plugin`.

Messages are spliced, not decoded and encoded again, so what we don't read passes unchanged.
Every length from the wire is checked, and bad bytes raise `wire.Malformed`.
"""
