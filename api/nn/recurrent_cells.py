"""Cells: one step of a recurrent network. Weights have Paddle's layouts and order of gates."""

from __future__ import annotations

from typing import Any

from oarlock.eager.core.modes import get_default_dtype
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import initializers
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.eager.nn_ops.recurrence import cell_step
from oarlock.ir.dtypes import DTypeLike

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


class RNNCellBase(Layer):
    """The base of cells, whose ``forward(inputs, states)`` returns outputs and new states."""

    @property
    def state_shape(self) -> Any:
        """The shape of one sample's state, or a tuple of such shapes."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_shape.")

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: DTypeLike | None = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """Return states filled with `init_value`, for as many samples as `batch_ref` has."""
        while isinstance(batch_ref, (list, tuple)):
            batch_ref = batch_ref[0]
        shape = self.state_shape if shape is None else shape
        if isinstance(shape[0], (list, tuple)):
            rest = dtype, init_value, batch_dim_idx
            return tuple([self.get_initial_states(batch_ref, part, *rest) for part in shape])
        if dtype is None and batch_ref.dtype.kind != "float":
            dtype = get_default_dtype()
        sizes = [batch_ref.shape[batch_dim_idx], *(shape[1:] if shape[0] == -1 else shape)]
        return batch_ref.new_full(sizes, init_value, dtype=dtype)


class _GatedCell(RNNCellBase):
    _kind: Any

    def __init__(
        self,
        gates: int,
        input_size: int,
        hidden_size: int,
        attrs: tuple[ParamAttrLike, ...],
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(f"hidden_size must be positive, but is {hidden_size}.")
        self.input_size, self.hidden_size, self.proj_size = input_size, hidden_size, proj_size
        uniform = initializers.Uniform(-(hidden_size**-0.5), hidden_size**-0.5)
        rows = gates * hidden_size
        shapes = {"weight_ih": [rows, input_size], "weight_hh": [rows, proj_size or hidden_size]}
        shapes.update(bias_ih=[rows], bias_hh=[rows])
        if proj_size:
            shapes["weight_ho"] = [hidden_size, proj_size]
        for (name, shape), attr in zip(shapes.items(), (*attrs, attrs[1])):
            is_bias = name.startswith("bias")
            if attr is False and not is_bias:
                raise NotImplementedError(f"A cell cannot do without its {name}.")
            self.add_parameter(name, self.create_parameter(shape, attr, None, is_bias, uniform))

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    def _weights(self) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:
        last = self.weight_ho if self.proj_size else None
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh, last

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        states = self.get_initial_states(inputs) if states is None else states
        return cell_step(self._kind, inputs, states, *self._weights())

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(_GatedCell):
    """Elman's cell: the "tanh" or "relu" of a linear map of the input and the state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        require_choice("activation", activation, ("tanh", "relu"))
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(1, input_size, hidden_size, attrs)
        self.activation = activation

    @property
    def _kind(self) -> str:
        return self.activation


class LSTMCell(_GatedCell):
    """A long short-term memory cell, whose state is (hidden, memory)."""

    _kind = "lstm"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        if proj_size and not 0 < proj_size < hidden_size:
            raise ValueError(f"proj_size must lie in [0, {hidden_size}), but is {proj_size}.")
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(4, input_size, hidden_size, attrs, proj_size)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


class GRUCell(_GatedCell):
    """A gated recurrent unit, which applies its reset gate after the state's linear map."""

    _kind = "gru"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(3, input_size, hidden_size, attrs)
