"""Attention and its gradient, each as one kernel that stores no scores.

The kernel's outer axes are the batch, and its inner ones the queries and the keys. It has only
loads and stores, one for each role. A matrix is reached at the first element of a contiguous row.

=====================================  ========================================================
role                                   what it holds
=====================================  ========================================================
query, key, value                      the operands; the queries are already scaled
mask                                   floats to add to the scores, or whether a key is seen
counter, rate, gain                    of dropout: its first draw, and what a kept weight gains
result                                 ``dropout(softmax(scores)) @ value``
peak, total                            of each query: its largest score, and ``sum(exp(s - peak))``
gradient, overlap                      the result's gradient, and ``sum(gradient * result, -1)``
query_gradient, and likewise the rest  if padded, those of keys and values have `SPARE_ROWS`
=====================================  ========================================================
"""

from __future__ import annotations

from oarlock.executor.lowering.block import Block
from oarlock.executor.lowering.fusion import Task
from oarlock.executor.lowering.rules import widened
from oarlock.executor.lowering.schedule import Address, Attention, Kernel, Launch, Op, Pointer
from oarlock.executor.lowering.views import View
from oarlock.ir import dtypes
from oarlock.ir.graph import Node, TensorType
from oarlock.ir.sizes import Shape

MOST_WIDTH = 256
# With fewer queries, tiles are mostly idle, and the scores take no more memory than the keys.
LEAST_QUERIES = 8
# A kernel may add whole tiles to the gradients of keys and values.
SPARE_ROWS = 5

_BY_KEY = ("key", "value", "key_gradient", "value_gradient")
_DROPOUT = ("counter", "rate", "gain")


def roles_of(node: Node) -> tuple[list[str], list[str]]:
    """Return the roles of the operands, and of the results."""
    operands, results = ["query", "key", "value"], ["result", "peak", "total"]
    if node.attributes["name"] == "attention_gradient":
        operands, results = (
            ["gradient", "overlap", "peak", "total", "output", *operands],
            [f"{role}_gradient" for role in operands],
        )
    operands += ["mask"] * dict(node.attributes["options"])["has_mask"]
    return operands + [*_DROPOUT] * (len(node.inputs) > len(operands)), results


def is_tileable(node: Node) -> bool:
    """Return whether `lower_attention` takes a composite. One from a file may have any operands."""
    if not node.attributes["name"].startswith("attention"):
        return False
    operands, results = roles_of(node)
    if (len(operands), len(results)) != (len(node.inputs), len(node.outputs)):
        return False
    types = {role: x.type for role, x in zip(operands + results, node.inputs + node.outputs)}
    shape, dtype = types["query"]
    if dtype.kind != "float" or min(len(shape), len(types["value"].shape)) < 2:
        return False
    (*batch, queries, width), (keys, value_width) = shape, types["value"].shape[-2:]
    if not all(isinstance(n, int) and 0 < n <= MOST_WIDTH for n in (width, value_width)):
        return False
    if isinstance(queries, int) and queries < LEAST_QUERIES or not all((*batch, keys)):
        return False
    wide = widened(dtype)
    expected = {
        "query query_gradient": TensorType(shape, dtype),
        "key key_gradient": TensorType((*batch, keys, width), dtype),
        "value value_gradient": TensorType((*batch, keys, value_width), dtype),
        "result output gradient": TensorType((*batch, queries, value_width), dtype),
        "peak total overlap": TensorType((*batch, queries, 1), wide),
        "counter": TensorType((), dtypes.int64),
        "rate": TensorType((), dtypes.float32),
        "gain": TensorType((), wide),
    }
    if mask := types.get("mask"):
        pairs = zip(reversed(mask.shape), (keys, queries, *reversed(batch)))
        fits = len(mask.shape) <= len(shape) and all(a in (1, b) for a, b in pairs)
        if not fits or mask.dtype not in (dtypes.bool_, wide):
            return False
    return all(
        types.get(r, type) == type for roles, type in expected.items() for r in roles.split()
    )


def lower_attention(block: Block, node: Node, given: list[View]) -> list[View]:
    """Add the launch of a composite that `is_tileable`, and return its results."""
    operands, results = roles_of(node)
    views = dict(zip(operands, given))
    views.pop("output", None)  # The overlaps say all that a kernel needs of it.
    operands, is_padded = list(views), block.target.pads_attention
    query, value = views["query"], views["value"]
    batch, lengths = query.shape[:-2], (query.shape[-2], value.shape[-2])
    last = len(query.shape) - 1
    for role, view in views.items():
        dtype = widened(view.dtype) if is_padded else view.dtype
        if role in ("query", "key", "value", "gradient") and view.strides[-1] != 1:
            view = block.copy(view, dtype=dtype)
        views[role] = block.in_memory(view, dtype)
    # In the layout of the queries, the heads join again without a copy.
    order = (*(axis for axis in query.order if axis != last), last)
    for role, (shape, dtype) in zip(results, (x.type for x in node.outputs)):
        dtype = widened(dtype) if is_padded else dtype
        if role in _BY_KEY and is_padded:
            room = (*batch, shape[-2] + SPARE_ROWS, -(-shape[-1] // 16) * 16)
            views[role] = block.new(dtype, room)._replace(shape=shape)
        else:
            views[role] = block.new(dtype, shape, order if shape[-1] != 1 else None)

    def strides(role: str, view: View) -> Shape:
        if role == "mask" or role in _DROPOUT:
            return view.broadcast(batch + lengths).strides
        *leading, down, _ = view.strides
        return (*leading, 0, down) if role in _BY_KEY else (*leading, down, 0)

    ops = tuple(
        Op("store" if role in results else "load", x.dtype, (), Address(slot, strides(role, x)))
        for slot, (role, x) in enumerate(views.items())
    )
    options = {name: item for name, item in node.attributes["options"] if name != "has_mask"}
    attention = Attention(tuple(views), int(query.shape[-1]), int(value.shape[-1]), **options)
    kernel = Kernel(batch, lengths, ops, attention=attention)
    launch = Launch(kernel, [*map(Pointer.to, views.values())], (node.line,) if node.line else ())
    reads, writes = ([views[role].buffer for role in side] for side in (operands, results))
    block.tasks.append(Task(launch, reads, writes))
    return [block.in_memory(views[role], x.type.dtype) for role, x in zip(results, node.outputs)]
