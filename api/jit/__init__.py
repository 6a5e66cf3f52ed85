"""Converting functions and layers, so that they run as compiled graphs."""

from oarlock.eager.publishing import publish
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import Graph
from oarlock.jit.converting import enable_to_static, explain, not_to_static, to_static
from oarlock.jit.saving import TranslatedLayer, load, save
from oarlock.jit.viewing import GraphView, show
from oarlock.tracer.runner import FallbackWarning
from oarlock.tracer.static_function import StaticFunction

__all__ = [
    "FallbackWarning",
    "Graph",
    "GraphView",
    "StaticFunction",
    "TraceError",
    "TranslatedLayer",
    "enable_to_static",
    "explain",
    "load",
    "not_to_static",
    "save",
    "show",
    "to_static",
]

publish(__name__)
