"""The random stream: a counter on each device, so that a seed gives the same draws everywhere."""

from __future__ import annotations

import secrets
from collections.abc import Sequence

import numpy as np

from oarlock.eager.core import basic, dispatch, views
from oarlock.eager.core.modes import ModeContext, defaults, forbid_tracing, mode
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.executor.reference import KERNELS
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DType
from oarlock.ir.sizes import Size, numel

__tracer_trusts__ = True

_start = secrets.randbits(63)
_counters: dict[Device, Tensor] = {}


def counter_on(device: Device) -> Tensor:
    """Return the real 0-d tensor that counts the draws on `device`. It is never replaced."""
    if device not in _counters:
        array = device.put(np.array(_start, np.int64))
        _counters.setdefault(device, dispatch.from_array(array, device))
    return _counters[device]


def set_counter(device: Device, count: int) -> None:
    """Put the stream of `device` at this point."""
    with ModeContext("recorder", None):
        new = dispatch.from_array(device.put(np.array(count, np.int64)), device)
        views.assign(counter_on(device), new)


def seed(seed: int) -> None:
    """Start the random stream again, on every device, from a point that `seed` decides."""
    global _start
    forbid_tracing("seed()")
    _start = _start_of(seed)
    for device in list(_counters):
        set_counter(device, _start)


def _start_of(seed: int) -> int:
    # Scrambled, so that neighbouring seeds do not give one stream shifted by a draw.
    # The scrambling leaves 0 as it is, and the draw at 0 is 0, so that seed starts one later.
    return int(KERNELS[p.random_bits](np, np.array([int(seed) % 2**64], np.uint64))[0]) or 1


def random_bits(shape: Sequence[Size], device: Device | None = None, seed: int = 0) -> Tensor:
    """Return int64 draws in which every bit is random, and advance the stream.

    With a nonzero `seed` they come from the start of a stream of their own.
    """
    return _bits_from(take_draws(numel(shape), device, seed), shape)


def take_draws(count: Size, device: Device | None = None, seed: int = 0) -> Tensor:
    """Advance the stream by `count` draws, and return the counter of the first."""
    if seed:
        return basic.full((), _start_of(seed), dtypes.int64, device)
    counter = counter_on(device or defaults.device)
    if mode.recorder is not None:
        counter = mode.recorder.global_state(counter)
    first = views.snapshot(counter)
    views.assign(counter, counter + count)
    return first


def _bits_from(first: Tensor, shape: Sequence[Size]) -> Tensor:
    positions = basic.reshape(basic.iota(numel(shape), first._device), shape)
    return dispatch.apply(p.random_bits, first + positions)


def random_uniform(
    shape: Sequence[Size], dtype: DType, device: Device | None = None, seed: int = 0
) -> Tensor:
    """Return floating-point draws from [0, 1), on a grid that `dtype` holds exactly."""
    return uniform_from(take_draws(numel(shape), device, seed), shape, dtype)


def uniform_from(first: Tensor, shape: Sequence[Size], dtype: DType) -> Tensor:
    """Return the draws of `random_uniform` that start at a counter from `take_draws`."""
    digits = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}[dtype.name]
    whole = _bits_from(first, shape) & (2**digits - 1)
    if dtype is not dtypes.float64:
        # Vector units convert 32-bit integers much faster.
        whole = basic.cast(whole, dtypes.int32)
    return basic.cast(whole, dtype) * 2.0**-digits
