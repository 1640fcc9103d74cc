# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""Reads a projection from Protobuf. `formats/walking.pxd` has the rules of a walk.

It declines whatever a parser must resolve: a group, a value of the wrong wire type, an enum's
unknown number, a wanted message that is sent twice, and an unknown field that may be an extension
or is in a map's entry. It counts no values, so it declines payloads that could hold too many.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from dqgate.formats.walking cimport (
    At, PyFloat_Unpack4, PyFloat_Unpack8, get_slot, make_text, read_each, set_slot, skip_ascii,
    skip_utf8, skip_varint, slot_of,
)

from dqgate.formats.numbers import widen
from dqgate.formats.projection import WHOLE
from dqgate.formats.protobuf.values import library_reader, map_values, scalar_conversion

cdef enum:
    VARINT = 0, WIDE = 1, SIZED = 2, GROUP_START = 3, NARROW = 5

# These are the numbers of descriptor.proto.
cdef enum Type:
    DOUBLE = 1, FLOAT, INT64, UINT64, INT32, FIXED64, FIXED32, BOOL, STRING, GROUP, MESSAGE, BYTES
    UINT32, ENUM, SFIXED32, SFIXED64, SINT32, SINT64

cdef dict WIRE_TYPES = {
    DOUBLE: WIDE, FIXED64: WIDE, SFIXED64: WIDE, FLOAT: NARROW, FIXED32: NARROW, SFIXED32: NARROW,
    STRING: SIZED, BYTES: SIZED, MESSAGE: SIZED, GROUP: GROUP_START,
}
cdef int MAX_DEPTH = 100
cdef int MAX_LISTED_NUMBER = 255


@cython.final
cdef class Plan:
    """The messages and fields for one projection of a message type."""

    cdef Message root
    cdef int levels
    cdef Py_ssize_t max_bytes

    def __init__(self, root, projection, nesting_limit, max_bytes):
        # A repeated message is two levels of the value.
        self.levels, self.max_bytes = min(nesting_limit, MAX_DEPTH) // 2, max_bytes
        # A type may hold itself, so messages are made first and filled in later.
        messages, unfilled = {}, []

        def message_for(descriptor, wanted):
            if (descriptor, wanted) not in messages:
                messages[descriptor, wanted] = Message.__new__(Message)
                unfilled.append((descriptor, wanted))
            return messages[descriptor, wanted]

        self.root = message_for(root, projection)
        for descriptor, wanted in unfilled:
            library = wanted and library_reader(descriptor, wanted, nesting_limit)
            (<Message> messages[descriptor, wanted]).fill(descriptor, wanted, library, message_for)

    def read_payloads(self, payloads, Py_ssize_t skip):
        return read_each(self, read_body, payloads, skip)


cdef object read_body(object plan, At at, At end):
    if end - at > (<Plan> plan).max_bytes:
        raise ValueError
    return (<Plan> plan).root.read(at, end, (<Plan> plan).levels)


@cython.final
cdef class Message:
    cdef list listed  # The field of each small number, or None.
    cdef dict fields
    cdef uint64_t required  # A bit for each required field.
    cdef bint declines_unknown, is_declined
    cdef object library, row
    cdef tuple defaults
    cdef list repeated  # The wanted fields that start as an empty list.

    cdef fill(self, descriptor, wanted, library, message_for):
        cdef Field field
        parts = wanted.fields if wanted and not library else {}
        defaults = dict.fromkeys(parts)
        is_entry = descriptor.GetOptions().map_entry
        self.declines_unknown = descriptor.is_extendable or is_entry
        self.library, self.fields, self.repeated = library, {}, []
        for each in descriptor.fields:
            field = Field(each, wanted, parts.get(each.name), message_for)
            self.fields[each.number] = field
            if field.slot and each.is_repeated:
                self.repeated.append(field)
            elif field.slot and not each.has_presence:
                convert = scalar_conversion(each)
                defaults[each.name] = convert(each.default_value) if convert else each.default_value
            # A parser gives an entry with no message an empty one, which may lack a required field.
            if each.is_required or (is_entry and each.message_type):
                field.bit = self.required + 1
                self.required |= field.bit
                self.is_declined |= field.bit == 0
            rivals = each.containing_oneof.fields if each.containing_oneof else ()
            field.rivals = [slot_of(wanted, other.name) for other in rivals if other.name in parts]
            field.is_plain = not (
                field.slot or field.rivals or field.bit or each.message_type or field.is_closed
            )
        size = min(max(self.fields, default=0), MAX_LISTED_NUMBER) + 1
        self.listed = [self.fields.get(number) for number in range(size)]
        self.row, self.defaults = wanted.row if parts else None, tuple(defaults.values())

    cdef object read(self, At start, At end, int levels):
        """Raises `ValueError` to decline."""
        cdef At at = start, content
        cdef uint64_t tag, number, required = 0
        cdef Field field
        if levels == 0 or self.is_declined:
            raise ValueError
        row = None if self.row is None else self.row(*self.defaults)
        for field in self.repeated:
            set_slot(row, field.slot, [])
        while at != end:
            content = skip_size(at, end, &tag)
            if content == NULL or tag < 8:
                raise ValueError
            at = skip_value(tag & 7, &content, end, &number)
            if tag >> 3 < <uint64_t> len(self.listed):
                field = <Field> self.listed[tag >> 3]
            else:
                field = self.fields.get(tag >> 3)
            if at == NULL or (field is None and self.declines_unknown):
                raise ValueError
            if field is not None:
                required |= field.bit
                field.take(row, tag & 7, content, at, number, levels)
        if required != self.required:
            raise ValueError
        return row if self.library is None else self.library(start[: end - start])


