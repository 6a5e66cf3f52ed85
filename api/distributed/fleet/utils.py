"""Trading time for memory in the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from oarlock.eager.publishing import publish
from oarlock.static.transforms.recomputing import recomputed

__all__ = ["recompute", "recompute_sequential"]

_Result = TypeVar("_Result")


def recompute(
    function: Callable[..., _Result],
    *args: object,
    preserve_rng_state: bool = True,
    use_reentrant: bool = True,
    **kwargs: object,
) -> _Result:
    """Return ``function(*args, **kwargs)``, keeping few of its values for the backward pass.

    That pass computes them again, from a log of the operations: `function` itself runs only once.
    So the gradients are always those of the plain call, whatever the two options say.
    """
    with recomputed():
        return function(*args, **kwargs)


def recompute_sequential(
    ctx: dict[str, Any], functions: Sequence[Callable[..., Any]], *args: object
) -> Any:
    """Call `functions` in a chain, cut into ``ctx["segments"]`` parts that are each recomputed."""
    chain = list(functions)
    segments = min(ctx.get("segments", 1), len(chain))
    result: Any = args
    for index in range(segments):
        start, stop = index * len(chain) // segments, (index + 1) * len(chain) // segments
        with recomputed():
            for function in chain[start:stop]:
                result = function(*result) if isinstance(result, tuple) else function(result)
    return result


publish(__name__)
