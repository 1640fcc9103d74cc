"""Parses many messages in one call, as the elements of a repeated field.

That saves an arena and a call for each, which together cost more than parsing a small message.
"""

from itertools import count
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

_numbers = count()


def batch_class(message_type: Any) -> Any:
    """A message class whose field `items` holds messages of this type."""
    name = f"DqgateBatch{next(_numbers)}"
    file = FileDescriptorProto(name=f"<{name}>", dependency=[message_type.file.name])
    file.message_type.add(name=name).field.add(
        name="items",
        number=1,
        label=FieldDescriptorProto.LABEL_REPEATED,
        type_name=f".{message_type.full_name}",
    )
    built = message_type.file.pool.AddSerializedFile(file.SerializeToString())
    return GetMessageClass(built.message_types_by_name[name])
