# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""Reads a projection from Avro. `formats/walking.pxd` has the rules of a walk.

It counts no values, so its caller keeps from it the payloads that could hold too many.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from dqgate.formats.walking cimport (
    At, PyFloat_Unpack4, PyFloat_Unpack8, make_text, read_each, set_slot, skip_ascii, skip_utf8,
    skip_varint, slot_of,
)

from dqgate.formats.numbers import widen
from dqgate.formats.projection import WHOLE

cdef enum Kind:
    # The kinds up to UNION start with a varint.
    INT, LONG, ENUM, BYTES, STRING, UNION, NOTHING, BOOLEAN, FLOAT, DOUBLE, FIXED, RECORD, ARRAY, MAP

cdef dict KINDS = {
    "int": INT, "long": LONG, "enum": ENUM, "bytes": BYTES, "string": STRING, "union": UNION,
    "null": NOTHING, "boolean": BOOLEAN, "float": FLOAT, "double": DOUBLE, "fixed": FIXED,
    "record": RECORD, "array": ARRAY, "map": MAP,
}
cdef dict SIZES = {"boolean": 1, "float": 4, "double": 8}
cdef int MAX_DEPTH = 200


@cython.final
cdef class Plan:
    """The steps for one projection of a schema. With no projection, it only validates."""

    cdef Step root
    cdef int levels
    cdef Py_ssize_t max_bytes

    def __init__(self, root, projection, nesting_limit, max_bytes):
        self.levels, self.max_bytes = min(nesting_limit, MAX_DEPTH), max_bytes
        # A type may hold itself, so steps are made first and filled in later.
        steps, unfilled = {}, []

        def step_for(node, wanted):
            if wanted and not (wanted.whole or node.kind == "union"):
                fits = node.kind in (("record", "map") if wanted.fields else ("array",))
                wanted = wanted if fits else None
            if (node, wanted) not in steps:
                steps[node, wanted] = Step.__new__(Step)
                unfilled.append((node, wanted))
            return steps[node, wanted]

        self.root = step_for(root, projection)
        for node, wanted in unfilled:
            (<Step> steps[node, wanted]).fill(node, wanted, step_for)

    def read_payloads(self, payloads, Py_ssize_t skip):
        return read_each(self, read_body, payloads, skip)


cdef object read_body(object plan, At at, At end):
    if end - at > (<Plan> plan).max_bytes:
        raise ValueError
    shape = (<Plan> plan).root.read(&at, end, (<Plan> plan).levels)
    if at != end:
        raise ValueError
    return shape


@cython.final
cdef class Field:
    cdef Step step
    cdef object name
    cdef Py_ssize_t slot  # It is 0 unless the field is in a row.


