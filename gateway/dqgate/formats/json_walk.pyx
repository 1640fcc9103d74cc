# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""Reads a projection from JSON in two steps: validate the bytes, then make the wanted fields.

The first step makes no object. It writes a *tape* with one token for each value, from which the
second step finds its fields. A `Tally` counts fields and makes none. Where one follows, the
request's state holds a tape that keeps its tokens, so that the first step is taken only once.

`walking.pxd` has the rules of a walk.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from dqgate.formats.payloads cimport BatchValues
from dqgate.formats.walking cimport At, locate, make_text, set_slot, skip_character, slot_of

from decimal import Decimal

from dqgate.formats.projection import EACH, WHOLE, Projection

cdef extern from "Python.h":
    bint PY_LITTLE_ENDIAN
    int __builtin_ctzll(uint64_t bits)

cdef enum:
    MAX_DEPTH = 512
    MAX_NUMBER_BYTES = 400
    MAX_EXPONENT_DIGITS = 8
    # A payload that would grow the tape past this is declined.
    MAX_TOKENS = 1 << 18
    # A payload that ends past this many tokens isn't kept, so it is validated again.
    MAX_KEPT_TOKENS = 1 << 15
    # Decimals this short keep their digits as floats, and integers this short fit 64 bits.
    FLOAT_DIGITS = 15
    INTEGER_DIGITS = 18
    BUCKETS = 64

# What a string holds besides plain ASCII.
cdef enum:
    ESCAPES = 1
    NON_ASCII = 2

cdef struct Token:
    # The positions count from the start of the payload's buffer, and include quotes.
    uint32_t start, end
    uint32_t name_start, name_size
    uint32_t next  # The index of the first token that isn't inside this value.
    unsigned char flags, name_flags

cdef object decimal_of = Decimal


@cython.final
cdef class Tape:
    """The tokens of the payloads that were validated in one buffer, in their order there."""

    cdef bytes data
    cdef At base
    cdef Token *tokens
    cdef uint32_t count, capacity
    cdef bint keeps
    cdef uint32_t kept  # The tokens from here on are overwritten by the next payload.
    cdef uint32_t cursor  # The first token of a kept payload, from which a search goes on.

    def __init__(self):
        self.keeps = True

    def __dealloc__(self):
        PyMem_Free(self.tokens)

    cdef Py_ssize_t find(self, payloads, Py_ssize_t place, Py_ssize_t skip, int levels) except -2:
        """The first token of one of the payloads, or -1 to decline it.

        It looks among the kept payloads, and otherwise validates this one. Use the result before
        the next call, which may move the tokens or overwrite them.
        """
        cdef At first, last
        cdef bytes data = locate(payloads, place, skip, &first, &last)
        if data is None or first == last or len(data) >= 1 << 31:
            return -1
        if data is not self.data:
            self.data, self.base = data, data
            self.kept = self.cursor = 0
        cdef Py_ssize_t start = first - self.base
        # A payload's first token has no name, so `name_start` holds where the payload starts.
        cdef uint32_t index = self.cursor
        if index < self.kept and self.tokens[index].name_start > start:
            index = 0
        while index < self.kept and self.tokens[index].name_start <= start:
            self.cursor = index
            if self.tokens[index].name_start == start:
                return index
            index = self.tokens[index].next
        cdef uint32_t root = self.kept
        self.count = root
        cdef At at = self.value(skip_space(first, last), last, levels)
        if at == NULL or skip_space(at, last) != last:
            return -1
        self.tokens[root].name_start = start
        # The search needs the kept payloads in order, so only one that follows them all is kept.
        if self.keeps and index == root and self.count <= MAX_KEPT_TOKENS:
            self.kept = self.count
        return root

    cdef bint grow(self) noexcept:
        cdef uint32_t capacity = max(64, 4 * self.capacity)
        cdef void *tokens = NULL
        if capacity <= MAX_TOKENS:
            tokens = PyMem_Realloc(self.tokens, capacity * sizeof(Token))
        if tokens != NULL:
            self.tokens, self.capacity = <Token *> tokens, capacity
        return tokens != NULL

    # Each step of the validation returns the position after what it read, or NULL.

    cdef inline At value(self, At at, At end, int levels) noexcept:
        if at == end or (self.count == self.capacity and not self.grow()):
            return NULL
        cdef uint32_t index = self.count
        cdef unsigned char flags = 0, first = at[0]
        cdef At start = at
        self.count += 1
        if first == b'"':
            at = skip_string(at + 1, end, &flags)
        elif first == b"{" or first == b"[":
            at = self.container(at, end, levels)
        elif first == b"t":
            at = skip_word(at, end, b"true", 4)
        elif first == b"f":
            at = skip_word(at, end, b"false", 5)
        elif first == b"n":
            at = skip_word(at, end, b"null", 4)
        else:
            at = skip_number(at, end)
        cdef Token *token = self.tokens + index
        if at != NULL:
            token.start, token.end = start - self.base, at - self.base
            token.next, token.flags = self.count, flags
        return at

    cdef At container(self, At at, At end, int levels) noexcept:
        cdef bint is_object = at[0] == b"{"
        cdef unsigned char closing = b"}" if is_object else b"]"
        cdef unsigned char name_flags = 0
        cdef At name = at, name_end = at
        cdef uint32_t index
        cdef Token *token
        at = skip_space(at + 1, end)
        if levels == 0 or at == end:
            return NULL
        if at[0] == closing:
            return at + 1
        while True:
            if is_object:
                if at == end or at[0] != b'"':
                    return NULL
                name, name_flags = at, 0
                name_end = skip_string(at + 1, end, &name_flags)
                if name_end == NULL:
                    return NULL
                at = skip_space(name_end, end)
                if at == end or at[0] != b":":
                    return NULL
                at = skip_space(at + 1, end)
            index = self.count
            at = self.value(at, end, levels - 1)
            if at == NULL:
                return NULL
            token = self.tokens + index
            token.name_start, token.name_size = name - self.base, name_end - name
            token.name_flags = name_flags
            at = skip_space(at, end)
            if at == end or at[0] != b",":
                return at + 1 if at != end and at[0] == closing else NULL
            at = skip_space(at + 1, end)


