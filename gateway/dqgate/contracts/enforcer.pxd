# The C types for enforcer.py, used where the build finds a compiler.

cimport cython

from dqgate.contracts.documents cimport Document


@cython.final
cdef class _RecordState:
    cdef readonly object index
    cdef public object record, severity
    cdef public Document document
    cdef public bint reshaped, rewritten
    cdef readonly list reasons

    cpdef rewrite(self, bytes value)


@cython.locals(state=_RecordState, violations=list, rewrites=dict)
cdef _verdict(list states, dict outages, counts)
