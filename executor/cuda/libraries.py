"""cuBLAS and cuDNN, used only where they have shown on this machine that they work.

The first time that a kind of call is wanted, a small one is compared with generated kernels. If it
raises or differs, or if cuDNN later has no engine for some size, generated kernels take its place.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

import numpy as np

from oarlock.executor.cuda.blas import WORKSPACE_BYTES, Blas
from oarlock.executor.cuda.cudnn import Cudnn, load_front_end
from oarlock.executor.cuda.driver import CudaError, LibraryCall
from oarlock.executor.devices import GpuArray, settings
from oarlock.executor.lowering import Extern
from oarlock.ir.graph import Node

if TYPE_CHECKING:
    from oarlock.executor.cuda.device import Gpu

CALLS_KEPT = 1024


class Refused(CudaError):
    """A library cannot do a step. None of the run's work has started."""


class Libraries:
    """What one GPU knows of its libraries. Its context must be current."""

    def __init__(self, device: Gpu) -> None:
        self._device = device
        self._verdicts: dict[Hashable, bool] = {}
        self._refused: set[Hashable] = set()
        self._calls: dict[Hashable, LibraryCall] = {}
        self._said: set[str] = set()

    @functools.cached_property
    def blas(self) -> Blas:
        """cuBLAS, which is slow to load."""
        return Blas(self._allocate(WORKSPACE_BYTES))

    @functools.cached_property
    def cudnn(self) -> Cudnn:
        """cuDNN, likewise."""
        return Cudnn(load_front_end(), self._allocate)

    def _allocate(self, nbytes: int) -> GpuArray:
        return self._device.empty((nbytes,), np.uint8)

    def allows(self, node: Node) -> bool:
        """Return whether a node that `target.has_library` may be a library's call."""
        from oarlock.executor.cuda.trials import Kind, compare  # It compiles graphs.

        kind = Kind.of(node)
        return _signature(node) not in self._refused and self.passes(
            kind, kind.title, "Generated kernels", functools.partial(compare, kind, self._device)
        )

    def passes(self, kind: Hashable, title: str, instead: str, trial: Callable[[], None]) -> bool:
        """Return whether a trial, which is run once, raises nothing. If it does, warn."""
        key = kind, settings.numerics
        if key not in self._verdicts:
            try:
                with self._device.activate():
                    trial()
            except MemoryError:
                raise
            except Exception as error:
                self._verdicts[key] = False
                self._warn(f"{title} failed a trial on this machine. {instead}", error)
            else:
                self._verdicts[key] = True
        return self._verdicts[key]

    def prepare(self, step: Extern) -> LibraryCall:
        """Return the call for a step of known sizes, or raise `Refused`."""
        numerics = settings.numerics
        if step.name == "matmul":
            return functools.partial(self.blas.multiply, step, numerics.multiplies_in_tf32)
        key = step.name, step.options, numerics, *(view[1:4] for view in step.views)
        if (call := self._calls.get(key)) is None:
            try:
                call = self.cudnn.prepare(step, numerics)
            except MemoryError:
                raise
            except Exception as error:
                raise Refused(str(error)) from error
            if len(self._calls) >= CALLS_KEPT:
                self._calls.clear()
            self._calls[key] = call
        return call

    def give_up(self, node: Node, error: Exception) -> None:
        """Have generated kernels compute nodes like this one, of known sizes, from now on."""
        self._refused.add(_signature(node))
        name = node.attributes.get("name", node.primitive.name)
        self._warn(f"A library refused some sizes of {name}. Generated kernels", error)

    def _warn(self, start: str, error: Exception) -> None:
        if start not in self._said:
            self._said.add(start)
            message = f"{start} do that work, perhaps more slowly. The cause: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def _signature(node: Node) -> Hashable:
    attributes = sorted(item for item in node.attributes.items() if item[0] != "body")
    return node.primitive, *(value.type for value in node.inputs), *attributes, settings.numerics
