"""Collective operations on tensors, eagerly or in a trace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from oarlock.eager.core import basic, dispatch, handles, views
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import parameter_state
from oarlock.executor.devices import Device
from oarlock.executor.mpi import world
from oarlock.ir import primitives as p
from oarlock.ir.graph import Graph
from oarlock.ir.sizes import numel
from oarlock.static.recording.recorder import graph_recorder

__tracer_trusts__ = True

# The next ticket on each device. Passing it along keeps a graph's collectives alive and in order.
_tickets: dict[Device, Tensor] = {}


def rank() -> int:
    """Return the number of this process."""
    return world.rank


def world_size() -> int:
    """Return the number of processes."""
    return world.size


def exchange(x: Tensor, kind: str, root: int = 0) -> Tensor:
    """Return the result of a collective on `x`, which has no history."""
    if not 0 <= root < world.size:
        raise ValueError(f"There is no rank {root}: the job has {world.size}.")
    if world.size == 1:
        return basic.copy(basic.reshape(x.detach(), (1,) * (kind == "gather") + x.sizes))
    if not world.is_joined:
        raise RuntimeError("Call distributed.init_parallel_env() before any collective.")
    if handles.device(x) not in _tickets:
        _tickets[handles.device(x)] = dispatch.from_array(
            handles.device(x).put(np.zeros((), np.int64)), handles.device(x)
        )
    ticket, recorder, starts_run = _tickets[handles.device(x)], graph_recorder(), True
    if recorder is not None:
        if recorder.is_program:
            raise NotImplementedError("Collectives work eagerly and under to_static only.")
        nodes = list(Graph([], [n for s in recorder.scopes for n in s.nodes], []).all_nodes())
        # Such a check stands for an assumption of the trace, and the eager call would go on.
        if any(node.attributes.get("error") is RuntimeError for node in nodes):
            recorder.forbid("A collective after an assert, a raise or a variable of two types")
        ticket = recorder.global_state(ticket)
        starts_run = all(node.primitive is not p.collective for node in nodes)
    attributes = {"kind": kind, "root": root, "ranks": world.size, "starts_run": starts_run}
    result, following = dispatch.apply_many(p.collective, (x, ticket), attributes)
    views.assign(ticket, following)
    return result


def average_gradients(parameters: Sequence[Tensor], bucket_bytes: int) -> None:
    """Replace each gradient by its mean over the ranks. One that no rank has stays None."""
    with ModeContext("grad_enabled", False):
        for bucket in _buckets([x for x in parameters if not x.stop_gradient], bucket_bytes):
            _average(bucket)


def _buckets(parameters: Sequence[Tensor], bucket_bytes: int) -> Iterator[list[Tensor]]:
    for kind in dict.fromkeys((x.dtype, handles.device(x)) for x in parameters):
        bucket: list[Tensor] = []
        size = 0
        for x in parameters:
            if (x.dtype, handles.device(x)) == kind:
                if size >= bucket_bytes:
                    yield bucket
                    bucket, size = [], 0
                bucket.append(x)
                size += int(numel(x.sizes)) * x.dtype.itemsize
        yield bucket


def _average(bucket: list[Tensor]) -> None:
    dtype, device = bucket[0].dtype, handles.device(bucket[0])
    found = [parameter_state.gradient_of(x) for x in bucket]
    parts = []
    # Each gradient is followed by whether this rank has it.
    for x, (gradient, present) in zip(bucket, found):
        values = basic.full_like(x, 0) if gradient is None else gradient
        flag = basic.scalar(gradient is not None, dtype, device) if present is None else present
        parts += [basic.reshape(values, (numel(x.sizes),)), basic.reshape(flag.astype(dtype), (1,))]
    total, start = exchange(dispatch.apply(p.concat, *parts, axis=0), "sum"), 0
    for x, (gradient, present) in zip(bucket, found):
        count = int(numel(x.sizes))
        mean = basic.reshape(basic.narrow(total, 0, start, count), x.sizes) / world.size
        start += count + 1
        if gradient is not None and present is None:
            parameter_state.replace_gradient(x, mean, None)
        elif graph_recorder() is not None:
            parameter_state.replace_gradient(x, mean, total[start - 1] != 0)
        elif total[start - 1] != 0:
            parameter_state.replace_gradient(x, mean, None)
