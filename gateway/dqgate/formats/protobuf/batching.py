"""Parses many messages in one call, as the elements of a repeated field.

That saves an arena and a call for each, which together cost more than parsing a small message.
"""

from itertools import count
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

_REMEMBERED_LENGTHS = 1 << 14
_numbers = count()


class _Heads(dict[int, bytes]):
    """By the length of an element, its tag and that length."""

    def __missing__(self, length: int) -> bytes:
        head, rest = bytearray(b"\x0a"), length
        while rest > 0x7F:
            head.append(rest & 0x7F | 0x80)
            rest >>= 7
        head.append(rest)
        if length < _REMEMBERED_LENGTHS:
            self[length] = bytes(head)
        return bytes(head)


_head = _Heads().__getitem__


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


def join(bodies: list[bytes]) -> bytes:
    """The encoding of a batch with these items."""
    parts = bodies * 2
    parts[::2] = map(_head, map(len, bodies))
    parts[1::2] = bodies
    return b"".join(parts)