cdef Tape tape_for(payloads):
    kept = (<BatchValues> payloads).request_state.get(Tape) if type(payloads) is BatchValues else None
    return Tape.__new__(Tape) if kept is None else <Tape?> kept


cdef inline At skip_space(At at, At end) noexcept:
    while at != end and at[0] <= b" " and at[0] in b" \t\r\n":
        at += 1
    return at


cdef inline At skip_word(At at, At end, const char *word, Py_ssize_t size) noexcept:
    return at + size if end - at >= size and memcmp(at, word, size) == 0 else NULL


cdef inline At skip_string(At at, At end, unsigned char *flags) noexcept:
    """Most strings are plain ASCII, and this loop is small enough to be inlined."""
    at = skip_plain(at, end)
    return at + 1 if at != end and at[0] == b'"' else skip_rest_of_string(at, end, flags)


cdef inline At skip_plain(At at, At end) noexcept:
    """Passes plain ASCII eight bytes at a time, so it may stop short of the end of it."""
    cdef uint64_t word, special, ones = 0x0101010101010101ULL
    while PY_LITTLE_ENDIAN and end - at >= 8:
        # This sets the top bit of the first quote, backslash, control or non-ASCII byte.
        memcpy(&word, at, 8)
        special = ((word ^ ones * 0x22) - ones) | ((word ^ ones * 0x5C) - ones)
        special = (special | (word - ones * 0x20) | word) & ones * 0x80
        if special:
            return at + (__builtin_ctzll(special) >> 3)
        at += 8
    return at


cdef At skip_rest_of_string(At at, At end, unsigned char *flags) noexcept:
    while at != NULL:
        at = skip_plain(at, end)
        if at == end:
            break
        if at[0] == b'"':
            return at + 1
        if at[0] == b"\\":
            flags[0] |= ESCAPES
            at = skip_escape(at, end)
        elif at[0] >= 0x80:
            flags[0] |= NON_ASCII
            at = skip_character(at, end)
        else:
            at = at + 1 if at[0] >= 0x20 else NULL
    return NULL


cdef At skip_escape(At at, At end) noexcept:
    if end - at >= 2 and at[1] in b'"\\/bfnrt':
        return at + 2
    cdef int unit = code_unit(at, end)
    if 0xD800 <= unit < 0xDC00:
        return at + 12 if 0xDC00 <= code_unit(at + 6, end) < 0xE000 else NULL
    return NULL if unit < 0 or 0xDC00 <= unit < 0xE000 else at + 6


