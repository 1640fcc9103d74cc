"""Any Kafka message that kio knows, with tagged fields that no Kafka has yet."""

import dataclasses
import io
import typing
from datetime import UTC, datetime, timedelta
from functools import cache
from uuid import UUID

from hypothesis import given, settings
from hypothesis import strategies as st
from kio.index import load_entity_schema
from kio.schema.errors import ErrorCode
from kio.schema.index import schema_name_map
from kio.serial import entity_writer
from kio.static.constants import EntityType

from dqgate.protocol.addresses import Address

CORRELATION_ID = 0x01020304

_CLASS_FACTS = ("__type__", "__version__", "__flexible__", "__api_key__", "__header_schema__")
_PRIMITIVES = {
    "bool": [False, True],
    **{f"int{n}": [0, 1, 2, 99, -1, -(2 ** (n - 1)), 2 ** (n - 1) - 1] for n in (8, 16, 32, 64)},
    # Past 126 bytes, a flexible length takes two.
    "string": ["", "a", "broker.internal", "é☃", "n" * 127, "w" * 300],
    "records": [b"\0", b"records", b"r" * 200],
    "uuid": [UUID(int=1), UUID(int=2**128 - 1)],
    "error_code": [ErrorCode(code) for code in (0, -1, 3, 6, 45)],
    "timedelta_i32": [timedelta(seconds=seconds) for seconds in (0, 1, 99_999)],
    "datetime_i64": [datetime(2030, 1, 1, tzinfo=UTC)],
}


def versions_of(api):
    return sorted(schema_name_map[api])


def response_schema(api, version):
    return load_entity_schema(api, version, EntityType.response)


def request_schema(api, version):
    return load_entity_schema(api, version, EntityType.request)


@cache
def from_the_future(schema):
    """The schema, with one more tagged field in each of its flexible structures."""
    fields = []
    for field in dataclasses.fields(schema):
        annotation, default = field.type, field.default
        if "kafka_type" not in field.metadata and typing.get_origin(annotation) is tuple:
            annotation = tuple[from_the_future(typing.get_args(annotation)[0]), ...]
        fields.append(
            (field.name, annotation, dataclasses.field(default=default, metadata=field.metadata))
        )
    if schema.__flexible__:
        metadata = {"kafka_type": "int16", "tag": 300}
        fields.append(("unknown", int, dataclasses.field(default=0, metadata=metadata)))
    facts = {name: getattr(schema, name) for name in _CLASS_FACTS if hasattr(schema, name)}
    return dataclasses.make_dataclass(
        schema.__name__, fields, namespace=facts, frozen=True, kw_only=True
    )


def some_message(random, schema, **choices):
    """`choices` has the values for fields of those names, at any depth."""

    def value(annotation, kafka_type):
        inner = typing.get_args(annotation)
        if type(None) in inner:
            return None if random.random() < 0.3 else value(inner[0], kafka_type)
        if typing.get_origin(annotation) is tuple:
            return tuple(value(inner[0], kafka_type) for _ in range(random.choice([0, 1, 2, 2])))
        if kafka_type:
            return random.choice(_PRIMITIVES[kafka_type])
        return some_message(random, annotation, **choices)

    return schema(
        **{
            field.name: random.choice(choices[field.name])
            if field.name in choices
            else value(field.type, field.metadata.get("kafka_type"))
            for field in dataclasses.fields(schema)
        }
    )


def seeded(share):
    """Gives a test a `random`, for one in `share` of the profile's examples.

    Drawing each field through hypothesis would cost fifty times what the test does.
    """
    fewer = settings(max_examples=settings().max_examples // share)
    return lambda test: fewer(given(random=st.randoms(use_true_random=True))(test))


def response_frame(message, *, unknown_header_tag=False):
    schema = message.__header_schema__
    if unknown_header_tag and schema.__flexible__:
        header = from_the_future(schema)(correlation_id=CORRELATION_ID, unknown=7)
    else:
        header = schema(correlation_id=CORRELATION_ID)
    buffer = io.BytesIO()
    for entity in header, message:
        entity_writer(type(entity))(buffer, entity)
    return framed(buffer.getvalue())


def framed(content):
    return len(content).to_bytes(4) + content


def changed(message, change):
    """The message, with `change` applied to each of its structures."""
    if isinstance(message, tuple):
        return tuple(changed(item, change) for item in message)
    if not dataclasses.is_dataclass(message):
        return message
    names = [field.name for field in dataclasses.fields(message)]
    parts = {name: changed(getattr(message, name), change) for name in names}
    return change(type(message)(**parts))


def advertise(broker, real):
    """It depends on all three inputs, so that misreading any of them shows."""
    return Address(f"gateway-{broker}-for-{real.host}", real.port ^ 1)


def as_advertised(structure):
    broker = getattr(structure, "node_id", getattr(structure, "broker_id", -1))
    if broker < 0 or not hasattr(structure, "host"):
        return structure
    host, port = advertise(broker, Address(structure.host, structure.port))
    return dataclasses.replace(structure, host=host, port=port)
