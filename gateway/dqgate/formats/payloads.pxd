# The C types for payloads.py, used where the build finds a compiler.

cimport cython

from dqgate.protocol.records cimport Records


@cython.final
cdef class BatchValues:
    cdef readonly Records records
    cdef readonly object request_state, topic


@cython.locals(payload=bytes)
cpdef bint all_start_with(object payloads, bytes prefix) except -1

@cython.locals(payload=bytes, index=Py_ssize_t, texts=list, declined=list)
cpdef tuple walk_texts(object payloads)
