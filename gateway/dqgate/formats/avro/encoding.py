"""Encodes an edited Avro value, copying the original bytes of whatever is unchanged."""

from dqgate.formats import numbers
from dqgate.formats.avro.binary import encode_bytes, encode_long
from dqgate.formats.avro.decoding import DOUBLE, FLOAT, AvroDecoder
from dqgate.formats.avro.schema import AvroType
from dqgate.formats.codec import DoesNotFit, identical
from dqgate.formats.limits import NO_NESTING_LIMIT
from dqgate.formats.projection import Value


def rewrite(node: AvroType, original: bytes, value: Value, path: str = "") -> bytes:
    """`original` is a valid encoding of the node. Raises `DoesNotFit`."""
    decoder = AvroDecoder(original, NO_NESTING_LIMIT)
    # A duplicate map key hides a value that no mask has seen, so that map is encoded anew.
    if identical(decoder.read(node), value) and not decoder.has_duplicate_key:
        return original
    decoder = AvroDecoder(original, NO_NESTING_LIMIT)
    if node.kind == "union":
        index = decoder.index(len(node.members))
        return _union(node, value, path, index, original[decoder.position :])
    parts: dict[str | int, bytes] = {}
    if node.kind == "record":
        parts = {name: _next(decoder, field.type) for name, field in node.fields.items()}
    elif node.kind == "array":
        item = node.members[0]
        parts = {i: _next(decoder, item) for i, _ in enumerate(decoder.blocks(item.empty))}
    elif node.kind == "map":
        parts = {decoder.text(): _next(decoder, node.members[0]) for _ in decoder.blocks()}
    return _encode(node, value, path, parts)


def _next(decoder: AvroDecoder, node: AvroType) -> bytes:
    start = decoder.position
    decoder.read(node)
    return decoder.data[start : decoder.position]


def _encode(node: AvroType, value: Value, path: str, originals: dict[str | int, bytes]) -> bytes:
    """`originals` are the encodings that the value's members had, by name or index."""

    def member(key: str | int, member_type: AvroType, content: Value, member_path: str) -> bytes:
        if key in originals:
            return rewrite(member_type, originals[key], content, member_path)
        return _encode(member_type, content, member_path, {})

    match node.kind, value:
        case "union", _:
            return _union(node, value, path)
        case "record", dict(members):
            for name in members.keys() - node.fields.keys():
                raise DoesNotFit.at(f"{path}.{name}", f"{node.name} has no such field")
            return b"".join(
                member(name, field.type, members.get(name), f"{path}.{name}")
                for name, field in node.fields.items()
            )
        case "array", list(items):
            member_type = node.members[0]
            return _block(
                [member(i, member_type, item, f"{path}[{i}]") for i, item in enumerate(items)]
            )
        case "map", dict(members):
            member_type, member_path = node.members[0], f"{path}[*]"
            return _block(
                [
                    encode_bytes(k.encode()) + member(k, member_type, v, member_path)
                    for k, v in members.items()
                ]
            )
    try:
        return _scalar(node, node.logical.write(value) if node.logical else value)
    except UnicodeError:
        raise DoesNotFit.at(path, "the text is not valid Unicode") from None
    except ValueError as error:
        raise DoesNotFit.at(path, "it can't be null" if value is None else str(error)) from None


def _union(
    node: AvroType,
    value: Value,
    path: str,
    original_index: int | None = None,
    original: bytes = b"",
) -> bytes:
    """Keep the original branch if the value fits it, or else take the first that it fits."""
    errors = []
    for index in sorted(range(len(node.members)), key=lambda index: index != original_index):
        branch = node.members[index]
        if (branch.kind == "null") != (value is None):
            continue
        try:
            if index == original_index:
                return encode_long(index) + rewrite(branch, original, value, path)
            return encode_long(index) + _encode(branch, value, path, {})
        except DoesNotFit as error:
            errors.append(error)
    if errors:
        raise errors[0]
    raise DoesNotFit.at(path, "it can't be null" if value is None else "it takes only null")


def _scalar(node: AvroType, value: Value) -> bytes:
    match node.kind, value:
        case "null", None:
            return b""
        case "boolean", bool(flag):
            return bytes([flag])
        case "int" | "long", _:
            return encode_long(numbers.as_integer(value, 32 if node.kind == "int" else 64))
        case "float", _:
            return FLOAT.pack(numbers.as_float(value, 32))
        case "double", _:
            return DOUBLE.pack(numbers.as_float(value, 64))
        case "string", str(text):
            return encode_bytes(text.encode())
        case "bytes", bytes(raw):
            return encode_bytes(raw)
        case "fixed", bytes(raw) if len(raw) == node.size:
            return raw
        case "enum", str(symbol) if symbol in node.symbols:
            return encode_long(node.symbols.index(symbol))
        case "enum", _:
            raise ValueError(f"it takes a symbol of {node.name}")
        case "fixed", _:
            raise ValueError(f"it takes exactly {node.size} bytes")
    raise ValueError(f"its type is {node.kind}")


def _block(items: list[bytes]) -> bytes:
    return encode_long(len(items)) + b"".join(items) + (b"\0" if items else b"")
