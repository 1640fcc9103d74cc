# The C types for records.py, used where the build finds a compiler.

cimport cython
from libc.stdint cimport int64_t

cdef Py_ssize_t _MAX_HEADERS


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
    cdef int64_t varint(self, int longest) except? -1

    @cython.locals(size=cython.longlong, start=Py_ssize_t)
    cdef bytes blob(self)


@cython.locals(
    cursor=_Cursor,
    record=WireRecord,
    records=list,
    size=cython.longlong,
    delta=cython.longlong,
    header_count=cython.longlong,
    begin=Py_ssize_t,
    headers_left=Py_ssize_t,
    farthest=cython.longlong,
)
cpdef list read_records(bytes data, Py_ssize_t start, Py_ssize_t count, long long base_timestamp)

@cython.locals(name=bytes)
cdef list _read_headers(_Cursor cursor, Py_ssize_t count)

@cython.locals(out=bytearray, offset=Py_ssize_t, delta=int64_t, size=Py_ssize_t, tail=bytes)
cpdef bytes write_records(object records, int64_t base_timestamp)

@cython.locals(raw=cython.ulonglong)
cdef unsigned long long _zigzag(int64_t value) noexcept

@cython.locals(raw=cython.ulonglong, size=Py_ssize_t)
cdef Py_ssize_t _varint_size(int64_t value) noexcept

cdef Py_ssize_t _blob_size(bytes data) except -1

@cython.locals(raw=cython.ulonglong)
cdef int _put_varint(bytearray out, long long value) except -1

cdef int _put_blob(bytearray out, bytes data) except -1
