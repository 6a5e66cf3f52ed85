"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.eager.core import basic, recorder
from oarlock.eager.core.modes import get_default_dtype, no_grad
from oarlock.eager.core.places import PlaceLike
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import initializers
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttr, ParamAttrLike
from oarlock.eager.nn_ops import arguments, dense, normalization
from oarlock.eager.nn_ops.arguments import Ints
from oarlock.ir.dtypes import DTypeLike
from oarlock.nn import functional
from oarlock.nn.function_layer import FunctionLayer

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "SpectralNorm",
]


def _scale_and_shift(
    layer: Layer,
    size: int,
    weight_attr: ParamAttrLike,
    bias_attr: ParamAttrLike,
    dtype: DTypeLike | None = None,
    device: PlaceLike = None,
) -> tuple[Any, Any]:
    ones = initializers.Constant(1.0)
    weight = layer.create_parameter([size], weight_attr, dtype, False, ones, device)
    return weight, layer.create_parameter([size], bias_attr, dtype, True, None, device)


class BatchNormBase(Layer):
    """What the batch norms of 1, 2 and 3 axes share: their weights and running statistics."""

    _ranks: tuple[int, ...] = (2, 3, 4, 5)
    _layout = "NCHW"

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str | None = None,
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._data_format, self._use_global_stats = data_format or self._layout, use_global_stats
        arguments.is_channels_last(self._data_format)
        dtype = "float64" if get_default_dtype() == "float64" else "float32"
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self.weight, self.bias = _scale_and_shift(self, num_features, weight_attr, bias_attr, dtype)
        # As in Paddle, the statistics are parameters that are not trained.
        for role, start in (("mean", 0.0), ("variance", 1.0)):
            attr = ParamAttr(
                name and f"{name}_{role}", initializers.Constant(start), trainable=False
            )
            self.add_parameter(f"_{role}", self.create_parameter([num_features], attr, dtype))

    def forward(self, input: Tensor) -> Tensor:
        arguments.require_rank(input, *self._ranks)
        tensors = self._mean, self._variance, self.weight, self.bias
        settings = self._momentum, self._epsilon, self._data_format, self._use_global_stats
        return normalization.batch_norm(input, *tensors, self.training, *settings)

    def extra_repr(self) -> str:
        layout = "" if self._data_format == "NCHW" else f", data_format={self._data_format}"
        settings = f"momentum={self._momentum}, epsilon={self._epsilon}"
        return f"num_features={self._num_features}, {settings}{layout}"


class BatchNorm1D(BatchNormBase):
    """Normalises each channel of vectors or sequences over the batch."""

    _ranks, _layout = (2, 3), "NCL"


class BatchNorm2D(BatchNormBase):
    """Normalises each channel of images over the batch."""

    _ranks = (4,)


class BatchNorm3D(BatchNormBase):
    """Normalises each channel of volumes over the batch."""

    _ranks, _layout = (5,), "NCDHW"


class BatchNorm(BatchNormBase):
    """The older form, for any rank, followed by the activation that `act` names."""

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        by_running = True if use_global_stats else False if trainable_statistics else None
        super().__init__(
            num_channels, momentum, epsilon, param_attr, bias_attr, data_layout, by_running
        )
        self._activation = None if act is None else getattr(functional, act)
        self.training = not is_test
        if recorder.in_dynamic_mode():
            self._mean.name = moving_mean_name or self._mean.name
            self._variance.name = moving_variance_name or self._variance.name
            self.to(dtype="float64" if str(dtype).endswith("float64") else None)

    def forward(self, input: Tensor) -> Tensor:
        result = super().forward(input)
        return result if self._activation is None else self._activation(result)


class LayerNorm(Layer):
    """Normalises over the last axes. As in Paddle, the weight and the bias are flat."""

    def __init__(
        self,
        normalized_shape: Ints,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: PlaceLike = None,
        dtype: DTypeLike | None = None,
        eps: float | None = None,
    ) -> None:
        super().__init__()
        self._normalized_shape = arguments.list_or_repeat(normalized_shape, 1)
        self._epsilon = epsilon if eps is None else eps
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        attrs = elementwise_affine and weight_attr, elementwise_affine and bias and bias_attr
        size = math.prod(self._normalized_shape)
        self.weight, self.bias = _scale_and_shift(self, size, *attrs, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return normalization.layer_norm(
            input, self._normalized_shape, self.weight, self.bias, self._epsilon
        )

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class GroupNorm(Layer):
    """Normalises each of `num_groups` runs of channels of each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
        *,
        affine: bool = True,
        device: PlaceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self._num_groups, self._num_channels = num_groups, num_channels
        self._epsilon, self._data_format = epsilon, data_format
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        attrs = affine and weight_attr, affine and bias_attr
        self.weight, self.bias = _scale_and_shift(self, num_channels, *attrs, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return normalization.group_norm(
            input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format
        )

    def extra_repr(self) -> str:
        sizes = f"num_groups={self._num_groups}, num_channels={self._num_channels}"
        return f"{sizes}, epsilon={self._epsilon}"


class InstanceNormBase(Layer):
    """What the instance norms of 1, 2 and 3 axes share."""

    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features, self._epsilon, self._data_format = num_features, epsilon, data_format
        self.scale, self.bias = _scale_and_shift(self, num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        arguments.require_rank(input, *self._ranks)
        return normalization.instance_norm(
            input,
            weight=self.scale,
            bias=self.bias,
            eps=self._epsilon,
            data_format=self._data_format,
        )

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


class InstanceNorm1D(InstanceNormBase):
    """Normalises each channel of each sequence."""

    _ranks = (2, 3)


class InstanceNorm2D(InstanceNormBase):
    """Normalises each channel of each image."""

    _ranks = (4,)


class InstanceNorm3D(InstanceNormBase):
    """Normalises each channel of each volume."""

    _ranks = (5,)


class LocalResponseNorm(FunctionLayer):
    """Damps each channel by the squares of its neighbours."""

    def __init__(
        self,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            normalization.local_response_norm,
            size=size,
            alpha=alpha,
            beta=beta,
            k=k,
            data_format=data_format,
        )


def singular_vector_guesses(
    layer: Layer, shape: Sequence[int], dim: int, dtype: DTypeLike
) -> list[Tensor]:
    """Return random unit vectors, as untrained parameters of `layer`, for `by_spectral_norm`."""
    attr = ParamAttr(
        initializer=lambda x: basic.store(x, dense.normalize(x.normal_(), axis=0)),
        trainable=False,
    )
    sizes = shape[dim], math.prod(shape) // shape[dim]
    return [layer.create_parameter([size], attr, dtype) for size in sizes]


def by_spectral_norm(
    weight: Tensor, u: Tensor, v: Tensor, dim: int, iterations: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `weight` over its largest singular value, and better guesses of its vectors."""
    matrix = weight.moveaxis(dim, 0).reshape([weight.shape[dim], -1])
    with no_grad():
        for _ in range(iterations):
            v = dense.normalize(u @ matrix, axis=0, epsilon=eps)
            u = dense.normalize(matrix @ v, axis=0, epsilon=eps)
    return weight / (u @ matrix @ v), u, v


class SpectralNorm(Layer):
    """Divides a weight by an estimate of its largest singular value."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        self._settings = dim, power_iters, eps
        self.weight_u, self.weight_v = singular_vector_guesses(self, weight_shape, dim, dtype)

    def forward(self, x: Tensor) -> Tensor:
        return by_spectral_norm(x, self.weight_u, self.weight_v, *self._settings)[0]
