"""The table of reference kernels, each written once for NumPy and CuPy."""

from __future__ import annotations

import contextvars
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from oarlock.executor.devices import CPU, Array, Device, is_flag_set
from oarlock.ir.errors import NotFiniteError
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive

ReferenceKernel = Callable[..., Any]
_K = TypeVar("_K", bound=ReferenceKernel)

KERNELS: dict[Primitive, ReferenceKernel] = {}
_EXACT: set[Primitive] = set()
_UFUNCS: dict[Primitive, str] = {}
# NaN and infinity are results like any other. This context is far cheaper than `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


class _Debugging:
    # While this is set, graphs are interpreted, and kernels bound from now on check their results.
    check_nan_inf = is_flag_set("FLAGS_check_nan_inf")
    # While this is set, kernels bound from now on call it with their name and their start time.
    on_operation: Callable[[str, float], None] | None = None


debugging = _Debugging()


def kernel(*primitives: Primitive, exact: bool = False) -> Callable[[_K], _K]:
    """Register ``function(xp, *arrays, **attributes)``, which gives an array or a list of them.

    It must not write to its operands, and may return a view of one only in the "view" family.
    Unless it is `exact` (it only moves values), narrow floats reach it as float32.
    """

    def register(function: _K) -> _K:
        KERNELS.update(dict.fromkeys(primitives, function))
        _EXACT.update(primitives if exact else ())
        return function

    return register


def ufunc_kernel(primitive: Primitive, name: str) -> None:
    """Register the array module's function of this name as the whole kernel."""
    kernel(primitive)(lambda xp, *arrays: getattr(xp, name)(*arrays))
    _UFUNCS[primitive] = name


def bind_kernel(
    primitive: Primitive,
    operands: Sequence[TensorType],
    attributes: Attributes,
    results: Sequence[TensorType],
    device: Device,
) -> ReferenceKernel:
    """Return the kernel as a function of the arrays alone, giving a list if not one result."""
    run = _bind(primitive, operands, attributes, results, device)
    if debugging.on_operation and primitive.family != "view":
        run = timed(run, f"{primitive} {', '.join(map(str, results))}", device)
    # Sources and movement make no new number; an infinite mask or padding is meant.
    if debugging.check_nan_inf and primitive.family not in ("source", "view", "movement"):
        return _finite_only(run, primitive, device)
    return run


def timed(run: Callable[..., Any], name: str, device: Device) -> Callable[..., Any]:
    """Return `run`, made to wait for its work and report it to `debugging.on_operation`."""

    def reporting(*args: Any) -> Any:
        device.synchronize()
        start, results = time.perf_counter(), run(*args)
        device.synchronize()
        if (report := debugging.on_operation) is not None:
            report(name, start)
        return results

    return reporting


def _finite_only(run: ReferenceKernel, primitive: Primitive, device: Device) -> ReferenceKernel:
    def is_finite(array: Array) -> bool:
        with device.activate():
            return bool(device.xp.isfinite(array).all())

    def checked(*arrays: Array) -> Any:
        results = run(*arrays)
        made = results if isinstance(results, list) else [results]
        if (
            debugging.check_nan_inf
            and not all(map(is_finite, made))
            and all(map(is_finite, arrays))
        ):
            raise NotFiniteError(f"{primitive} made a NaN or an infinity from finite operands.")
        return results

    return checked


def _bind(
    primitive: Primitive,
    operands: Sequence[TensorType],
    attributes: Attributes,
    results: Sequence[TensorType],
    device: Device,
) -> ReferenceKernel:
    if own := device.own_kernel(primitive, operands, attributes, results):
        return _on_device(own, device)
    xp = device.xp
    run: ReferenceKernel = functools.partial(KERNELS[primitive], xp, **attributes)
    if primitive in _UFUNCS:
        run = getattr(xp, _UFUNCS[primitive])
    if primitive not in _EXACT and any(operand.dtype.is_narrow for operand in operands):
        run = _in_float32(run, operands, results)
    if len(results) == 1 and not results[0].shape:
        run = _never_scalar(run, xp)
    if device is not CPU:
        return _on_device(run, device)
    return run if primitive in _EXACT else _quietly(run, len(operands))


def _quietly(run: ReferenceKernel, count: int) -> ReferenceKernel:
    # Unpacking arguments costs half as much as a small kernel.
    if count == 1:
        return lambda x: _QUIET.copy().run(run, x)
    if count == 2:
        return lambda x, y: _QUIET.copy().run(run, x, y)
    return lambda *arrays: _QUIET.copy().run(run, *arrays)


def _in_float32(
    run: ReferenceKernel, operands: Sequence[TensorType], results: Sequence[TensorType]
) -> ReferenceKernel:
    def widened(*arrays: Array) -> Any:
        wide = [a.astype(np.float32) if t.dtype.is_narrow else a for a, t in zip(arrays, operands)]
        if len(results) == 1:
            return run(*wide).astype(results[0].dtype.numpy, copy=False)
        return [a.astype(t.dtype.numpy, copy=False) for a, t in zip(run(*wide), results)]

    return widened


def _never_scalar(run: ReferenceKernel, xp: Any) -> ReferenceKernel:
    return lambda *arrays: xp.asarray(run(*arrays))


def _on_device(run: ReferenceKernel, device: Device) -> ReferenceKernel:
    def activated(*arrays: Array) -> Any:
        with device.activate():
            return run(*arrays)

    return activated
