"""Linear maps, embeddings, and layers that only reshape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.eager.core import recorder
from oarlock.eager.core.modes import mode, no_grad
from oarlock.eager.core.places import PlaceLike
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import initializers
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.nn_ops import dense
from oarlock.ir.dtypes import DTypeLike
from oarlock.nn.function_layer import FunctionLayer

__all__ = [
    "Bilinear",
    "CosineSimilarity",
    "Embedding",
    "Flatten",
    "Identity",
    "Linear",
    "PairwiseDistance",
    "Unflatten",
]


class Linear(Layer):
    """``input @ weight + bias``, with a weight of shape ``[in_features, out_features]``."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return dense.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs, outputs = self.weight.shape
        return f"in_features={inputs}, out_features={outputs}, dtype={self.weight.dtype.name}"


class Bilinear(Layer):
    """A map that is linear in each of two inputs."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return dense.bilinear(x1, x2, self.weight, self.bias)


class Embedding(Layer):
    """A table with a learnt vector for each id. See `functional.embedding`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: PlaceLike = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if num_embeddings <= 0 or embedding_dim <= 0:
            raise ValueError("An embedding needs at least one row and one column.")
        dense.padding_row(padding_idx, num_embeddings)
        self._num_embeddings, self._embedding_dim = num_embeddings, embedding_dim
        self._padding_idx = padding_idx
        self._options = max_norm, norm_type, sparse, scale_grad_by_freq
        given = None if _weight is None else initializers.Assign(_weight)
        shape = [num_embeddings, embedding_dim]
        self.weight = self.create_parameter(shape, weight_attr, dtype, False, given, device)
        self.weight.stop_gradient |= _freeze
        has_values = recorder.in_dynamic_mode() and not mode.lazy_parameters
        if padding_idx is not None and _weight is None and has_values:
            with no_grad():
                self.weight[padding_idx] = 0

    def forward(self, x: Tensor) -> Tensor:
        return dense.embedding(x, self.weight, self._padding_idx, *self._options)

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        return f"{self._num_embeddings}, {self._embedding_dim}{padding}"


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis`."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_axis, self.stop_axis)


class Unflatten(Layer):
    """Splits one axis into several, of the sizes in `shape`."""

    def __init__(self, axis: int, shape: Sequence[int], name: str | None = None) -> None:
        super().__init__()
        self.axis, self.shape = axis, shape

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.axis, self.shape)


class CosineSimilarity(FunctionLayer):
    """The cosine of the angle between two inputs' vectors along `axis`."""

    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__(dense.cosine_similarity, axis=axis, eps=eps)


class PairwiseDistance(FunctionLayer):
    """The `p`-norm of the difference of two inputs, along the last axis."""

    def __init__(
        self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
    ) -> None:
        super().__init__(dense.pairwise_distance, p=p, epsilon=epsilon, keepdim=keepdim)
