"""Padding layers. Amounts are (before, after) pairs, from the last spatial axis backwards."""

from __future__ import annotations

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import Ints
from oarlock.nn import functional as F
from oarlock.nn.function_layer import FunctionLayer

__all__ = [
    "CircularPad1D",
    "CircularPad2D",
    "CircularPad3D",
    "ConstantPad1D",
    "ConstantPad2D",
    "ConstantPad3D",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "ReflectionPad1D",
    "ReflectionPad2D",
    "ReflectionPad3D",
    "ReplicationPad1D",
    "ReplicationPad2D",
    "ReplicationPad3D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
]


class _Pad(FunctionLayer):
    _rank: int

    def __init__(
        self,
        padding: Ints | Tensor,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        amounts = [padding] * (2 * self._rank) if isinstance(padding, int) else padding
        super().__init__(F.pad, pad=amounts, mode=mode, value=value, data_format=data_format)


class _ConstantPad(_Pad):
    def __init__(
        self,
        padding: Ints | Tensor,
        value: float,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(padding, "constant", value, data_format)


class _FixedPad(_Pad):
    _mode: str

    def __init__(
        self, padding: Ints | Tensor, data_format: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(padding, self._mode, 0.0, data_format)


class Pad1D(_Pad):
    """Pads sequences in any mode of `functional.pad`."""

    _rank = 1


class Pad2D(_Pad):
    """Pads images in any mode of `functional.pad`."""

    _rank = 2


class Pad3D(_Pad):
    """Pads volumes in any mode of `functional.pad`."""

    _rank = 3


class ConstantPad1D(_ConstantPad):
    """Pads sequences with `value`."""

    _rank = 1


class ConstantPad2D(_ConstantPad):
    """Pads images with `value`."""

    _rank = 2


class ConstantPad3D(_ConstantPad):
    """Pads volumes with `value`."""

    _rank = 3


class ZeroPad1D(_FixedPad):
    """Pads sequences with zeros."""

    _rank, _mode = 1, "constant"


class ZeroPad2D(_FixedPad):
    """Pads images with zeros."""

    _rank, _mode = 2, "constant"


class ZeroPad3D(_FixedPad):
    """Pads volumes with zeros."""

    _rank, _mode = 3, "constant"


class ReflectionPad1D(_FixedPad):
    """Pads sequences with their mirror image."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2D(_FixedPad):
    """Pads images with their mirror image."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3D(_FixedPad):
    """Pads volumes with their mirror image."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1D(_FixedPad):
    """Pads sequences with copies of their edges."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2D(_FixedPad):
    """Pads images with copies of their edges."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3D(_FixedPad):
    """Pads volumes with copies of their edges."""

    _rank, _mode = 3, "replicate"


class CircularPad1D(_FixedPad):
    """Pads sequences with their opposite ends."""

    _rank, _mode = 1, "circular"


class CircularPad2D(_FixedPad):
    """Pads images with their opposite ends."""

    _rank, _mode = 2, "circular"


class CircularPad3D(_FixedPad):
    """Pads volumes with their opposite ends."""

    _rank, _mode = 3, "circular"
