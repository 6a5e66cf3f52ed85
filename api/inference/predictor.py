"""The predictor: a frozen model, and named places for its inputs and outputs."""

from __future__ import annotations

import copy
import io
import os
import threading
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

import oarlock
from oarlock._translation.loading import Axes, load_export, read_export
from oarlock.eager.core import dispatch, places
from oarlock.eager.core.modes import forbid_tracing
from oarlock.executor.devices import Array
from oarlock.inference.config import Config, PrecisionType, Settings
from oarlock.inference.frozen import FrozenModel
from oarlock.inference.handles import Tensor
from oarlock.ir import dtypes
from oarlock.ir.files import models
from oarlock.ir.files.paddle import exports
from oarlock.ir.sizes import differ

_DTYPES = {PrecisionType.Half: dtypes.float16, PrecisionType.Bfloat16: dtypes.bfloat16}


class _Loaded:
    """The model of a predictor and of its clones."""

    def __init__(self, settings: Settings) -> None:
        if not settings.model and not settings.buffers:
            raise ValueError("The Config names no model. Give it the files, or call set_model().")
        self._settings, self._lock = settings, threading.Lock()
        self._file = "" if settings.buffers else os.path.abspath(models.find_model(settings.model))
        self._params = settings.params and os.path.abspath(settings.params)
        self._is_paddles = not self._file or exports.is_program(self._file)
        self._free: set[tuple[int, int]] = set()
        self.model = self._load(self._free)

    def _load(self, free: Axes) -> FrozenModel:
        settings = self._settings
        device = places.as_device(settings.device)
        if settings.buffers:
            program, weights = map(io.BytesIO, settings.buffers)
            saved = read_export(program, weights, "the model in memory", free)
        elif self._is_paddles:
            saved = load_export(self._file, self._params, free)
        else:
            saved = models.read_model(self._file)
        return FrozenModel(saved, device, _DTYPES.get(settings.precision), settings.threads)

    def fitting(self, arrays: Sequence[Array]) -> FrozenModel:
        """Return the model for these inputs. Paddle takes other sizes than its export declares."""
        other = {
            (position, axis)
            for position, (value, array) in enumerate(zip(self.model.inputs, arrays))
            for axis, sizes in enumerate(zip(value.type.shape, array.shape))
            if differ(*sizes) and len(value.type.shape) == array.ndim
        }
        if other and self._is_paddles:
            with self._lock:
                if not other <= self._free:
                    self.model = self._load(self._free | other)
                    self._free |= other
        return self.model


class Predictor:
    """Runs one model. Give each thread a `clone`."""

    def __init__(self, config: Config) -> None:
        forbid_tracing("Creating a predictor")
        self._loaded = _Loaded(Settings.of(config))
        self._make_handles()

    def _make_handles(self) -> None:
        model = self._loaded.model
        self._inputs = [Tensor(str(value.name), value.type) for value in model.inputs]
        self._outputs = [Tensor(name, type) for name, type in model.outputs]

    def get_input_names(self) -> list[str]:
        """Return the names of the inputs, in order."""
        return [handle._name for handle in self._inputs]

    def get_output_names(self) -> list[str]:
        """Return the names of the outputs, in order."""
        return [handle._name for handle in self._outputs]

    def get_input_handle(self, name: str) -> Tensor:
        """Return the place to put an input."""
        return _named(self._inputs, name, "input")

    def get_output_handle(self, name: str) -> Tensor:
        """Return the place where each run leaves an output."""
        return _named(self._outputs, name, "output")

    def run(self, inputs: Sequence[ArrayLike] | None = None) -> Any:
        """Run on the content of the input handles. Given tensors instead, return the outputs."""
        forbid_tracing("Predictor.run()")
        if inputs is not None:
            if len(inputs) != len(self._inputs):
                raise ValueError(f"The model takes {self.get_input_names()}; got {len(inputs)}.")
            for handle, x in zip(self._inputs, inputs):
                handle.share_external_data(x)
        if missing := [handle._name for handle in self._inputs if handle._content is None]:
            raise ValueError(f"The inputs {missing} have no content. Call copy_from_cpu() on each.")
        # Their memory can serve this run, and a failure leaves nothing old.
        for handle in self._outputs:
            handle._content = None
        arrays = [handle._content for handle in self._inputs]
        model = self._loaded.fitting(arrays)
        results = model.run(arrays)
        for handle, array in zip(self._outputs, results):
            handle._content = array
        if inputs is None:
            return True
        return [dispatch.from_array(x, model.device, shared=True) for x in results]

    def clone(self, stream: object = None) -> Predictor:
        """Return a predictor with handles of its own, which shares the code and the weights."""
        if stream is not None:
            raise NotImplementedError("A predictor cannot be given a stream. Leave it out.")
        other = copy.copy(self)
        other._make_handles()
        return other

    def try_shrink_memory(self) -> int:
        """A hint. All models share their working memory, which follows the largest run."""
        return 0

    def clear_intermediate_tensor(self) -> None:
        """A hint. A run keeps nothing but its outputs."""


def _named(handles: Sequence[Tensor], name: str, kind: str) -> Tensor:
    for handle in handles:
        if handle._name == name:
            return handle
    raise ValueError(f"The model has no {kind} {name!r}. It has {[x._name for x in handles]}.")


def create_predictor(config: Config) -> Predictor:
    """Load the model that `config` names. A file that cannot be run raises `FileFormatError`."""
    return Predictor(config)


class PredictorPool:
    """A predictor and its clones, one for each of `size` threads."""

    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise ValueError(f"A pool needs at least one predictor, not {size}.")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        """Return the predictor of this number."""
        return self._predictors[index]


def get_version() -> str:
    """Return the version, as lines of a name and a value."""
    return f"version: {oarlock.__version__}\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Return zeros, as a Paddle that was built without TensorRT does."""
    return 0, 0, 0


def get_trt_runtime_version() -> tuple[int, int, int]:
    """Return zeros, as a Paddle that was built without TensorRT does."""
    return 0, 0, 0
