"""The limits of dtypes, and settings of the whole process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.eager.core import generator
from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.places import PlaceLike, as_device
from oarlock.eager.core.plans import forget_plans
from oarlock.executor.devices import NUMERICS_FLAGS, settings
from oarlock.executor.reference.table import debugging
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DTypeLike

__tracer_trusts__ = True


class finfo:
    """The limits of a floating-point dtype, or of the parts of a complex one."""

    def __init__(self, dtype: DTypeLike) -> None:
        limits = dtypes.float_limits(dtypes.real_dtype(dtypes.as_dtype(dtype)))
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.resolution = 10.0**-limits.precision
        self.tiny = self.smallest_normal = float(limits.tiny)
        self.bits, self.dtype = int(limits.bits), limits.dtype.name

    def __repr__(self) -> str:
        return _describe(self)


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        limits = np.iinfo(dtypes.as_dtype(dtype).numpy)
        self.min = limits.min
        self.max = limits.max
        self.bits = limits.bits
        self.dtype = limits.dtype.name

    def __repr__(self) -> str:
        return _describe(self)


def _describe(limits: object) -> str:
    fields = ", ".join(f"{name}={value}" for name, value in vars(limits).items())
    return f"paddle.{type(limits).__name__}({fields})"


class RandomState(NamedTuple):
    """A point in the random stream."""

    position: int


def get_rng_state(device: PlaceLike = None) -> list[RandomState]:
    """Return the point that the random stream of a device has reached."""
    forbid_tracing("get_rng_state()")
    return [RandomState(int(generator.counter_on(as_device(device))))]


def set_rng_state(state_list: Sequence[RandomState], device: PlaceLike = None) -> None:
    """Put the random stream of a device back to what `get_rng_state` gave."""
    forbid_tracing("set_rng_state()")
    (state,) = state_list
    generator.set_counter(as_device(device), state.position)


def disable_signal_handler() -> None:
    """Do nothing: Oarlock installs no signal handlers."""


# Flags that tune Paddle's own allocator and kernels, and so cannot change a result here.
_hints: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
}
# Flags of which Oarlock implements one value.
_FIXED_FLAGS = {"FLAGS_use_stride_kernel": True}


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """Return the value of each of these flags."""
    forbid_tracing("get_flags()")
    known = _hints | _FIXED_FLAGS | {"FLAGS_check_nan_inf": debugging.check_nan_inf}
    known |= dict(zip(NUMERICS_FLAGS, settings.numerics))
    names = [flags] if isinstance(flags, str) else flags
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"Oarlock has no flag {unknown[0]}. It has: {', '.join(known)}.")
    return {name: known[name] for name in names}


def set_flags(flags: Mapping[str, object]) -> None:
    """Set flags. "FLAGS_check_nan_inf" makes the first NaN or infinity an error that names it."""
    for name, current in get_flags(list(flags)).items():
        if name in _hints:
            _hints[name] = flags[name]
        elif name in NUMERICS_FLAGS:
            change = {NUMERICS_FLAGS[name]: bool(flags[name])}
            settings.numerics = settings.numerics._replace(**change)
        elif name == "FLAGS_check_nan_inf":
            debugging.check_nan_inf = bool(flags[name])
            forget_plans()
        elif flags[name] != current:
            raise NotImplementedError(f"In Oarlock {name} is always {current}.")
