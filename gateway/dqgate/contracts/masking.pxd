# The C types for masking.py, used where the build finds a compiler.

cimport cython

from dqgate.contracts.documents cimport Document


@cython.final
cdef class _ColumnMask:
    cdef readonly object column, method, apply
    cdef bint takes_connect_types


@cython.final
cdef class Masks:
    cdef dict _as_sent, _as_reshaped, _key, _headers
    cdef set _hidden

    cpdef list apply(self, Document document, list fired, bint reshaped)

    @cython.locals(reasons=dict, row=tuple, pattern=tuple)
    cdef list _apply(self, Document document, dict masks, list fired)

    cdef _mask_field(self, Document document, tuple path, _ColumnMask mask, list fired)
