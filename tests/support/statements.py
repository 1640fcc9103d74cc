"""Loads a SQL rule and judges records with it, with no gateway."""

import json
from pathlib import Path

from dqgate.plugin import DEFAULT_NESTING_LIMIT, Batch, Context, NewRecord
from dqgate.protocol.records import Records, write_records
from dqgate_plugins.data_quality import DataQualityConfig, DataQualityPlugin


def load(statement, warnings=None, nesting_limit=DEFAULT_NESTING_LIMIT, **config):
    context = Context("rule", ([] if warnings is None else warnings).append, Path, nesting_limit)
    return DataQualityPlugin(DataQualityConfig(statement=statement, **config), context)


def where(condition, warnings=None, **config):
    return load(f"SELECT * FROM t WHERE {condition}", warnings, **config)


def record(value):
    """From a record, from a value's bytes or JSON text, or from an object to encode."""
    if isinstance(value, NewRecord):
        return value
    if not isinstance(value, str | bytes):
        value = json.dumps(value)
    return NewRecord(value=value.encode() if isinstance(value, str) else value)


def packed(*values):
    """Records as the gateway reads them from the wire."""
    return Records(bytes(write_records(map(record, values), 0)[0]), len(values), 0)


def batch(*values, partition=0):
    return Batch("t", partition, list(map(record, values)), range(len(values)))


def invalid(plugin, *values):
    """The indexes of the invalid records."""
    return [violation.index for violation in plugin.judge(batch(*values)).violations]


def reasons(plugin, value):
    return [reason for v in plugin.judge(batch(value)).violations for reason in v.reasons]
