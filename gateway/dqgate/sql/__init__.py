"""The rule language: statement -> sqlglot tree -> checked expression -> compiled function.

    statement    parses (`dialect`, `names`, `syntax`), then checks (`translation`, `advice`)
    expression   the checked form, which column contracts also compile to
    functions    the operators and functions, over `values`, `numbers`, `moments` and `patterns`
    remembering  keeps the conversion of a long value, for the other elements of an array
    compiler     terms to Python source, compiled once; `scopes` lays out its loops and variables
    judge        runs the compiled terms over a batch; `reasons` explains the records that fail

This package imports `dqgate.plugin` and `dqgate.formats`. Only the first line needs sqlglot.
"""
