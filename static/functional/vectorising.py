"""`vectorise`: `vmap` on flat lists of tensors, with its chunks and its random draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.eager.core import basic, dispatch, generator, handles, views
from oarlock.eager.core.modes import mode
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.joining import concat
from oarlock.executor.devices import Device
from oarlock.ir import primitives as p
from oarlock.ir.errors import locate, user_line
from oarlock.ir.graph import Graph
from oarlock.ir.sizes import differ, show_shape
from oarlock.static.functional.mapping import map_rows
from oarlock.static.recording.recorder import graph_recorder

__tracer_trusts__ = True


def vectorise(
    function: Callable[..., tuple[Sequence[Tensor], object]],
    tensors: Sequence[Tensor],
    randomness: str = "error",
    chunk_size: int | None = None,
) -> tuple[tuple[Tensor, ...], object, tuple[bool, ...]]:
    """Apply `function`, which gives tensors and anything else, to the rows of `tensors`.

    Return the former stacked, the latter, and whether each tensor may differ between the rows.
    """
    size, device = tensors[0].sizes[0], dispatch.common_device(tensors)
    if any(differ(x.sizes[0], size) for x in tensors):
        message = (
            f"The axes that vmap maps have the sizes {show_shape(x.sizes[0] for x in tensors)}, "
            "which must be equal. Give None in in_dims for an argument that the rows share."
        )
        raise locate(ValueError(message), user_line())
    if randomness == "different":
        # Each row draws from a stream of its own, whose start is a draw from the caller's.
        starts = dispatch.apply(p.random_bits, _counter(device) + basic.iota(size, device))
        tensors = [*tensors, starts]
    has_drawn = False

    def one_row(*rows: Tensor) -> tuple[list[Tensor], list[Tensor], object]:
        nonlocal has_drawn
        counter = _counter(device)
        start = before = views.snapshot(counter)
        if randomness == "different":
            start, rows = rows[-1], rows[:-1]
            views.assign(counter, start)
        try:
            results, other = function(*rows)
            count = counter - start
        finally:
            is_moved = _differs(counter, start)
            if is_moved or start is not before:
                views.assign(counter, before)
        if is_moved and randomness == "error":
            raise _randomness_error()
        has_drawn |= is_moved
        return [*results, count], [], other

    chunks = [tensors]
    if chunk_size is not None and size > chunk_size:
        chunks = [
            [basic.narrow(x, 0, start, min(chunk_size, int(size) - start)) for x in tensors]
            for start in range(0, size, chunk_size)
        ]
    parts = [map_rows(one_row, chunk) for chunk in chunks]
    columns = zip(*(part.stacked for part in parts))
    *stacked, counts = [concat(list(each)) if len(each) > 1 else each[0] for each in columns]
    if has_drawn:
        most = concat([counts, basic.full((1,), 0, counts.dtype, device)]).max()
        used = (
            most if randomness == "same" else most.sign() * basic.scalar(size, most.dtype, device)
        )
        views.assign(_counter(device), _counter(device) + used)
    are_batched = [any(flags) for flags in zip(*(part.are_batched for part in parts))]
    return tuple(stacked), parts[0].other, tuple(are_batched[:-1])


def _counter(device: Device) -> Tensor:
    counter = generator.counter_on(device)
    return counter if mode.recorder is None else mode.recorder.global_state(counter)


def _differs(counter: Tensor, start: Tensor) -> bool:
    if mode.recorder is None:
        return bool(counter != start)
    return handles.value(counter) is not handles.value(start)


def _randomness_error() -> RuntimeError:
    recorder = graph_recorder()
    nodes = Graph([], recorder.scopes[-1].nodes if recorder else [], []).all_nodes()
    line = next((node.line for node in nodes if node.primitive is p.random_bits), user_line())
    message = (
        "The function of vmap draws random numbers. Pass randomness='different' to give each row "
        "its own, or 'same'."
    )
    return locate(RuntimeError(message), line)
