"""Functions of random variables, with their inverses and the volumes that they change."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock.distribution import constraint, variable
from oarlock.distribution.core import Distribution
from oarlock.distribution.helpers import Shape, softplus, sum_last
from oarlock.eager.publishing import publish

__all__ = [
    "AbsTransform", "AffineTransform", "ChainTransform", "ExpTransform", "IndependentTransform",
    "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform", "Transform", "Type",
]  # fmt: skip


class Type(enum.Enum):
    """Whether a transform is one-to-one, onto, both or neither."""

    BIJECTION, INJECTION, SURJECTION, OTHER = "bijection", "injection", "surjection", "other"

    @classmethod
    def is_injective(cls, _type: Type) -> bool:
        """Return whether transforms of this type are one-to-one."""
        return _type in (cls.BIJECTION, cls.INJECTION)


def _require(item: object, kind: type | tuple[type, ...], what: str) -> None:
    if not isinstance(item, kind):
        raise TypeError(f"{what} is needed here, not {type(item)}.")


def _require_transforms(transforms: Sequence[Transform]) -> None:
    _require(transforms, (list, tuple), "A list of transforms")
    for each in transforms:
        _require(each, Transform, "A Transform")


def _require_event(x: Tensor, of: variable.Variable) -> None:
    _require(x, Tensor, "A tensor")
    if x.ndim < of.event_rank:
        raise ValueError(f"An event has {of.event_rank} axes, but the tensor has only {x.ndim}.")


class Transform:
    """A function of a random variable. Call it on a tensor, a distribution or another transform.

    A subclass defines `_forward`, `_inverse`, and `_forward_log_det_jacobian` or its inverse.
    """

    _type = Type.INJECTION
    _domain: variable.Variable = variable.real
    _codomain: variable.Variable = variable.real

    @classmethod
    def _is_injective(cls) -> bool:
        return Type.is_injective(cls._type)

    def __call__(self, input: Any) -> Any:
        if isinstance(input, Distribution):
            return paddle.distribution.TransformedDistribution(input, [self])
        return (
            ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Return the function of `x`."""
        _require_event(x, self._domain)
        return self._forward(x)

    def inverse(self, y: Tensor) -> Any:
        """Return the `x` that gives `y`."""
        _require_event(y, self._codomain)
        return self._inverse(y)

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """Return the logarithm of how much the function stretches volume at each event of `x`."""
        _require_event(x, self._domain)
        if not self._is_injective():
            raise NotImplementedError(f"{type(self).__name__} is not one-to-one.")
        if hasattr(self, "_forward_log_det_jacobian"):
            return self._forward_log_det_jacobian(x)
        return -self._defined("_inverse_log_det_jacobian")(self.forward(x))

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        """Return `forward_log_det_jacobian` of the inverse, at `y`."""
        _require_event(y, self._codomain)
        if hasattr(self, "_inverse_log_det_jacobian"):
            return self._inverse_log_det_jacobian(y)
        return -self._defined("_forward_log_det_jacobian")(self._inverse(y))

    def forward_shape(self, shape: Shape) -> Shape:
        """Return the shape that `forward` gives for this one."""
        _require(shape, (list, tuple), "A list of sizes")
        return self._forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        """Return the shape that `inverse` gives for this one."""
        _require(shape, (list, tuple), "A list of sizes")
        return self._inverse_shape(shape)

    def _defined(self, name: str) -> Callable[[Tensor], Tensor]:
        if not hasattr(self, name):
            raise NotImplementedError(f"{type(self).__name__} defines no log_det_jacobian.")
        return getattr(self, name)

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _forward.")

    def _inverse(self, y: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse.")

    def _forward_shape(self, shape: Shape) -> Shape:
        return shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        return shape

    def _log_det_over(self, x: Tensor, rank: int) -> Tensor:
        """Return `forward_log_det_jacobian` for events of `rank` axes."""
        each, extra = self.forward_log_det_jacobian(x), rank - self._domain.event_rank
        if extra:  # A constant, such as an affine transform's, counts once for each element.
            batch = x.shape[: x.ndim - self._domain.event_rank]
            each = sum_last(each.expand(paddle.broadcast_shape(each.shape, batch)), extra)
        return each


class AbsTransform(Transform):
    """``abs(x)``. Its inverse gives both signs."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return paddle.zeros([], y.dtype, device=y.place), paddle.zeros([], y.dtype, device=y.place)


class AffineTransform(Transform):
    """``loc + scale * x``."""

    _type = Type.BIJECTION

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        for each in (loc, scale):
            _require(each, Tensor, "A tensor")
        self.loc, self.scale = loc, scale

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.scale.abs().log()

    def _forward_shape(self, shape: Shape) -> Shape:
        return tuple(paddle.broadcast_shapes(shape, self.loc.shape, self.scale.shape))

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """``exp(x)``."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """``x ** power``."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Tensor) -> None:
        _require(power, Tensor, "A tensor")
        self.power = power

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return (self.power * x ** (self.power - 1)).abs().log()

    def _forward_shape(self, shape: Shape) -> Shape:
        return tuple(paddle.broadcast_shape(shape, self.power.shape))

    _inverse_shape = _forward_shape


class SigmoidTransform(Transform):
    """``1 / (1 + exp(-x))``."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(0.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log() - (-y).log1p()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -softplus(-x) - softplus(x)


class TanhTransform(Transform):
    """``tanh(x)``."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(-1.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        # Unlike log(1 - tanh(x) ** 2), this stays finite.
        return 2 * (math.log(2) - x - softplus(-2 * x))


def _with_last(shape: Shape, change: int) -> Shape:
    if not shape:
        raise ValueError("This transform works along the last axis, and the shape has none.")
    return (*shape[:-1], shape[-1] + change) if change else shape


class SoftmaxTransform(Transform):
    """The softmax along the last axis. It is not one-to-one, so it has no Jacobian."""

    _type, _domain = Type.OTHER, variable.Independent(variable.real, 1)
    _codomain = variable.Variable(False, 1, constraint.simplex)

    def _forward(self, x: Tensor) -> Tensor:
        return paddle.softmax(x, -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_shape(self, shape: Shape) -> Shape:
        return _with_last(shape, 0)

    _inverse_shape = _forward_shape


class StickBreakingTransform(Transform):
    """From n numbers to n + 1 proportions: each says what share to take of what is left."""

    _type, _domain = Type.BIJECTION, variable.Independent(variable.real, 1)
    _codomain = variable.Variable(False, 1, constraint.simplex)

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        # With these, zeros give equal proportions.
        return paddle.ones_like(x).cumsum(-1).flip(-1).log()

    def _logs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logarithms of each share, and of what is left before and after each."""
        odds = x - self._offsets(x)
        left = paddle.concat([paddle.zeros_like(x[..., :1]), -softplus(odds).cumsum(-1)], -1)
        return -softplus(-odds), left

    def _forward(self, x: Tensor) -> Tensor:
        shares, left = self._logs(x)
        return (left + paddle.concat([shares, paddle.zeros_like(x[..., :1])], -1)).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        taken = y[..., :-1]
        return taken.log() - (1 - taken.cumsum(-1)).log() + self._offsets(taken)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        shares, left = self._logs(x)
        return (shares + left[..., 1:]).sum(-1)

    def _forward_shape(self, shape: Shape) -> Shape:
        return _with_last(shape, 1)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return _with_last(shape, -1)


class ReshapeTransform(Transform):
    """Gives each event another shape."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Shape, out_event_shape: Shape) -> None:
        for each in (in_event_shape, out_event_shape):
            _require(each, (list, tuple), "A list of sizes")
        if math.prod(in_event_shape) != math.prod(out_event_shape):
            raise ValueError(f"{in_event_shape} and {out_event_shape} differ in their elements.")
        self.in_event_shape, self.out_event_shape = tuple(in_event_shape), tuple(out_event_shape)
        self._domain = variable.Independent(variable.real, len(in_event_shape))
        self._codomain = variable.Independent(variable.real, len(out_event_shape))

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape(self._forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self._inverse_shape(y.shape))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return paddle.zeros(self._batch(x.shape, self.in_event_shape), x.dtype, device=x.place)

    @staticmethod
    def _batch(shape: Shape, event: Shape) -> tuple[int, ...]:
        cut = len(shape) - len(event)
        if cut < 0 or tuple(shape[cut:]) != event:
            raise ValueError(f"The shape {list(shape)} must end with {list(event)}.")
        return tuple(shape[:cut])

    def _forward_shape(self, shape: Shape) -> Shape:
        return self._batch(shape, self.in_event_shape) + self.out_event_shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        return self._batch(shape, self.out_event_shape) + self.in_event_shape


class ChainTransform(Transform):
    """Each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        _require_transforms(transforms)
        self.transforms = transforms
        # The fewest axes that an event must have, for each step to have its own.
        rank = growth = 0
        for each in transforms:
            rank = max(rank, each._domain.event_rank - growth)
            growth += each._codomain.event_rank - each._domain.event_rank
        if transforms:
            first, last = transforms[0]._domain, transforms[-1]._codomain
            self._domain = variable.Independent(first, rank - first.event_rank)
            self._codomain = variable.Independent(last, rank + growth - last.event_rank)

    def _is_injective(self) -> bool:  # type: ignore[override]
        return all(each._is_injective() for each in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        for each in self.transforms:
            x = each.forward(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for each in self.transforms[::-1]:
            y = each.inverse(y)
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = paddle.zeros([], x.dtype, device=x.place), self._domain.event_rank
        for each in self.transforms:
            total, x = total + each._log_det_over(x, rank), each.forward(x)
            rank += each._codomain.event_rank - each._domain.event_rank
        return total

    def _forward_shape(self, shape: Shape) -> Shape:
        for each in self.transforms:
            shape = each.forward_shape(shape)
        return shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        for each in self.transforms[::-1]:
            shape = each.inverse_shape(shape)
        return shape


class IndependentTransform(ChainTransform):
    """`base`, with `reinterpreted_batch_rank` more axes in an event."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        super().__init__([base])
        if reinterpreted_batch_rank <= 0:
            raise ValueError(
                f"The number of axes must be positive, not {reinterpreted_batch_rank}."
            )
        self._base = base
        self._domain = variable.Independent(base._domain, reinterpreted_batch_rank)
        self._codomain = variable.Independent(base._codomain, reinterpreted_batch_rank)


class StackTransform(Transform):
    """One of `transforms` for each position along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        _require_transforms(transforms)
        _require(axis, int, "An integer axis")
        if not transforms:
            raise TypeError("StackTransform needs at least one transform.")
        self.transforms, self.axis = transforms, axis
        self._domain = variable.Stack([each._domain for each in transforms], axis)
        self._codomain = variable.Stack([each._codomain for each in transforms], axis)

    def _is_injective(self) -> bool:  # type: ignore[override]
        return all(each._is_injective() for each in self.transforms)

    def _parts(self, x: Tensor) -> list[tuple[Transform, Tensor]]:
        parts = x.unbind(self.axis)
        if len(parts) != len(self.transforms):
            raise ValueError(f"Axis {self.axis} must have size {len(self.transforms)}.")
        return list(zip(self.transforms, parts))

    def _forward(self, x: Tensor) -> Tensor:
        return paddle.stack([each.forward(part) for each, part in self._parts(x)], self.axis)

    def _inverse(self, y: Tensor) -> Tensor:
        return paddle.stack([each.inverse(part) for each, part in self._parts(y)], self.axis)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        found = [
            each.forward_log_det_jacobian(part).expand(
                part.shape[: part.ndim - each._domain.event_rank]
            )
            for each, part in self._parts(x)
        ]
        return paddle.stack(found, self.axis)


publish(__name__)
