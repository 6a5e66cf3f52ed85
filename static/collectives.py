"""Collective operations on tensors, eagerly or in a trace."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

import numpy as np

from oarlock.eager.core import basic, dispatch, handles, views
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tape import Edge, FinalWork
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import parameter_state
from oarlock.executor.devices import Device
from oarlock.executor.mpi import Route, world
from oarlock.ir import primitives as p
from oarlock.ir.graph import Graph
from oarlock.ir.sizes import numel
from oarlock.static.recording.recorder import graph_recorder

__tracer_trusts__ = True

# The next ticket on each device. Passing it along keeps a graph's collectives alive and in order.
_tickets: dict[Device, Tensor] = {}


def rank(group: int = 0) -> int:
    """Return the position of this process in a group, or -1 if it is no member."""
    members = world.members[group]
    return members.index(world.rank) if world.rank in members else -1


def members(group: int = 0) -> tuple[int, ...]:
    """Return the ranks of a group. Group 0 is the whole job."""
    return world.members[group]


def exchange(x: Tensor, kind: str, root: int = 0, group: int = 0) -> Tensor:
    """Return the result of a collective on `x`, which has no history. `root` is a position."""
    count = len(members(group))
    if count == 1:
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
    attributes = {
        "kind": kind,
        "root": Route(group, root),
        "ranks": count,
        "starts_run": starts_run,
    }
    result, following = dispatch.apply_many(p.collective, (x, ticket), attributes)
    views.assign(ticket, following)
    return result


class GradientAverage(FinalWork):
    """Replaces each gradient by its mean over a group. One that no rank has stays None.

    A bucket starts on its way once its gradients are complete. All ranks start theirs in one
    order, the last parameters' first. `label` tells this model's buckets from another's.
    """

    def __init__(
        self, parameters: Sequence[Tensor], bucket_bytes: Sequence[int], group: int, label: int
    ) -> None:
        trained = [x for x in parameters if not x.stop_gradient]
        self._buckets = list(_buckets(trained, *bucket_bytes))[::-1]
        self._group, self._first_label = group, label * 2**20
        self._started: list[Tensor] = []

    def advance(self, unfinished: Container[Edge]) -> None:
        for bucket in self._buckets[len(self._started) :]:
            if any(handles.of(x).edge in unfinished for x in bucket):
                return
            with ModeContext("grad_enabled", False):
                # Divided first, so that the sum overflows only if the mean does.
                shares = basic.widen(_flat_gradients(bucket)) / len(members(self._group))
            exchange(shares, "start", self._first_label + len(self._started), self._group)
            self._started.append(shares)

    def finish(self) -> None:
        self.advance(())
        for label, (bucket, shares) in enumerate(zip(self._buckets, self._started)):
            _store_means(exchange(shares, "finish", self._first_label + label, self._group), bucket)


def _buckets(parameters: Sequence[Tensor], first_bytes: int, bytes: int) -> Iterator[list[Tensor]]:
    for kind in dict.fromkeys((x.dtype, handles.device(x)) for x in parameters):
        bucket: list[Tensor] = []
        room = first_bytes
        for x in parameters:
            if (x.dtype, handles.device(x)) == kind:
                if bucket and room <= 0:
                    yield bucket
                    bucket, room = [], bytes
                bucket.append(x)
                room -= int(numel(x.sizes)) * x.dtype.itemsize
        yield bucket


def _flat_gradients(bucket: list[Tensor]) -> Tensor:
    """Return the gradients in one vector, each followed by whether this rank has it."""
    dtype, device, parts = bucket[0].dtype, handles.device(bucket[0]), []
    for x in bucket:
        gradient, present = parameter_state.gradient_of(x)
        values = basic.full_like(x, 0) if gradient is None else gradient
        flag = basic.scalar(gradient is not None, dtype, device) if present is None else present
        parts += [basic.reshape(values, (numel(x.sizes),)), basic.reshape(flag.astype(dtype), (1,))]
    return dispatch.apply(p.concat, *parts, axis=0)


def _store_means(means: Tensor, bucket: list[Tensor]) -> None:
    start = 0
    for x in bucket:
        count, (gradient, present) = int(numel(x.sizes)), parameter_state.gradient_of(x)
        mean = dispatch.apply(p.reshape, basic.narrow(means, 0, start, count), shape=x.sizes)
        start += count + 1
        if gradient is not None and present is None:
            parameter_state.replace_gradient(x, mean, None)
        elif graph_recorder() is not None:
            parameter_state.replace_gradient(x, mean, means[start - 1] != 0)
        elif means[start - 1] != 0:
            parameter_state.replace_gradient(x, mean, None)
