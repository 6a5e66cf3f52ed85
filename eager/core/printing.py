"""Tensors as text."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.eager.core.modes import forbid_tracing, mode
from oarlock.eager.core.tensor import Tensor, method
from oarlock.executor.devices import CPU
from oarlock.ir.graph import Value
from oarlock.ir.sizes import show_shape

__tracer_trusts__ = True

# Keyword arguments of `numpy.array2string`.
_options: dict[str, Any] = {"precision": 8, "threshold": 1000, "max_line_width": 80}


@method
def __repr__(x: Tensor) -> str:
    """Return the text of a tensor, laid out as Paddle's."""
    head = f"Tensor(shape={show_shape(x.sizes)}, dtype={x.dtype.name}, "
    if isinstance(x._storage.data, Value) and (mode.recorder is None or mode.recorder.is_program):
        return f"{head}stop_gradient={x._stop_gradient})"
    array = CPU.put(x._array("Showing a tensor"))
    array = array.astype(np.float32) if x.dtype.is_narrow else array
    indent = " " * len("Tensor(")
    values = np.array2string(array, separator=", ", prefix=indent, **_options)
    return f"{head}place={x.place}, stop_gradient={x.stop_gradient},\n{indent}{values})"


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Choose how tensors are printed. None leaves an option as it is."""
    forbid_tracing("set_printoptions()")
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "max_line_width": linewidth,
    }
    _options.update({name: value for name, value in given.items() if value is not None})
    if sci_mode is not None:
        _options["suppress_small"] = not sci_mode
        _options["formatter"] = (
            {"float_kind": lambda value: f"{value:.{_options['precision']}e}"} if sci_mode else None
        )


@method
def __format__(self: Tensor, spec: str) -> str:
    return format(self._number("format()"), spec) if spec or not self.ndim else repr(self)
