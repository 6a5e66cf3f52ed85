"""Ways for an optimizer to limit gradients. Each maps (parameter, gradient) pairs to new ones."""

from __future__ import annotations

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.norms import joint_norm

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

Pairs = list[tuple[Tensor, Tensor]]


def _is_clipped(parameter: Tensor, gradient: Tensor | None) -> bool:
    return gradient is not None and getattr(parameter, "need_clip", True)


def _scale_to_norm(gradients: list[Tensor], limit: float) -> Tensor:
    return limit / joint_norm(gradients).clip(min=limit)


class ClipGradByValue:
    """Clips each element to ``[min, max]``; `min` is ``-max`` by default."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)

    def __call__(self, pairs: Pairs) -> Pairs:
        return [(x, g.clip(self.min, self.max) if _is_clipped(x, g) else g) for x, g in pairs]


class ClipGradByNorm:
    """Scales down each gradient whose norm exceeds `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)

    def __call__(self, pairs: Pairs) -> Pairs:
        return [
            (x, g * _scale_to_norm([g], self.clip_norm) if _is_clipped(x, g) else g)
            for x, g in pairs
        ]


class ClipGradByGlobalNorm:
    """Scales all gradients down together if their joint norm exceeds `clip_norm`.

    A NaN in one gradient spreads to all, unless `auto_skip_clip` leaves them as they are.
    """

    auto_skip_clip = False  # For pickles of release 0.1.

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm, self.group_name = float(clip_norm), group_name
        self.auto_skip_clip = auto_skip_clip

    def __call__(self, pairs: Pairs) -> Pairs:
        gradients = [g for x, g in pairs if _is_clipped(x, g)]
        if not gradients:
            return pairs
        scale = _scale_to_norm(gradients, self.clip_norm)
        if self.auto_skip_clip:
            scale = scale.masked_fill(scale.isnan(), 1)
        return [(x, g * scale if _is_clipped(x, g) else g) for x, g in pairs]
