"""`to_static`: following a function's source into a graph, with guards and a journal. Internal."""

# `calls` comes first: it imports the modules that lead back to it.
from oarlock.tracer import calls

__all__ = ["calls"]