@cython.final
cdef class Field:
    cdef Type type
    cdef int wire_type
    cdef bint is_repeated
    cdef bint is_made  # Whether its values become Python objects.
    cdef bint is_closed  # Whether it is an enum whose unknown numbers a parser sets aside.
    cdef bint is_plain  # Whether it is a scalar that only needs to be well-formed.
    cdef Py_ssize_t slot  # It is 0 unless the field is wanted.
    cdef uint64_t bit  # Its bit in `Message.required`, or 0.
    cdef list rivals  # The slots of the wanted fields of its oneof, which it would clear.
    cdef Message message
    cdef dict symbols

    def __init__(self, descriptor, row, wanted, message_for):
        self.type, self.is_repeated = descriptor.type, descriptor.is_repeated
        self.wire_type = WIRE_TYPES.get(self.type, VARINT)
        item = wanted
        if wanted and self.is_repeated:
            item = None if wanted.fields else wanted.elements or WHOLE
        if descriptor.message_type:
            self.message = message_for(descriptor.message_type, item)
        if descriptor.enum_type:
            self.is_closed = descriptor.enum_type.is_closed
            values = reversed(descriptor.enum_type.values)  # The first of two aliases names it.
            self.symbols = {each.number: each.name for each in values}
        self.is_made = item is not None and (item.whole or self.message is not None)
        if item is not None and (self.is_made or self.is_repeated):
            self.slot = slot_of(row, descriptor.name)

    cdef inline int take(
        self, row, int wire_type, At start, At end, uint64_t number, int levels
    ) except -1:
        """Check what one tag sent, and put it in the row if it is wanted."""
        cdef At at = start
        if self.is_plain and wire_type == self.wire_type:
            if self.type != STRING or skip_utf8(start, end) != NULL:
                return 0
        for slot in self.rivals:
            if get_slot(row, slot) is not None:
                raise ValueError
        if wire_type == self.wire_type:
            return self.take_value(row, start, end, number, levels)
        if not (wire_type == SIZED and self.is_repeated and self.message is None):
            raise ValueError
        while at != end:
            start = at
            at = skip_value(self.wire_type, &start, end, &number)
            if at == NULL:
                raise ValueError
            self.take_value(row, start, at, number, levels)
        return 0

    cdef inline int take_value(self, row, At start, At end, uint64_t number, int levels) except -1:
        value = None
        if self.message is not None:
            value = self.message.read(start, end, levels - 1)
        elif self.is_made:
            value = self.scalar(start, end, number)
        elif self.type == STRING and skip_utf8(start, end) == NULL:
            raise ValueError
        elif self.is_closed:
            self.scalar(start, end, number)
        if not self.slot:
            return 0
        if self.is_repeated:
            (<list> get_slot(row, self.slot)).append(value)
        elif self.message is not None and (value is None or get_slot(row, self.slot) is not None):
            # A parser merges a message that is sent twice. A slot of None would hide the first.
            raise ValueError
        else:
            set_slot(row, self.slot, value)
        return 0

    cdef object scalar(self, At start, At end, uint64_t number):
        if self.type == STRING:
            return make_text(start, end - start, skip_ascii(start, end) == end)
        elif self.type == DOUBLE:
            return PyFloat_Unpack8(<const char *> start, True)
        elif self.type == FLOAT:
            return widen(PyFloat_Unpack4(<const char *> start, True))
        elif self.type == BYTES:
            return <bytes> start[: end - start]
        elif self.type == BOOL:
            return number != 0
        elif self.type == ENUM:
            return self.symbols[<int32_t> number]
        elif self.type == INT64 or self.type == SFIXED64:
            return <int64_t> number
        elif self.type == INT32 or self.type == SFIXED32:
            return <int32_t> number
        elif self.type == UINT64 or self.type == FIXED64:
            return number
        elif self.type == UINT32 or self.type == FIXED32:
            return <uint32_t> number
        elif self.type == SINT32:
            number = <uint32_t> number
        return <int64_t> (number >> 1) ^ -<int64_t> (number & 1)


cdef inline At skip_size(At start, At end, uint64_t *number) noexcept:
    """A tag or a length, which has at most five bytes and 32 bits."""
    cdef At at = skip_varint(start, end, number)
    return NULL if at == NULL or at - start > 5 or number[0] >> 32 else at


cdef inline At skip_value(int wire_type, At *start, At end, uint64_t *number) noexcept:
    """Gives a number's bits, and moves `start` past a length."""
    cdef int place, size = 8 if wire_type == WIDE else 4
    if wire_type == VARINT:
        return skip_varint(start[0], end, number)
    if wire_type == SIZED:
        start[0] = skip_size(start[0], end, number)
        fits = start[0] != NULL and number[0] <= <uint64_t> (end - start[0])
        return start[0] + number[0] if fits else NULL
    if (wire_type != WIDE and wire_type != NARROW) or end - start[0] < size:
        return NULL
    number[0] = 0
    for place in range(size):
        number[0] |= <uint64_t> start[0][place] << 8 * place
    return start[0] + size
