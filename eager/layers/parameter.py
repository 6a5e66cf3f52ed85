"""Parameters: tensors that layers own and optimizers update."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from oarlock.eager.core import basic, operands, places, recorder
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.modes import defaults, forbid_tracing, mode, no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import initializers, parameter_state, unique_name
from oarlock.eager.layers.lazy_parameters import EmptyStorage
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.graph import TensorType
from oarlock.ir.sizes import Dim

__tracer_trusts__ = True


class Parameter(Tensor):
    """A tensor that a `Layer` registers when it is assigned to an attribute."""

    persistable = True
    regularizer: Any = None
    need_clip = True
    is_distributed = False
    block = None  # Projects pass Paddle's on to initializers, which need none.

    def __init__(self, data: object = None, requires_grad: bool = True) -> None:
        super().__init__(() if data is None else data)
        self._stop_gradient = not requires_grad
        self.name = unique_name.generate("_eager_param_base")
        self.optimize_attr = {"learning_rate": 1.0}

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def initialize(self) -> None:
        """Give a parameter that was made under `LazyGuard` the values of its initializer."""
        if not isinstance(self._storage, EmptyStorage):
            raise AssertionError(f"{self.name} has its values already. Use set_value().")
        forbid_tracing("Parameter.initialize()")
        self._storage = self._storage.initial()._storage

    def set_value(self, value: object) -> None:
        if not isinstance(self._storage, EmptyStorage):
            return super().set_value(value)
        forbid_tracing("Giving a parameter its first values")
        filled = basic.full(self.sizes, 0, self.dtype, self._device)
        filled.set_value(value)
        self._storage = filled._storage

    def __repr__(self) -> str:
        if isinstance(self._storage, EmptyStorage):
            return f"Parameter(shape={self.shape}, dtype={self.dtype.name}), not yet initialized"
        return f"Parameter containing:\n{super().__repr__()}"

    def __deepcopy__(self, memo: dict[int, object]) -> Parameter:
        # Through `create_state`, so that a layer can be copied in static mode too.
        name = unique_name.generate(f"{self.name}_deepcopy")
        if isinstance(self._storage, EmptyStorage):
            new = type(self)._new(EmptyStorage(self._storage.initial, self._device), self._type)
            new.trainable = self.trainable
        else:
            initial = parameter_state.initial_value(self).clone
            new = _as_parameter(initial, name, self.trainable, type(self))
        memo[id(self)] = new
        vars(new).update(copy.deepcopy(vars(self), memo))
        new.name = name
        return new

    def __reduce_ex__(self, protocol: Any) -> tuple[object, ...]:
        if not isinstance(self._storage, EmptyStorage):
            return super().__reduce_ex__(protocol)
        # An initializer may be any function, so its values travel in its place.
        drawn = type(self)._new(self._storage.initial()._storage, self._type)
        drawn.trainable = self.trainable
        vars(drawn).update(vars(self))
        return drawn.__reduce_ex__(protocol)


@dataclass
class ParamAttr:
    """How to make a parameter. `learning_rate` multiplies the optimizer's."""

    name: str | None = None
    initializer: Callable[..., Any] | None = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    @staticmethod
    def _to_attr(attr: ParamAttrLike) -> Any:
        """Return `as_attr` of one or several, but False for False. Projects' layers call this."""
        if isinstance(attr, (list, tuple)):
            return [ParamAttr._to_attr(each) for each in attr]
        return attr is not False and as_attr(attr)


# A name, an initializer or a regulariser stands for a `ParamAttr`; False means "no parameter".
ParamAttrLike = Any


def as_attr(attr: ParamAttrLike) -> ParamAttr:
    """Return the `ParamAttr` that a layer's ``weight_attr`` or ``bias_attr`` stands for."""
    if isinstance(attr, ParamAttr):
        return attr
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, str):
        return ParamAttr(attr)
    if isinstance(attr, initializers.Initializer):
        return ParamAttr(initializer=attr)
    if hasattr(attr, "penalty_gradient"):
        return ParamAttr(regularizer=attr)
    raise TypeError(f"Expected a ParamAttr, a name, an initializer or False, but got {attr!r}.")


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike | None,
    name: str | None = None,
    attr: ParamAttrLike = None,
    is_bias: bool = False,
    default_initializer: Callable[..., Any] | None = None,
) -> Parameter:
    """Return a new parameter: by default zeros for a bias, and Xavier-uniform draws otherwise."""
    if attr is None and name is not None:
        attr = ParamAttr(name)
    owner = unique_name.generate("create_parameter")
    return new_parameter(owner, shape, dtype, as_attr(attr), is_bias, default_initializer)


def new_parameter(
    owner: str,
    shape: Sequence[int],
    dtype: DTypeLike | None,
    attr: ParamAttr,
    is_bias: bool,
    default_initializer: Callable[..., Any] | None,
    place: places.PlaceLike = None,
) -> Parameter:
    """Return a new parameter, named after `owner` unless `attr` names it."""
    sizes, device = operands.as_shape(shape), places.as_device(place)
    if any(isinstance(size, Dim) or size < 0 for size in sizes):
        raise ArgumentError(f"A parameter needs known sizes that are not negative, not {shape}.")
    element = defaults.dtype if dtype is None else dtypes.as_dtype(dtype)
    initializer = attr.initializer or initializers.choose(default_initializer, is_bias, element)
    if isinstance(initializer, initializers.Assign):
        sizes = initializer._value.shape

    def initial() -> Tensor:
        values = basic.full(sizes, 0, element, device)
        with no_grad():
            initializer(values)
        return values

    name = attr.name or unique_name.generate(f"{owner}.{'b' if is_bias else 'w'}")
    if mode.lazy_parameters and mode.recorder is None:
        parameter = Parameter._new(EmptyStorage(initial, device), TensorType(sizes, element))
        parameter._stop_gradient, parameter.name = not attr.trainable, name
    else:
        parameter = _as_parameter(initial, name, attr.trainable)
    parameter.optimize_attr = {"learning_rate": attr.learning_rate}
    parameter.regularizer, parameter.need_clip = attr.regularizer, attr.need_clip
    return parameter


def _as_parameter(
    initial: Callable[[], Tensor], name: str, trainable: bool, kind: type[Parameter] = Parameter
) -> Parameter:
    made: list[Tensor] = []

    def make() -> Tensor:
        made.append(initial())
        return made[0]

    state = recorder.create_state(make, name)
    parameter = kind._new(state._storage, state._type)
    parameter._stop_gradient, parameter.name = not trainable, name
    if not recorder.in_dynamic_mode():
        vars(parameter)["_initial"] = lambda: made[0]
    return parameter