cdef int code_unit(At at, At end) noexcept:
    """The number in an escape of four hexadecimal digits, or -1."""
    cdef int place, unit = 0
    cdef unsigned char byte
    if end - at < 6 or at[0] != b"\\" or at[1] != b"u":
        return -1
    for place in range(2, 6):
        byte = at[place]
        if not (is_digit(byte) or c"a" <= byte | 0x20 <= c"f"):
            return -1
        unit = 16 * unit + (byte & 15) + (0 if is_digit(byte) else 9)
    return unit


cdef inline bint is_digit(unsigned char byte) noexcept:
    return c"0" <= byte <= c"9"


cdef inline At skip_digits(At at, At end) noexcept:
    """Declines if there is no digit."""
    cdef At start = at
    while at != end and is_digit(at[0]):
        at += 1
    return at if at != start else NULL


cdef inline At skip_number(At start, At end) noexcept:
    cdef At exponent, at = start + (start[0] == b"-")
    at = at + 1 if at != end and at[0] == b"0" else skip_digits(at, end)
    if at != NULL and at != end and at[0] == b".":
        at = skip_digits(at + 1, end)
    if at != NULL and at != end and at[0] in b"eE":
        exponent = at + (2 if end - at >= 2 and at[1] in b"+-" else 1)
        at = skip_digits(exponent, end)
        if at != NULL and at - exponent > MAX_EXPONENT_DIGITS:
            return NULL
    return at if at != NULL and at - start <= MAX_NUMBER_BYTES else NULL


@cython.final
cdef class Plan:
    """Makes one projection's shape from a tape. `decode` is the library, for whole values.

    With `prunes`, it makes the plain value instead, less the members that the projection lacks.
    """

    cdef object decode, row
    cdef int levels
    cdef bint floats, prunes
    cdef Plan elements
    cdef dict fields  # A plan for each field of the row, by its name.
    cdef list buckets  # The same plans by a hash of the name, each leading to the `next`.
    cdef uint64_t used_buckets
    cdef Plan next
    cdef str name
    cdef bytes quoted_name
    cdef Py_ssize_t slot

    def __init__(self, projection, decode, nesting_limit, prunes=False):
        cdef Plan field
        self.decode, self.levels = decode, min(nesting_limit, MAX_DEPTH)
        self.floats, self.prunes = projection.floats, prunes
        if projection.elements is not None:
            self.elements = Plan(projection.elements, decode, nesting_limit, prunes)
        if projection.fields:
            self.row, self.fields, self.buckets = projection.row, {}, [None] * BUCKETS
        for name, inner in projection.fields.items():
            field = self.fields[name] = Plan(inner, decode, nesting_limit, prunes)
            field.name, field.quoted_name = name, f'"{name}"'.encode(errors="surrogatepass")
            field.slot = slot_of(projection, name)
            bucket = bucket_of(field.quoted_name, len(field.quoted_name))
            field.next, self.buckets[bucket] = self.buckets[bucket], field
            self.used_buckets |= 1ULL << <int> bucket

    def read_payloads(self, payloads, Py_ssize_t skip):
        """Returns a shape for each payload, and the indexes of those that it declines."""
        cdef list shapes = [None] * len(payloads), declined = []
        cdef Tape tape = tape_for(payloads)
        cdef Py_ssize_t index, root
        for index in range(len(shapes)):
            root = tape.find(payloads, index, skip, self.levels)
            if root < 0:
                declined.append(index)
            else:
                shapes[index] = self.shape(tape, root)
        return shapes, declined

    cdef object shape(self, Tape tape, uint32_t index):
        cdef Token *token = tape.tokens + index
        cdef At start = tape.base + token.start
        cdef Py_ssize_t size = token.end - token.start
        cdef unsigned char first = start[0]
        cdef list elements
        if self.row is not None and first == b"{":
            return self.make_row(tape, index)
        if self.elements is not None and first == b"[":
            elements = []
            index += 1
            while index < token.next:
                elements.append(self.elements.shape(tape, index))
                index = tape.tokens[index].next
            return elements
        if not self.prunes and (self.row is not None or self.elements is not None):
            return None
        if first == b'"' and not token.flags & ESCAPES:
            return make_text(start + 1, size - 2, not token.flags)
        if first == b"-" or is_digit(first):
            return self.make_number(start, size)
        if first in b"tfn":
            return None if first == b"n" else first == b"t"
        return self.decode(start[:size])

    cdef object make_row(self, Tape tape, uint32_t parent):
        """Of two members with one name, the last counts."""
        cdef uint32_t index = parent + 1
        cdef Plan field
        row = {} if self.prunes else self.row()
        while index < tape.tokens[parent].next:
            if self.may_read(tape, tape.tokens + index):
                field = self.field_of(tape, tape.tokens + index)
                if field is not None and self.prunes:
                    (<dict> row)[field.name] = field.shape(tape, index)
                elif field is not None:
                    set_slot(row, field.slot, field.shape(tape, index))
            index = tape.tokens[index].next
        return row

    cdef inline bint may_read(self, Tape tape, Token *member) noexcept:
        """Rules out most members without touching an object."""
        cdef Py_ssize_t bucket = bucket_of(tape.base + member.name_start, member.name_size)
        return self.used_buckets >> bucket & 1 or member.name_flags & ESCAPES

    cdef inline Plan field_of(self, Tape tape, Token *member):
        cdef At name = tape.base + member.name_start
        if member.name_flags & ESCAPES:
            return self.fields.get(self.decode(name[: member.name_size]))
        cdef Plan field = <Plan> self.buckets[bucket_of(name, member.name_size)]
        while field is not None and not field.is_named(name, member.name_size):
            field = field.next
        return field

    cdef inline bint is_named(self, At name, Py_ssize_t size) noexcept:
        return size == len(self.quoted_name) and memcmp(name, <At> self.quoted_name, size) == 0

    cdef object make_number(self, At start, Py_ssize_t size):
        cdef bint negative = start[0] == b"-"
        cdef int64_t digits = 0, scale = 1
        cdef Py_ssize_t place, point = 0
        for place in range(negative, min(size, negative + INTEGER_DIGITS)):
            if start[place] == b".":
                point = place
            elif is_digit(start[place]):
                digits, scale = 10 * digits + (start[place] & 15), 10 * scale if point else 1
            else:
                return decimal_of(make_text(start, size, True))
        if size > negative + INTEGER_DIGITS:
            return self.decode(start[:size])
        if not point:
            return -digits if negative else digits
        # A float stands for the decimal that `repr` shows. That is 1.0 but never 1.50, so a longer
        # fraction that ends in zero stays a decimal. Both operands of the division are exact.
        if self.floats and size <= FLOAT_DIGITS + 1 and (scale == 10 or start[size - 1] != b"0"):
            return (-1.0 if negative else 1.0) * digits / scale
        return decimal_of(make_text(start, size, True))


