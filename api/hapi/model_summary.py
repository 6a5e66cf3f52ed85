"""A table of a network's layers, with their shapes and numbers of parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from oarlock.eager.core.modes import no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import flatten
from oarlock.eager.layers.layer import Layer
from oarlock.eager.ops.creation import zeros
from oarlock.ir.dtypes import DTypeLike


def _examples(sizes: Any, dtypes: Any) -> list[Tensor]:
    is_one = hasattr(sizes, "shape") or not any(
        isinstance(s, (list, tuple)) or hasattr(s, "shape") for s in sizes
    )
    specs = [sizes] if is_one else sizes
    kinds = dtypes if isinstance(dtypes, (list, tuple)) else [dtypes] * len(specs)
    return [
        zeros(
            [1 if size is None or size < 0 else size for size in getattr(spec, "shape", spec)],
            kind or getattr(spec, "dtype", None),
        )
        for spec, kind in zip(specs, kinds, strict=True)
    ]


def _shapes(values: object) -> str:
    return ", ".join(str(x.shape) for x in flatten(values) if isinstance(x, Tensor))


def _shown(layer: Layer) -> Iterator[Layer]:
    """Yield the layers that have parameters or no sublayers. An LSTM stands for its cells."""
    if layer._parameters or not layer._sub_layers:
        yield layer
    own = set(layer.parameters(include_sublayers=False))
    for child in layer.children():
        if not child.parameters() or not own.issuperset(child.parameters()):
            yield from _shown(child)


def summary(
    net: Layer,
    input_size: object = None,
    dtypes: DTypeLike | Sequence[DTypeLike] | None = None,
    input: object = None,
) -> dict[str, int]:
    """Print the layers that a call passes through, and return the numbers of parameters.

    The call is on `input`, or on zeros of `input_size`: a shape, an `InputSpec`, or a list of them.
    """
    if input is None and input_size is None:
        raise ValueError("summary needs an input_size or an input.")
    rows = [("Layer (type)", "Input Shape", "Output Shape", "Param #")]

    def note(layer: Layer, inputs: object, outputs: object) -> None:
        count = sum(x.size for x in layer.parameters(include_sublayers=False))
        rows.append(
            (f"{type(layer).__name__}-{len(rows)}", _shapes(inputs), _shapes(outputs), f"{count:,}")
        )

    layers = {layer: layer.training for layer in net.sublayers(include_self=True)}
    hooks = [layer.register_forward_post_hook(note) for layer in dict.fromkeys(_shown(net))]
    try:
        with no_grad():
            net.eval()
            net(*_examples(input_size, dtypes)) if input is None else net(input)
    finally:
        for hook in hooks:
            hook.remove()
        for layer, training in layers.items():
            layer.training = training
    widths = [max(map(len, column)) for column in zip(*rows)]
    head, *body = (
        "   ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows
    )
    total = sum(x.size for x in net.parameters())
    trainable = sum(x.size for x in net.parameters() if x.trainable)
    rule = "-" * (sum(widths) + 9)
    print(
        head,
        rule,
        *body,
        rule,
        f"Total params: {total:,}",
        f"Trainable params: {trainable:,}",
        sep="\n",
    )
    return {"total_params": total, "trainable_params": trainable}
