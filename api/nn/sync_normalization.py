"""Batch normalisation over the batches of all ranks."""

from __future__ import annotations

from oarlock.eager.autodiff.py_layer import PyLayer, PyLayerContext
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.nn_ops import normalization
from oarlock.nn.normalization import BatchNorm, BatchNormBase
from oarlock.static import collectives

__all__ = ["SyncBatchNorm"]


class _SumOverRanks(PyLayer):
    @staticmethod
    def forward(ctx: PyLayerContext, x: Tensor) -> Tensor:
        return collectives.exchange(x, "sum")

    @staticmethod
    def backward(ctx: PyLayerContext, gradient: Tensor) -> Tensor:
        # Every rank's loss depends on this rank's terms.
        return _SumOverRanks.apply(gradient)


class SyncBatchNorm(BatchNormBase):
    """Normalises each channel over the batches of all ranks, which may differ in size."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        attributes = weight_attr, bias_attr
        super().__init__(num_features, momentum, epsilon, *attributes, data_format, None, name)

    def forward(self, x: Tensor) -> Tensor:
        by_batch = self.training if self._use_global_stats is None else not self._use_global_stats
        if not by_batch or len(collectives.members()) == 1:
            return super().forward(x)
        totals = _SumOverRanks.apply(normalization.channel_totals(x, self._data_format))
        tensors = self._mean, self._variance, self.weight, self.bias
        settings = self._momentum, self._epsilon, self._data_format
        return normalization.batch_norm_by_totals(x, totals, *tensors, *settings)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Return `layer` with this class in place of each batch norm, and the same parameters."""
        for name, child in layer._sub_layers.items():
            if child is not None:
                layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        # As in Paddle, the older class stays: it has an activation of its own.
        if not isinstance(layer, BatchNormBase) or isinstance(layer, (BatchNorm, cls)):
            return layer
        converted = cls.__new__(cls)
        vars(converted).update(vars(layer))
        vars(converted).pop("forward", None)
        return converted
