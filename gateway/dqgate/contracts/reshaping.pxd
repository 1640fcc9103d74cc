# The C types for reshaping.py, used where the build finds a compiler.

cimport cython

from dqgate.contracts.documents cimport Document


@cython.final
cdef class Reshaping:
    cdef list _renames, _moves, _defaults

    @cython.locals(renames=list, moving=list)
    cpdef bint apply(self, Document document, timestamp) except -1

    @cython.locals(found=list, row=tuple, element=tuple)
    cdef list _due_renames(self, Document document)
