"""What the back ends share: from a graph to fused kernels, in order, over planned memory.

`lower` gives a `Schedule`; `schedule.py` describes all that a back end has to render and run.
"""

from oarlock.executor.lowering.graphs import lower
from oarlock.executor.lowering.schedule import (
    ARENA,
    CONSTANTS,
    FIRST_INPUT,
    LOCAL,
    Address,
    Branch,
    Chain,
    Extern,
    Kernel,
    Launch,
    Library,
    Loop,
    Op,
    Pointer,
    Repeat,
    Schedule,
    Step,
    StopIfFailed,
    Target,
    Wave,
    all_steps,
)
from oarlock.executor.lowering.views import View

__all__ = [
    "ARENA",
    "CONSTANTS",
    "FIRST_INPUT",
    "LOCAL",
    "Address",
    "Branch",
    "Chain",
    "Extern",
    "StopIfFailed",
    "Kernel",
    "Launch",
    "Library",
    "Loop",
    "Op",
    "Pointer",
    "Repeat",
    "Schedule",
    "Step",
    "Target",
    "View",
    "Wave",
    "all_steps",
    "lower",
]