cdef inline Py_ssize_t bucket_of(At quoted_name, Py_ssize_t size) noexcept:
    return (size * 11 + quoted_name[1] * 5 + quoted_name[size - 2]) & (BUCKETS - 1)


cdef inline unsigned char first_byte(Tape tape, uint32_t index) noexcept:
    return tape.base[tape.tokens[index].start]


@cython.final
cdef class Step:
    """The first step of a path that isn't empty."""

    cdef Step next
    cdef bint is_each
    cdef Py_ssize_t position
    cdef str name
    cdef bytes quoted_name
    cdef object decode

    def __init__(self, path, decode):
        self.next, self.decode, self.is_each = steps_of(path[1:], decode), decode, path[0] is EACH
        if isinstance(path[0], str):
            self.name, self.quoted_name = path[0], f'"{path[0]}"'.encode(errors="surrogatepass")
        elif not self.is_each:
            self.position = min(path[0], MAX_TOKENS)

    cdef Py_ssize_t follow(self, Tape tape, uint32_t parent) except -2:
        """The token of the named member or numbered element, or -1."""
        cdef uint32_t index = parent + 1, end = tape.tokens[parent].next
        cdef Py_ssize_t found = -1, position = 0
        cdef Token *token
        cdef At name
        if first_byte(tape, parent) != (c"[" if self.name is None else c"{"):
            return -1
        if self.name is None:
            while index < end and position < self.position:
                index, position = tape.tokens[index].next, position + 1
            return <Py_ssize_t> index if index < end else -1
        cdef Py_ssize_t size = len(self.quoted_name)
        while index < end:
            token = tape.tokens + index
            name = tape.base + token.name_start
            if token.name_flags & ESCAPES:
                if self.decode(name[: token.name_size]) == self.name:
                    found = index
            elif token.name_size == size and memcmp(name, <At> self.quoted_name, size) == 0:
                found = index
            index = token.next
        return found


cdef Step steps_of(path, decode):
    return Step(path, decode) if path else None


