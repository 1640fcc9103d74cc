# The C types for budget.py, used where the build finds a compiler.

cimport cython

cdef Py_ssize_t _ALWAYS_ALLOWED, _LARGE_FRAME


@cython.final
cdef class BufferBudget:
    cdef readonly set holders
    cdef Py_ssize_t _limit, _whole, _unfinished
    cdef set _waiting, _large, _stalled
    cdef dict _line
    cdef object _next
    cdef double _next_since

    cpdef add(self, Py_ssize_t whole, Py_ssize_t unfinished=*)

    cpdef bint allows(self, object holder, Py_ssize_t held) except -1
