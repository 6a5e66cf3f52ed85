"""What a computation is: dtypes, sizes, primitives and graphs.

Only `Graph` and the error classes are public; the rest is shared by Oarlock's own layers.
"""

from oarlock.ir import library_rules  # noqa: F401
from oarlock.ir.errors import EquationError, TraceError, UnknownSizeError
from oarlock.ir.graph import Graph

__all__ = ["EquationError", "Graph", "TraceError", "UnknownSizeError"]
