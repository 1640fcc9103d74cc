# The C types for records.py, used where the build finds a compiler.

cimport cython
from libc.stdint cimport int64_t

cdef Py_ssize_t _KEPT_VARINTS, _MAX_HEADERS, _SPAN
cdef list _VARINTS
cdef int64_t _MAX_TIMESTAMP


@cython.final
@cython.no_gc
cdef class WireRecord:
    cdef readonly bytes key, value
    cdef readonly object headers
    cdef readonly long long timestamp


@cython.final
cdef class _Cursor:
    cdef bytes data
    cdef Py_ssize_t position, end

    @cython.locals(raw=cython.ulonglong, byte=cython.ulonglong, half=cython.longlong, place=int)
    cdef inline int64_t varint(self, int longest) except? -1

    @cython.locals(size=int64_t)
    cdef inline int64_t skip_blob(self) except? -2

    @cython.locals(size=int64_t)
    cdef bytes blob(self)


@cython.final
cdef class Records:
    cdef readonly bytes data
    cdef readonly Py_ssize_t header_count
    cdef readonly object indexes
    cdef long long[::1] spans
    cdef Py_ssize_t _count
    cdef int64_t _base_timestamp

    @cython.locals(size=int64_t, delta=int64_t, headers=int64_t, begin=Py_ssize_t)
    cdef int _index_record(self, _Cursor cursor, Py_ssize_t slot) except -1

    @cython.locals(timestamp=int64_t)
    cdef int64_t _seek_key(self, _Cursor cursor, Py_ssize_t index) except? -1

    @cython.locals(record=WireRecord, headers=int64_t)
    cdef WireRecord _record(self, _Cursor cursor, Py_ssize_t index)

    @cython.locals(end=Py_ssize_t, size=Py_ssize_t)
    cpdef bytes value(self, Py_ssize_t index)

    @cython.locals(index=Py_ssize_t, values=list)
    cpdef list values(self)

    @cython.locals(index=Py_ssize_t, end=Py_ssize_t, size=Py_ssize_t)
    cpdef bint values_start_with(self, bytes prefix) except -1

    @cython.locals(index=Py_ssize_t, cursor=_Cursor, keys=list)
    cpdef list keys(self)

    @cython.locals(index=Py_ssize_t, cursor=_Cursor, found=list, size=Py_ssize_t, _=int64_t)
    cpdef list last_headers(self, bytes name, object absent)

    @cython.locals(last=Py_ssize_t, stop=Py_ssize_t, size=int64_t)
    cpdef Py_ssize_t end_of_part(
        self, Py_ssize_t start, Py_ssize_t most_records, Py_ssize_t most_bytes
    ) except -1

    @cython.locals(part=Records, place=Py_ssize_t, index=Py_ssize_t, number=Py_ssize_t)
    cpdef Records part(self, object indexes)

    @cython.locals(
        out=bytearray,
        cursor=_Cursor,
        index=Py_ssize_t,
        offset=Py_ssize_t,
        begin=Py_ssize_t,
        end=Py_ssize_t,
        rest=Py_ssize_t,
        delta=int64_t,
        latest=int64_t,
    )
    cpdef tuple select(self, bytes keep)


@cython.locals(name=bytes)
cdef list _read_headers(_Cursor cursor, Py_ssize_t count)

@cython.locals(size=Py_ssize_t)
cpdef Py_ssize_t content_size(object record) except -1

@cython.locals(
    out=bytearray, offset=Py_ssize_t, delta=int64_t, latest=int64_t, size=Py_ssize_t, tail=bytes
)
cpdef tuple write_records(object records, int64_t base_timestamp)

@cython.locals(pieces=list, place=Py_ssize_t, name_bytes=bytes, content=bytes)
cdef bytes _write_headers(object headers, list previous)

cdef bytes _varint(int64_t value)

@cython.locals(out=bytearray)
cdef bytes _new_varint(int64_t value)

@cython.locals(raw=cython.ulonglong)
cdef unsigned long long _zigzag(int64_t value) noexcept

@cython.locals(raw=cython.ulonglong, size=Py_ssize_t)
cdef Py_ssize_t _varint_size(int64_t value) noexcept

cdef Py_ssize_t _blob_size(bytes data) except -1

@cython.locals(raw=cython.ulonglong)
cdef int _put_varint(bytearray out, long long value) except -1

cdef int _put_blob(bytearray out, bytes data) except -1
