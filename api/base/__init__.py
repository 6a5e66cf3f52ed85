"""Names from earlier versions of Paddle that programs and test suites still use."""

from oarlock.base import core, dygraph
from oarlock.eager.missing_names import refuse_others
from oarlock.eager.places import CPUPlace, CUDAPlace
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


refuse_others(__name__)
