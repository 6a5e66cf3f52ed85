"""Sampling the neighbours of some nodes, and numbering the subgraph that they make.

A graph is in compressed columns: the neighbours of node i are ``row[colptr[i]:colptr[i + 1]]``.
The buffers that these functions take are working memory for Paddle's GPU kernels, and are not used.
"""

from __future__ import annotations

from collections.abc import Sequence

import oarlock as paddle
from oarlock import Tensor

__tracer_trusts__ = True
__all__ = ["reindex_graph", "reindex_heter_graph", "sample_neighbors", "weighted_sample_neighbors"]


def _positions(like: Tensor) -> Tensor:
    return paddle.ones_like(like, "int64").cumsum(0) - 1


def _sample(
    row: Tensor,
    colptr: Tensor,
    weights: Tensor | None,
    nodes: Tensor,
    most: int,
    eids: Tensor | None,
    return_eids: bool,
) -> tuple[Tensor, ...]:
    if return_eids and eids is None:
        raise ValueError("return_eids=True needs eids, the id of each edge.")
    bounds, nodes = colptr.flatten().astype("int64"), nodes.flatten()
    starts, counts = bounds[nodes], bounds[nodes + 1] - bounds[nodes]
    owners = _positions(counts).repeat_interleave(counts)
    ranks = _positions(owners) - (counts.cumsum(0) - counts)[owners]
    edges = starts[owners] + ranks
    if most >= 0:
        # A race of exponential clocks, each running at its weight. The first `most` of a node win.
        times = -paddle.log1p(-paddle.rand_like(edges, dtype="float64"))
        times = times if weights is None else times / weights.flatten()[edges]
        order = paddle.where(counts[owners] > most, times, 0).argsort()
        edges, counts = edges[order[owners[order].argsort()]][ranks < most], counts.clip(max=most)
    results = row.flatten()[edges], counts.astype("int32")
    return (*results, eids.flatten()[edges]) if return_eids and eids is not None else results


def sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    perm_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Return up to `sample_size` neighbours of each node, their counts, and maybe the edges' ids.

    They are drawn without replacement. A negative `sample_size` takes all.
    """
    return _sample(row, colptr, None, input_nodes, sample_size, eids, return_eids)


def weighted_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    edge_weight: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Like `sample_neighbors`, but each draw takes an edge in proportion to its weight."""
    return _sample(row, colptr, edge_weight, input_nodes, sample_size, eids, return_eids)


def reindex_graph(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Number the distinct nodes `x` from 0, and then their `neighbors` as they first appear.

    Return the new numbers of each edge's source and target, and the old id of each number.
    """
    return reindex_heter_graph(x, [neighbors], [count])


def reindex_heter_graph(
    x: Tensor,
    neighbors: Sequence[Tensor],
    count: Sequence[Tensor],
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Like `reindex_graph`, for several kinds of edge that share one numbering."""
    ids, first, which = paddle.concat([x, *neighbors]).unique(
        return_index=True, return_inverse=True
    )
    order = first.argsort()
    sources = order.argsort()[which][x.shape[0] :]
    targets = paddle.concat([_positions(x).repeat_interleave(each) for each in count])
    return sources.astype(x.dtype), targets.astype(x.dtype), ids[order]
