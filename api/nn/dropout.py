"""Dropout layers, which are at work only in training mode."""

from __future__ import annotations

from oarlock.eager.nn_ops.arguments import Ints
from oarlock.nn import functional as F
from oarlock.nn.function_layer import RandomFunctionLayer

__all__ = ["AlphaDropout", "Dropout", "Dropout2D", "Dropout3D", "FeatureAlphaDropout"]


class Dropout(RandomFunctionLayer):
    """Applies `functional.dropout`."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Ints | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__(F.dropout, p=p, axis=axis, mode=mode, inplace=inplace)


class Dropout2D(RandomFunctionLayer):
    """Applies `functional.dropout2d`."""

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(F.dropout2d, p=p, data_format=data_format)


class Dropout3D(RandomFunctionLayer):
    """Applies `functional.dropout3d`."""

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(F.dropout3d, p=p, data_format=data_format)


class AlphaDropout(RandomFunctionLayer):
    """Applies `functional.alpha_dropout`."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__(F.alpha_dropout, p=p)


class FeatureAlphaDropout(RandomFunctionLayer):
    """Applies `functional.feature_alpha_dropout`."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__(F.feature_alpha_dropout, p=p)
