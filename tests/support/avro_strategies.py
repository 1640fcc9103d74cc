"""Random Avro schemas, values of them, and projections of those values."""

import itertools
from datetime import UTC, datetime, time
from decimal import Decimal

from hypothesis import strategies as st

from dqgate.formats.projection import EACH, Projection

_TEXT = st.text(max_size=4) | st.text("aé", min_size=1, max_size=2).map(lambda text: text * 70)
_INSTANTS = st.datetimes(datetime(1, 1, 2), datetime(9999, 12, 30), timezones=st.just(UTC))
_DECIMALS = st.integers(-(10**12) + 1, 10**12 - 1).map(lambda n: Decimal(n).scaleb(-3))
_DECIMAL = {"logicalType": "decimal", "precision": 12, "scale": 3}


def _in_milliseconds(value: datetime | time):
    return value.replace(microsecond=value.microsecond // 1000 * 1000)


_LEAVES = [
    ("string", _TEXT),
    ("int", st.integers(-(2**31), 2**31 - 1)),
    ("long", st.integers(-(2**63), 2**63 - 1)),
    ("null", st.none()),
    ("boolean", st.booleans()),
    ("double", st.floats(allow_nan=False)),
    ("float", st.integers(-9999, 9999).map(lambda n: n / 4)),
    ("bytes", st.binary(max_size=3) | st.just(b"\xff" * 200)),
    ({"type": "int", "logicalType": "date"}, st.dates()),
    ({"type": "int", "logicalType": "time-millis"}, st.times().map(_in_milliseconds)),
    ({"type": "long", "logicalType": "time-micros"}, st.times()),
    ({"type": "long", "logicalType": "timestamp-millis"}, _INSTANTS.map(_in_milliseconds)),
    ({"type": "long", "logicalType": "timestamp-micros"}, _INSTANTS),
    ({"type": "string", "logicalType": "uuid"}, st.uuids()),
    ({"type": "bytes", **_DECIMAL}, _DECIMALS),
]
_NAMES = ("a", "b", "c", "d", "e")


class _Types:
    """Each method draws a schema, and returns it with a strategy for its values."""

    def __init__(self, draw):
        self.draw = draw
        self.numbers = itertools.count()
        self.defined = []

    def named(self, kind, values, **attributes):
        schema = {"type": kind, "name": f"N{next(self.numbers)}", **attributes}
        self.defined.append((schema["name"], values))
        return schema, values

    def record(self, depth):
        name = f"N{next(self.numbers)}"
        members = {
            field: self.any_type(depth + 1) for field in _NAMES[: self.draw(st.integers(0, 5))]
        }
        fields = [{"name": field, "type": schema} for field, (schema, _) in members.items()]
        flat = {field: values for field, (_, values) in members.items()}
        values = st.fixed_dictionaries(flat)
        if self.draw(st.integers(0, 3)) == 3:
            fields.append({"name": "next", "type": ["null", name]})
            values = st.none()
            for _ in range(3):
                values = st.fixed_dictionaries({**flat, "next": st.none() | values})
        self.defined.append((name, values))
        return {"type": "record", "name": name, "fields": fields}, values

    def union(self, depth):
        branches = [self.any_type(depth + 1, in_union=True), ("null", st.none())]
        if branches[0][0] == "null":
            branches[0] = _LEAVES[0]
        elif isinstance(branches[0][0], dict) and branches[0][0]["type"] in ("array", "map"):
            branches += _LEAVES[:2]
        branches = self.draw(st.permutations(branches))
        return [schema for schema, _ in branches], st.one_of([values for _, values in branches])

    def any_type(self, depth, in_union=False):
        kinds = ["leaf", "leaf", "enum", "fixed", "decimal"] + ["again"] * bool(self.defined)
        kinds += ["record", "array", "map", *["union"] * (not in_union)] * (depth < 3)
        match self.draw(st.sampled_from(kinds)):
            case "leaf":
                return self.draw(st.sampled_from(_LEAVES))
            case "enum":
                symbols = [f"S{n}" for n in range(self.draw(st.sampled_from([2, 70])))]
                return self.named("enum", st.sampled_from(symbols), symbols=symbols)
            case "fixed":
                return self.named("fixed", st.binary(min_size=3, max_size=3), size=3)
            case "decimal":
                return self.named("fixed", _DECIMALS, size=6, **_DECIMAL)
            case "again":
                return self.draw(st.sampled_from(self.defined.copy()))
            case "record":
                return self.record(depth)
            case "union":
                return self.union(depth)
            case "array":
                schema, values = self.any_type(depth + 1)
                return {"type": "array", "items": schema}, st.lists(values, max_size=3)
        schema, values = self.any_type(depth + 1)
        keys = st.sampled_from([*_NAMES, "é"])
        return {"type": "map", "values": schema}, st.dictionaries(keys, values, max_size=2)


@st.composite
def schemas_with_values(draw):
    """A record's schema, and a few values of it."""
    schema, values = _Types(draw).record(0)
    return schema, draw(st.lists(values, min_size=1, max_size=2))


_STEPS = st.lists(st.sampled_from([*_NAMES[:3], "next", EACH]), max_size=2)
_PATHS = st.builds(lambda first, rest: (first, *rest), st.sampled_from([*_NAMES, "next"]), _STEPS)
projections = st.lists(_PATHS, max_size=3).map(Projection.of)
