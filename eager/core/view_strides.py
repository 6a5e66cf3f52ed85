"""The strides that a view would have in Paddle, which decide whether a reshape is a copy."""

from __future__ import annotations

from oarlock.eager.core.view_steps import ViewSteps
from oarlock.ir import primitives as p
from oarlock.ir.sizes import Shape, Size, numel

__tracer_trusts__ = True


def can_reshape(steps: ViewSteps, old: Shape, new: Shape) -> bool:
    """Return whether the view that `steps` lead to has strides in a new shape too."""
    strides: Shape | None = tuple(
        numel(steps[0].source.shape[axis + 1 :]) for axis in range(len(steps[0].source.shape))
    )
    for primitive, attributes, source in steps:
        if strides is None:
            break
        if primitive is p.reshape:
            strides = _reshaped(source.shape, strides, attributes["shape"])
        elif primitive is p.transpose:
            strides = tuple(strides[axis] for axis in attributes["axes"])
        elif primitive is p.slice_:
            strides = tuple(a * b for a, b in zip(strides, attributes["steps"]))
        elif primitive is p.gather:
            moved = [sum(a * b for a, b in zip(strides, move)) for move in attributes["moves"]]
            strides = (*moved, *strides[len(attributes["starts"]) :])
        elif attributes["dtype"].itemsize != source.dtype.itemsize:
            # Counted in units of the old elements' size times the new ones'.
            outer = [stride * source.dtype.itemsize for stride in strides[:-1]]
            strides = (*outer, strides[-1] * attributes["dtype"].itemsize)
    return strides is not None and _reshaped(old, strides, new) is not None


def _reshaped(old: Shape, strides: Shape, new: Shape) -> Shape | None:
    # Neighbouring axes that are evenly spaced together form a run: its length, and its stride.
    runs: list[tuple[Size, Size]] = []
    for size, stride in zip(old, strides):
        if size != 1:
            is_joined = bool(runs) and runs[-1][1] == stride * size
            runs.append((runs.pop()[0] * size if is_joined else size, stride))
    result: list[Size] = []
    covered: Size = 1
    for size in reversed(new):
        if size != 1 and not runs:
            return None
        result.append(runs[-1][1] * covered if runs else 0)
        covered = covered * size
        if runs and covered == runs[-1][0]:
            runs, covered = runs[:-1], 1
    return None if runs else tuple(reversed(result))