cdef class Count:
    """Counts something of each value that a path leads to."""

    cdef Step path

    cdef int visit(self, Tape tape, Py_ssize_t index, Step step) except -1:
        cdef uint32_t element = index + 1
        if index < 0:
            return 0
        if step is None:
            return self.add(tape, index)
        if not step.is_each:
            return self.visit(tape, step.follow(tape, index), step.next)
        while first_byte(tape, index) == b"[" and element < tape.tokens[index].next:
            self.visit(tape, element, step.next)
            element = tape.tokens[element].next
        return 0

    cdef int add(self, Tape tape, uint32_t index) except -1:
        raise NotImplementedError

    cdef int move_to(self, counts) except -1:
        raise NotImplementedError


@cython.final
cdef class StateCount(Count):
    """How often the best of a field's spellings is missing, null or present."""

    cdef list spellings, keys
    cdef Py_ssize_t[3] amounts

    def __init__(self, name, holder, spellings, decode):
        self.path = steps_of(holder, decode)
        self.spellings = [steps_of(path, decode) for path in spellings]
        self.keys = [(name, state) for state in ("missing", "null", "present")]

    cdef int add(self, Tape tape, uint32_t holder) except -1:
        cdef int best = 0
        cdef Py_ssize_t index
        cdef Step step
        for step in self.spellings:
            index = holder
            while step is not None and index >= 0:
                index, step = step.follow(tape, index), step.next
            if index >= 0:
                best = 1 if first_byte(tape, index) == b"n" else 2
                if best == 2:
                    break
        self.amounts[best] += 1
        return 0

    cdef int move_to(self, counts) except -1:
        cdef int state
        for state in range(3):
            if self.amounts[state]:
                counts.states[self.keys[state]] += self.amounts[state]
                self.amounts[state] = 0
        return 0


@cython.final
cdef class UnknownCount(Count):
    """How many objects have each member that isn't known."""

    cdef tuple prefix
    cdef Plan known
    cdef dict amounts

    def __init__(self, path, names, decode):
        self.path, self.prefix, self.amounts = steps_of(path, decode), path, {}
        self.known = Plan(Projection(dict.fromkeys(names, WHOLE)), decode, 0)

    cdef int add(self, Tape tape, uint32_t parent) except -1:
        cdef uint32_t index = parent + 1, end = tape.tokens[parent].next
        cdef Token *token
        cdef At name
        cdef set names = None
        if first_byte(tape, parent) != b"{":
            return 0
        while index < end:
            token = tape.tokens + index
            if self.known.field_of(tape, token) is None:
                name, names = tape.base + token.name_start, names or set()
                if token.name_flags & ESCAPES:
                    names.add(self.known.decode(name[: token.name_size]))
                else:
                    names.add(make_text(name + 1, token.name_size - 2, not token.name_flags))
            index = token.next
        if names is not None:
            for text in names:
                self.amounts[text] = self.amounts.get(text, 0) + 1
        return 0

    cdef int move_to(self, counts) except -1:
        for name, amount in self.amounts.items():
            counts.unknown[self.prefix + (name,)] += amount
        self.amounts.clear()
        return 0


@cython.final
cdef class Tally:
    """Counts what a `census.Outline` asks for."""

    cdef list rows, parts
    cdef int levels

    def __init__(self, outline, decode, nesting_limit):
        self.levels = min(nesting_limit, MAX_DEPTH)
        self.rows = [steps_of(row, decode) for row in outline.rows]
        self.parts = [UnknownCount(path, names, decode) for path, names in outline.objects.items()]
        for name, by_holder in outline.fields.items():
            for holder, spellings in by_holder.items():
                self.parts.append(StateCount(name, holder, spellings, decode))

    def count_payloads(self, payloads, Py_ssize_t skip, counts):
        """Returns the indexes of the payloads that it declines."""
        cdef list declined = []
        cdef Tape tape = tape_for(payloads)
        cdef Py_ssize_t index, root
        cdef Count part
        for index in range(len(payloads)):
            root = tape.find(payloads, index, skip, self.levels)
            if root < 0:
                declined.append(index)
            else:
                self.add(tape, root)
        for part in self.parts:
            part.move_to(counts)
        return declined

    cdef int add(self, Tape tape, Py_ssize_t root) except -1:
        cdef Py_ssize_t row
        cdef Step step
        cdef Count part
        for step in self.rows:
            row = root
            while step is not None and row >= 0:
                row, step = step.follow(tape, row), step.next
            if row >= 0 and first_byte(tape, row) == b"{":
                for part in self.parts:
                    part.visit(tape, row, part.path)
        return 0
