# What the three compiled walks share: bytes as pointers, UTF-8, and the making of rows.
#
# A walk reads a projection from payloads, and checks every byte, read or not. It only accepts. It
# declines a payload that is invalid or of a rare form, and the format's library then reads that
# one or says what is wrong with it.
#
# Nothing in a walk checks an index for you: compare a pointer with the end before you read through
# it. A function that skips something returns the position after it, or NULL to decline.

from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from dqgate.formats.payloads cimport BatchValues

cdef extern from "Python.h":
    """
    #include <structmember.h>
    #define member_offset(descriptor) (((PyMemberDescrObject *) (descriptor))->d_member->offset)
    """
    object PyUnicode_New(Py_ssize_t size, Py_UCS4 largest)
    void *PyUnicode_DATA(object text)
    double PyFloat_Unpack4(const char *bits, int little_endian) except? -1
    double PyFloat_Unpack8(const char *bits, int little_endian) except? -1
    Py_ssize_t member_offset(object descriptor)

ctypedef const unsigned char *At
ctypedef object (*ReadBody)(object plan, At start, At end)


cdef inline bytes locate(payloads, Py_ssize_t index, Py_ssize_t skip, At *start, At *end):
    """The buffer that holds a payload, or None if that is null or shorter than `skip`.

    `payloads` is a list or `BatchValues`. The pointers leave out the payload's first `skip` bytes.
    """
    cdef bytes data
    cdef Py_ssize_t stop, size
    if type(payloads) is BatchValues:
        data = (<BatchValues> payloads).records.data
        stop = (<BatchValues> payloads).records.spans[4 * index + 1]
        size = (<BatchValues> payloads).records.spans[4 * index + 2]
    else:
        data = (<list?> payloads)[index]
        stop = size = -1 if data is None else len(data)
    if not 0 <= skip <= size:
        return None
    end[0] = <At> data + stop
    start[0] = end[0] - size + skip
    return data


cdef inline tuple read_each(object plan, ReadBody read, payloads, Py_ssize_t skip):
    """A shape for each payload after its first `skip` bytes, and the indexes of those declined."""
    cdef list shapes = [None] * len(payloads), declined = []
    cdef Py_ssize_t index
    cdef At start, end
    for index in range(len(shapes)):
        try:
            if locate(payloads, index, skip, &start, &end) is None:
                raise ValueError
            shapes[index] = read(plan, start, end)
        except Exception:
            declined.append(index)
    return shapes, declined


cdef inline Py_ssize_t slot_of(object projection, object name) except -1:
    """Where in the projection's row this field is kept. It is never 0."""
    return member_offset(vars(projection.row)[projection.attribute(name)])


cdef inline object get_slot(object row, Py_ssize_t slot):
    return <object> (<PyObject **> (<char *> <PyObject *> row + slot))[0]


cdef inline void set_slot(object row, Py_ssize_t slot, object shape) noexcept:
    cdef PyObject **place = <PyObject **> (<char *> <PyObject *> row + slot)
    Py_INCREF(shape)
    Py_XDECREF(place[0])
    place[0] = <PyObject *> shape


cdef inline At skip_varint(At at, At end, uint64_t *number) noexcept:
    """An unsigned number of at most 64 bits."""
    cdef int shift
    if at != end and at[0] < 0x80:
        number[0] = at[0]
        return at + 1
    number[0] = 0
    for shift in range(0, 64, 7):
        if at == end or (shift == 63 and at[0] > 1):
            break
        number[0] |= <uint64_t> (at[0] & 0x7F) << shift
        if at[0] < 0x80:
            return at + 1
        at += 1
    return NULL


cdef inline At skip_character(At at, At end) noexcept:
    """One that isn't ASCII. This follows the Unicode standard's table of well-formed UTF-8."""
    cdef unsigned char first = at[0]
    cdef int place, size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    cdef int least = 0xA0 if first == 0xE0 else 0x90 if first == 0xF0 else 0x80
    cdef int most = 0x9F if first == 0xED else 0x8F if first == 0xF4 else 0xBF
    if end - at < size or not (0xC2 <= first <= 0xF4 and least <= at[1] <= most):
        return NULL
    for place in range(2, size):
        if at[place] & 0xC0 != 0x80:
            return NULL
    return at + size


cdef inline At skip_ascii(At at, At end) noexcept:
    cdef uint64_t word
    while end - at >= 8:
        memcpy(&word, at, 8)
        if word & 0x8080808080808080ULL:
            break
        at += 8
    while at != end and at[0] < 0x80:
        at += 1
    return at


cdef inline At skip_utf8(At at, At end) noexcept:
    while at != NULL:
        at = skip_ascii(at, end)
        if at == end:
            break
        at = skip_character(at, end)
    return at


cdef inline object make_text(At start, Py_ssize_t size, bint is_ascii):
    # Python shares its shortest strings.
    if not is_ascii or size < 2:
        return PyUnicode_DecodeUTF8(<const char *> start, size, NULL)
    text = PyUnicode_New(size, 127)
    memcpy(PyUnicode_DATA(text), start, size)
    return text
