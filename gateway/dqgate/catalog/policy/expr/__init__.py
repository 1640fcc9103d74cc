"""The expr language (expr-lang.org), in which a custom rule's `criteria` is written.

Text goes lexer -> parser -> checker at load, and the evaluator then walks the tree. A criterion
reaches only the fields that a `Struct` lists, and its size, depth and running time are bounded.
This package knows nothing of the catalog.
"""

from dqgate.catalog.policy.expr.program import Program
from dqgate.catalog.policy.expr.tree import ExprError, OverBudget

__all__ = ["ExprError", "OverBudget", "Program"]
