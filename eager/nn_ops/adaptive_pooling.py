"""Pooling to a given output size, over windows whose sizes may differ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.eager.core import basic, generator
from oarlock.eager.core.basic import widen
from oarlock.eager.core.composites import composite
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops import arguments
from oarlock.eager.nn_ops.arguments import Ints, OutputSizes, along
from oarlock.eager.nn_ops.pooling import first_maximum
from oarlock.eager.ops.arithmetic import select
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import Shape, Size, numel, same

__tracer_trusts__ = True
__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "fractional_max_pool2d", "fractional_max_pool3d",
]  # fmt: skip

# Along one axis: where each window starts and ends, and a bound on their length.
_Spans = tuple[Tensor, Tensor, Size]


def _gathered_windows(x: Tensor, spans: Sequence[_Spans]) -> tuple[Tensor, Tensor]:
    """Return ``[..., *positions, *window]``, and which entries are not repeats of a last one."""
    rank = len(spans)
    indices, is_inside = [], basic.scalar(True, dtypes.bool_, x._device)
    for axis, (starts, ends, longest) in enumerate(spans):
        offsets = along(basic.iota(longest, x._device), rank + axis, 2 * rank)
        index, last = along(starts, axis, 2 * rank) + offsets, along(ends - 1, axis, 2 * rank)
        is_inside = is_inside & (index <= last)
        indices.append(basic.checked_index(index.minimum(last), x.sizes[2 + axis], wrap=False))
    picked = apply(p.gather, basic.transpose(x, (*range(2, x.ndim), 0, 1)), *indices)
    return basic.transpose(picked, (2 * rank, 2 * rank + 1, *range(2 * rank))), is_inside


def _adaptive_windows(x: Tensor, counts: Shape) -> tuple[Tensor, Tensor | None]:
    sizes = x.sizes[2:]
    if any(isinstance(count, int) and count < 1 for count in counts):
        raise ValueError(f"The output sizes must be positive, not {list(counts)}.")
    # A size that changes is not worth a guard: the general way is right for any.
    if all(same(size % count, 0) for size, count in zip(sizes, counts)):
        split = [part for size, count in zip(sizes, counts) for part in (count, size // count)]
        order = (0, 1, *range(2, 2 + len(split), 2), *range(3, 2 + len(split), 2))
        return basic.transpose(basic.reshape(x, (*x.sizes[:2], *split)), order), None
    spans = []
    for size, count in zip(sizes, counts):
        scaled = basic.iota(count, x._device) * size
        spans.append((scaled // count, (scaled + (size + count - 1)) // count, size // count + 2))
    return _gathered_windows(x, spans)


@composite
def adaptive_average(rank: int, x: Tensor, output_size: OutputSizes, data_format: str) -> Tensor:
    """Return the means of windows that share out `rank` spatial axes."""
    x = arguments.channels_first(x, data_format, rank)
    windows, is_inside = _adaptive_windows(
        widen(x), arguments.output_sizes(output_size, x.sizes[2:])
    )
    axes = list(range(-rank, 0))
    if is_inside is None:
        means = windows.mean(axes)
    else:
        means = select(is_inside, windows, 0).sum(axes) / is_inside.sum(axes)
    return arguments.to_layout(basic.cast(means, x.dtype), data_format)


def _places(x: Tensor) -> Tensor:
    return basic.reshape(basic.iota(numel(x.sizes[2:]), x._device), (1, 1, *x.sizes[2:]))


def _adaptive_maximum(rank: int, x: Tensor, output_size: OutputSizes, return_mask: bool) -> Any:
    arguments.require_rank(x, rank + 2)
    counts = arguments.output_sizes(output_size, x.sizes[2:])
    places = _adaptive_windows(_places(x), counts)[0] if return_mask else None
    return first_maximum(_adaptive_windows(x, counts)[0], rank, places)


def _fractional_spans(size: Size, count: Size, window: int, draw: Tensor) -> _Spans:
    steps = basic.iota(count + 1, draw._device)
    ratio = basic.full_like(draw, size - window) / (count - 1 if window and count != 1 else count)
    if not window:
        # Narrow the draw so that every window has size // count elements, or one more.
        base = size // count
        bound = ((base + 2) / ratio - 1).minimum((size + 1 - base) / ratio - (count - 1))
        draw = draw * bound
    edges = ((steps + draw) * ratio).astype(steps.dtype) - (draw * ratio).astype(steps.dtype)
    starts = basic.narrow(edges, 0, 0, count)
    ends = starts + window if window else basic.narrow(edges, 0, 1, count)
    return starts, ends.clip(max=size), window or size // count + 2


def _fractional_maximum(
    rank: int,
    x: Tensor,
    output_size: Ints,
    kernel_size: Ints | None,
    random_u: float | None,
    return_mask: bool,
) -> Any:
    arguments.require_rank(x, rank + 2)
    if random_u is None:
        draw = generator.random_uniform((), dtypes.float32, x._device)
    elif 0 < random_u < 1:
        draw = basic.full((), random_u, dtypes.float32, x._device)
    else:
        raise ValueError(f"random_u must lie in (0, 1), but is {random_u}.")
    window = arguments.per_axis("kernel_size", kernel_size or 0, rank, least=0)
    counts = arguments.output_sizes(output_size, x.sizes[2:])
    spans = [_fractional_spans(*axis, draw) for axis in zip(x.sizes[2:], counts, window)]
    places = _gathered_windows(_places(x), spans)[0] if return_mask else None
    return first_maximum(_gathered_windows(x, spans)[0], rank, places)


def adaptive_avg_pool1d(x: Tensor, output_size: Ints, name: str | None = None) -> Tensor:
    """Shrink a sequence to `output_size` by taking means."""
    return adaptive_average(1, x, output_size, "NCL")


def adaptive_avg_pool2d(
    x: Tensor, output_size: Ints, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Shrink an image to `output_size` by taking means."""
    return adaptive_average(2, x, output_size, data_format)


def adaptive_avg_pool3d(
    x: Tensor, output_size: Ints, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Shrink a volume to `output_size` by taking means."""
    return adaptive_average(3, x, output_size, data_format)


def adaptive_max_pool1d(
    x: Tensor, output_size: Ints, return_mask: bool = False, name: str | None = None
) -> Any:
    """Shrink a sequence to `output_size` by maxima; with `return_mask`, give their indices."""
    return _adaptive_maximum(1, x, output_size, return_mask)


def adaptive_max_pool2d(
    x: Tensor, output_size: Ints, return_mask: bool = False, name: str | None = None
) -> Any:
    """Shrink an image to `output_size` by maxima; with `return_mask`, give their indices."""
    return _adaptive_maximum(2, x, output_size, return_mask)


def adaptive_max_pool3d(
    x: Tensor, output_size: Ints, return_mask: bool = False, name: str | None = None
) -> Any:
    """Shrink a volume to `output_size` by maxima; with `return_mask`, give their indices."""
    return _adaptive_maximum(3, x, output_size, return_mask)


def fractional_max_pool2d(
    x: Tensor,
    output_size: Ints,
    kernel_size: Ints | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """Like `adaptive_max_pool2d`, with windows placed by one random number, `random_u`."""
    return _fractional_maximum(2, x, output_size, kernel_size, random_u, return_mask)


def fractional_max_pool3d(
    x: Tensor,
    output_size: Ints,
    kernel_size: Ints | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """Like `adaptive_max_pool3d`, with windows placed by one random number, `random_u`."""
    return _fractional_maximum(3, x, output_size, kernel_size, random_u, return_mask)