@cython.final
cdef class Step:
    """How to read or skip a value of one type."""

    cdef Kind kind
    cdef bint is_wanted
    cdef uint64_t size  # The bytes of a fixed, or the choices of an enum or a union.
    cdef tuple members  # A record's fields, a union's steps, or an enum's symbols.
    cdef Step item, key
    cdef object row, convert

    cdef fill(self, node, wanted, step_for):
        cdef Field field
        self.kind, self.is_wanted = KINDS[node.kind], wanted is not None
        self.size = SIZES.get(node.kind) or min(node.size, 1 << 31)
        if node.logical and self.kind != STRING:
            self.convert = node.logical.read
        elif self.kind == FLOAT:
            self.convert = widen
        elif self.kind == ENUM or self.kind == UNION:
            self.members = node.symbols or tuple([step_for(each, wanted) for each in node.members])
            self.size = len(self.members)
        elif self.kind == ARRAY:
            self.item = step_for(node.members[0], wanted and (wanted.elements or WHOLE))
        elif self.kind == MAP:
            self.key, self.item = Step.__new__(Step), step_for(node.members[0], wanted and WHOLE)
            self.key.kind, self.key.is_wanted = STRING, True
            self.convert = wanted.project if wanted and wanted.fields else None
        elif self.kind == RECORD:
            self.row = wanted.row if wanted and wanted.fields else None
            self.members = tuple([Field.__new__(Field) for _ in node.fields])
            for field, name in zip(self.members, node.fields):
                part = wanted.fields.get(name) if self.row else wanted and WHOLE
                field.name, field.step = name, step_for(node.fields[name].type, part)
                field.slot = slot_of(wanted, name) if self.row and part else 0

    cdef inline At skip(self, At at, At end, int levels) noexcept:
        cdef uint64_t number
        if self.kind >= RECORD:
            return self.skip_container(at, end, levels - 1) if levels else NULL
        if self.kind > UNION:
            if <uint64_t> (end - at) < self.size or (self.kind == BOOLEAN and at[0] > 1):
                return NULL
            return at + self.size
        at = self.skip_head(at, end, &number)
        if at == NULL or self.kind < BYTES:
            return at
        if self.kind == UNION:
            return self.skip_branch(number >> 1, at, end, levels)
        return at + (number >> 1) if self.kind == BYTES else skip_utf8(at, at + (number >> 1))

    cdef At skip_branch(self, uint64_t index, At at, At end, int levels) noexcept:
        return (<Step> self.members[index]).skip(at, end, levels)

    cdef inline At skip_head(self, At start, At end, uint64_t *number) noexcept:
        """The value's varint, still in zigzag. A length or an index must be within bounds."""
        cdef At at = skip_varint(start, end, number)
        if at == NULL or self.kind == LONG:
            return at
        if at - start > 5 or number[0] >> 32 or (self.kind != INT and number[0] & 1):
            return NULL
        if self.kind == ENUM or self.kind == UNION:
            return at if number[0] >> 1 < self.size else NULL
        return at if self.kind == INT or number[0] >> 1 <= <uint64_t> (end - at) else NULL

    cdef At skip_container(self, At at, At end, int levels) noexcept:
        cdef uint64_t count
        cdef Py_ssize_t index
        if self.kind == RECORD:
            for index in range(len(self.members)):
                at = (<Field> self.members[index]).step.skip(at, end, levels)
                if at == NULL:
                    break
            return at
        while True:
            at = skip_count(at, end, &count)
            if at == NULL or count == 0:
                return at
            for _ in range(count):
                at = self.key.skip(at, end, 0) if self.kind == MAP else at
                at = self.item.skip(at, end, levels) if at != NULL else at
                if at == NULL:
                    return at

    cdef object read(self, At *cursor, At end, int levels):
        """Moves the cursor past the value. Raises `ValueError` to decline."""
        cdef At start = cursor[0]
        cdef uint64_t number
        if self.is_wanted and self.kind <= UNION:
            start = cursor[0] = checked(self.skip_head(start, end, &number))
        elif not self.is_wanted or self.kind < RECORD:
            cursor[0] = checked(self.skip(start, end, levels))
            if not self.is_wanted or self.kind == NOTHING:
                return None
        elif levels == 0:
            raise ValueError
        if self.kind == STRING:
            cursor[0] += number >> 1
            return make_text(start, number >> 1, skip_ascii(start, cursor[0]) == cursor[0])
        elif self.kind == RECORD:
            return self.read_record(cursor, end, levels - 1)
        elif self.kind == UNION:
            return (<Step> self.members[number >> 1]).read(cursor, end, levels)
        elif self.kind == ENUM:
            return self.members[number >> 1]
        elif self.kind == BOOLEAN:
            return start[0] == 1
        elif self.kind == INT or self.kind == LONG:
            value = <int64_t> (number >> 1) ^ -<int64_t> (number & 1)
        elif self.kind == DOUBLE:
            value = PyFloat_Unpack8(<const char *> start, True)
        elif self.kind == FLOAT:
            value = PyFloat_Unpack4(<const char *> start, True)
        elif self.kind == BYTES or self.kind == FIXED:
            cursor[0] += number >> 1 if self.kind == BYTES else 0
            value = <bytes> start[: cursor[0] - start]
        else:
            value = self.read_blocks(cursor, end, levels - 1)
        return value if self.convert is None else self.convert(value)

    cdef object read_record(self, At *cursor, At end, int levels):
        cdef Field field
        cdef bint is_row = self.row is not None
        shape = self.row() if is_row else {}
        for field in self.members:
            if field.slot:
                set_slot(shape, field.slot, field.step.read(cursor, end, levels))
            elif is_row:
                cursor[0] = checked(field.step.skip(cursor[0], end, levels))
            else:
                (<dict> shape)[field.name] = field.step.read(cursor, end, levels)
        return shape

    cdef object read_blocks(self, At *cursor, At end, int levels):
        cdef uint64_t count
        items = [] if self.kind == ARRAY else {}
        while True:
            cursor[0] = checked(skip_count(cursor[0], end, &count))
            if count == 0:
                return items
            for _ in range(count):
                if self.kind == ARRAY:
                    (<list> items).append(self.item.read(cursor, end, levels))
                else:
                    key = self.key.read(cursor, end, 0)
                    (<dict> items)[key] = self.item.read(cursor, end, levels)


cdef inline At skip_count(At at, At end, uint64_t *count) noexcept:
    """A block that gives its size, by a negative count, is declined."""
    at = skip_varint(at, end, count)
    if at == NULL or count[0] & 1 or count[0] >> 1 > <uint64_t> (end - at):
        return NULL
    count[0] >>= 1
    return at


cdef inline At checked(At at) except NULL:
    if at == NULL:
        raise ValueError
    return at
