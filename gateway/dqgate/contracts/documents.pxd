# The C types for documents.py, used where the build finds a compiler.

cimport cython


cdef class Document:
    cdef public object rows, current_row, event, connect_type
    cdef readonly bint typed
    cdef readonly dict _root
    cdef object _json

    cpdef get(self, tuple path)
    cpdef take(self, tuple path)
    cpdef put(self, tuple path, value)
    cpdef clear_statement(self)
    cpdef bint holds_placeholder(self, tuple path) except -1
    cpdef list expand(self, tuple path)
    cpdef first_present(self, tuple parent, spellings)
    cpdef replace(self, tuple path, old, new)
    cpdef bytes encode(self)
    cdef _raw(self, tuple path)
    cdef tuple _descend(self, tuple path)

    @cython.locals(text=bytes)
    cdef _decoded(self, member)


cdef class _JsonDocument(Document):
    cdef public bint has_connect_schema
    cdef bint _edited
    cdef bytes _payload, _body
    cdef object _framed

    cpdef bytes encode(self)
    cpdef put(self, tuple path, value)
    cpdef replace(self, tuple path, old, new)


@cython.final
cdef class DocumentReader:
    cdef object _schemas, _topic, _envelope, _json
    cdef bint _plain_keys

    @cython.locals(document=Document)
    cdef Document _document(self, bytes payload, framed, str part, bint whole)


cdef _member(parent, step)
cdef _members(bytes body, json, container)
