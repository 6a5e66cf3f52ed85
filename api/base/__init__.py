"""Names from earlier versions of Paddle that programs and test suites still use."""

from oarlock.base import core, dygraph
from oarlock.eager.core.places import CPUPlace, CUDAPlace
from oarlock.eager.publishing import publish
from oarlock.eager.settings import get_flags, set_flags
from oarlock.static import (
    Executor,
    Program,
    Scope,
    default_main_program,
    default_startup_program,
    global_scope,
    program_guard,
    scope_guard,
)

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "Executor",
    "Program",
    "Scope",
    "core",
    "default_main_program",
    "default_startup_program",
    "dygraph",
    "get_flags",
    "global_scope",
    "program_guard",
    "scope_guard",
    "set_flags",
]


publish(__name__)
