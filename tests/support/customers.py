"""One record type in each schema format, written and read by Confluent's own serializers."""

import json
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

FORMATS = ("plain", "JSON", "AVRO", "PROTOBUF")
COLUMNS = """
    - {name: id, type: bigint, checks: [positive]}
    - {name: first_name, source_column: fname, type: string, nullable: false}
    - {name: email, type: string, mask: hash, checks: [{name: pattern, value: "@|^$"}]}
    - {name: tier, type: string, default: basic}
"""
_TEXTS = ("fname", "first_name", "email", "tier")
_AVRO = {
    "type": "record",
    "name": "Customer",
    "fields": [
        {"name": "id", "type": "long"},
        *({"name": name, "type": ["null", "string"], "default": None} for name in _TEXTS),
    ],
}
_JSON = {
    "title": "Customer",
    "type": "object",
    "properties": {"id": {"type": "integer"}} | {name: {"type": "string"} for name in _TEXTS},
    "additionalProperties": False,
}


def _message_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="customer.proto", syntax="proto3")
    message, field = file.message_type.add(name="Customer"), descriptor_pb2.FieldDescriptorProto
    for number, name in enumerate(("id", *_TEXTS), 1):
        kind = field.TYPE_INT64 if name == "id" else field.TYPE_STRING
        message.field.add(name=name, number=number, type=kind, label=field.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Customer"))


_Customer = _message_class()
_CONTEXT = SerializationContext("customers", MessageField.VALUE)


class Customers:
    def __init__(self, kind: str, registry_url: str) -> None:
        self._kind = kind
        client = SchemaRegistryClient({"url": registry_url})
        if kind == "AVRO":
            self._write = AvroSerializer(client, json.dumps(_AVRO))
            self._read = AvroDeserializer(client)
        elif kind == "JSON":
            self._write = JSONSerializer(json.dumps(_JSON), client)
            self._read = JSONDeserializer(json.dumps(_JSON), schema_registry_client=client)
        elif kind == "PROTOBUF":
            self._write = ProtobufSerializer(_Customer, client)
            self._read = ProtobufDeserializer(_Customer)

    def write(self, **fields: Any) -> bytes:
        if self._kind == "plain":
            return json.dumps(fields).encode()
        return self._write(_Customer(**fields) if self._kind == "PROTOBUF" else fields, _CONTEXT)

    def read(self, payload: bytes) -> dict[str, Any]:
        """The fields that are set."""
        if self._kind == "plain":
            return json.loads(payload)
        found = self._read(payload, _CONTEXT)
        if self._kind == "PROTOBUF":
            return {field.name: value for field, value in found.ListFields()}
        return {name: value for name, value in found.items() if value is not None}
