"""Tiled attention and its gradient: tells `Attention` in ``attention.cuh`` where things lie.

Forward, a block takes a tile of queries. Backward, some blocks take a tile of queries and the
others a tile of keys. Both compute the scores again, so that neither needs an atomic addition.
"""

from __future__ import annotations

from oarlock.executor.cuda.body import Body, Rendered, literal, memory_type, register_type
from oarlock.executor.lowering import Kernel
from oarlock.executor.lowering.rules import widened
from oarlock.ir import dtypes
from oarlock.ir.sizes import ceil_div, numel

# The elements in a row of shared memory, as in ``attention.cuh``.
_PITCH = 68


def render_attention(kernel: Kernel) -> Rendered:
    """Return a kernel that has `attention`."""
    assert kernel.attention is not None
    body, (roles, width, value_width, is_causal, hidden) = Body(kernel), kernel.attention
    ops, rank = dict(zip(roles, kernel.ops)), len(kernel.outer)
    dtype, is_forward = ops["query"].dtype, "result" in roles
    itemsize = max(dtype.itemsize, 4)
    # A thread's sums must fit in its registers, and two tiles in 48 KiB.
    side = 64 if itemsize == 4 and max(width, value_width) <= 128 else 32
    by_query, by_key = (ceil_div(length, side) for length in kernel.inner)
    tiles = by_query if is_forward else by_query + by_key
    queries, keys = (body.number(length, "i64") for length in kernel.inner)
    body.add(f"typedef {register_type(dtype)} T;")
    body.add(f"const Count tiles = {body.number(tiles)}, by_query = {body.number(by_query)};")
    body.add("const Count item = block / tiles, tile = block % tiles;")
    batch = body.unravel("item", range(rank))

    def start(role: str) -> str:
        address = ops[role].detail
        return f"p{address.slot} + ({body.dot(batch, address.strides)})"

    widths = dict.fromkeys(["query", "key", "query_gradient", "key_gradient"], width)
    widths |= dict.fromkeys(["value", "result", "gradient", "value_gradient"], value_width)
    widths |= dict.fromkeys(["peak", "total", "overlap"], 1)
    for role in filter(widths.__contains__, roles):
        is_by_key = role.startswith(("key", "value"))
        stride = body.number(ops[role].detail.strides[rank + is_by_key], "i64")
        kind = f"Rows<{memory_type(ops[role].dtype)}, {widths[role]}>"
        body.add(
            f"const {kind} {role}{{{start(role)}, {stride}, {keys if is_by_key else queries}}};"
        )

    masking = "return true;"
    if "mask" in ops:
        down, across = (body.number(step, "i64") for step in ops["mask"].detail.strides[rank:])
        entry = f"({start('mask')})[q * {down} + k * {across}]"
        masking = f"score += {entry}; return true;"
        if ops["mask"].dtype is dtypes.bool_:
            score = literal(hidden, widened(dtype))
            masking = f"if ({entry}) return true; score = {score}; return false;"
    body.add(f"const auto mask = [=](T& score, i64 q, i64 k) {{ {masking} }};")
    keeping, gain = "true", "T(1)"
    if "counter" in ops:
        # The draws of `generator.uniform_from`, one for each score in row-major order.
        body.add(f"const u64 corner = *({start('counter')}) + u64(item) * {queries} * {keys};")
        body.add(f"const float rate = *({start('rate')});")
        bits = f"op::random_bits(corner + q * {keys} + k)"
        keeping, gain = f"float(int({bits} & 0xFFFFFF)) * 0x1p-24f >= rate", f"*({start('gain')})"
    body.add(f"const auto keeps = [=](i64 q, i64 k) {{ return {keeping}; }};")

    shape = f"T, {side}, {int(is_causal)}, {memory_type(dtype)}, {width}, {value_width}"
    body.add(f"Attention<{shape}, decltype(mask), decltype(keeps)> attention(")
    body.add(f"    shared, query, key, value, mask, keeps, {gain});")
    # Under a causal mask the last queries have the most to do, so they start first.
    top = f"i64(by_query - 1 - tile) * {side}"
    if is_forward:
        body.add(f"attention.forward({top}, result, peak, total);")
    else:
        earlier = "{gradient, overlap, peak, total}"
        body.add(f"if (tile < by_query) attention.of_queries({top}, {earlier}, query_gradient);")
        top = f"i64(tile - by_query) * {side}"
        body.add(f"else attention.of_keys({top}, {earlier}, key_gradient, value_gradient);")
    return body.finish(numel(kernel.outer) * tiles, 2 * side * _PITCH * itemsize)
