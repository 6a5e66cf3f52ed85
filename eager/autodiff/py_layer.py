"""`PyLayer`: an operation whose forward and backward passes the user writes."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from oarlock.eager.autodiff import keeping, rule_table
from oarlock.eager.core import basic, tape, views
from oarlock.eager.core.marks import runs_user_code
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.recorder import call_user_code
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir.graph import TensorType
from oarlock.ir.specialise import substitute

__tracer_trusts__ = True


class PyLayerContext:
    """Carries tensors and any attributes from `forward` to `backward`."""

    _saved: tuple[Any, ...] = ()
    _constants: tuple[Tensor, ...] = ()
    _materialize = True

    @runs_user_code
    def save_for_backward(self, *tensors: Tensor) -> None:
        """Keep these tensors, as they are now, for `saved_tensor`."""
        self._saved = tuple([keeping.pack_saved(x) for x in tensors])

    @runs_user_code
    def saved_tensor(self) -> tuple[Any, ...]:
        """Return what `save_for_backward` kept."""
        return tuple([keeping.unpack_saved(x) for x in self._saved])

    @runs_user_code
    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Say that these results have no gradient."""
        self._constants = args

    @runs_user_code
    def mark_not_inplace(self, *args: Tensor) -> None:
        """Do nothing: an input that `forward` returns is always copied."""

    @runs_user_code
    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether `backward` gets zeros, or None, for a result that was not used."""
        self._materialize = value


class PyLayer:
    """Subclass it with static methods ``forward(ctx, ...)`` and ``backward(ctx, *grads)``.

    `backward` gets a gradient for each tensor result, and gives one for each tensor argument.
    """

    forward: Any
    backward: Any

    @classmethod
    @runs_user_code
    def apply(cls, *args: object, **kwargs: object) -> Any:
        """Run `forward`, and put `backward` on the tape."""
        context = PyLayerContext()
        inputs = [x for x in [*args, *kwargs.values()] if _holds_tensors(x)]
        edges = _edges_of(inputs)
        with ModeContext("grad_enabled", False):
            result = cls.forward(context, *args, **kwargs)
        return _track(cls, context, edges, result, context._constants, context._materialize)


def _holds_tensors(item: object) -> bool:
    return bool(_tensors(item))


def _tensors(item: object) -> list[Tensor]:
    items = item if isinstance(item, (list, tuple)) else [item]
    return [x for x in items if isinstance(x, Tensor)]


def _edges_of(inputs: list[object]) -> list[tape.Edge | None]:
    return [x._history() if mode.grad_enabled else None for item in inputs for x in _tensors(item)]


def _track(
    layer: type[PyLayer],
    context: PyLayerContext,
    edges: list[tape.Edge | None],
    result: Any,
    constants: tuple[Tensor, ...],
    materialize: bool,
) -> Any:
    if not any(edges):
        return result
    given = _tensors(result)
    with ModeContext("grad_enabled", False):
        outputs = [basic.copy(x) for x in given]
    kinds = [(x._type, x._device) for x in outputs]
    tape.attach(_PyLayerNode(edges, layer, context, kinds, materialize), outputs)
    for old, new in zip(given, outputs):
        if any(old is constant for constant in constants):
            new._edge, new._stop_gradient = None, True
    if isinstance(result, Tensor):
        return outputs[0]
    remaining = iter(outputs)
    return type(result)([next(remaining) if isinstance(x, Tensor) else x for x in result])


@runs_user_code
def _call_backward(
    layer: type[PyLayer], context: PyLayerContext, grads: Sequence[Tensor | None]
) -> Any:
    return layer.backward(context, *grads)


class _PyLayerNode(tape.TapeNode):
    runs_user_code = True

    def __init__(
        self,
        edges: Sequence[tape.Edge | None],
        layer: type[PyLayer],
        context: PyLayerContext | None,
        results: list[tuple[TensorType, Device]],
        materialize: bool,
    ) -> None:
        super().__init__(edges)
        self._layer, self._context = layer, context
        self._results, self._materialize = results, materialize

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, tape.Edge], needed: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        if self._context is None:
            raise tape.released_error()
        given: list[Tensor | None] = [None] * len(self._results)
        for index, (type, device) in enumerate(self._results):
            if index in grads:
                given[index] = views.snapshot(grads[index])
            elif self._materialize:
                given[index] = basic.full(type.shape, 0, type.dtype, device)
        result = call_user_code(_call_backward, self._layer, self._context, given)
        items = result if isinstance(result, (list, tuple)) else [result]
        parts = [x for item in items for x in (item if isinstance(item, (list, tuple)) else [item])]
        if len(parts) != len(self.edges):
            raise ValueError(
                f"{self._layer.__name__}.backward gave {len(parts)} gradients, but forward took "
                f"{len(self.edges)} tensors. Give one for each, or None for one that wants none."
            )
        if mode.is_transposed and any(x._history() for x in grads.values()):
            if any(x is not None and want and not x._history() for x, want in zip(parts, needed)):
                raise RuntimeError(
                    f"jvp needs {self._layer.__name__}.backward to compute its results from its "
                    "gradients with tensor functions. Do so, give None for zeros, or use jacrev."
                )
        return [
            rule_table.fit_gradient(x, edge.type) if edge and x is not None else None
            for x, edge in zip(parts, self.edges)
        ]

    def release(self, results: Container[int]) -> None:
        self._context = None

    @property
    def is_released(self) -> bool:
        return self._context is None

    def translate(self, translation: tape.Translation) -> tape.TapeNode:
        return _PyLayerNode(
            [translation.edge(edge) for edge in self.edges],
            translation.python(self._layer),
            translation.python(self._context),
            [(substitute(type, translation.sizes), device) for type, device in self._results],
            self._materialize,
        )
