"""`DataParallel`: one model, replicated, that learns from every rank's batch."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from oarlock.distributed.collectives import broadcast
from oarlock.distributed.groups import Group
from oarlock.eager.core import handles
from oarlock.eager.core.tape import FinalHook
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.static.collectives import GradientAverage

# For each group, the labels of the models that its members wrap, in one order.
_labels: dict[int, Iterator[int]] = {}


def sync_params_buffers(
    model: Layer,
    comm_group: Group | None = None,
    src_rank: int = 0,
    is_model_parallel: bool = False,
    fuse_params: bool = True,
    is_moe_sharding_parallel: bool = False,
) -> None:
    """Give every rank the parameters and buffers that `model` has on rank `src_rank`.

    One that is marked `no_sync` keeps its values, as with `is_model_parallel` does one that is
    marked `is_distributed`. `fuse_params` is a hint.
    """
    if is_moe_sharding_parallel:
        raise NotImplementedError("There is no sharding. Leave out is_moe_sharding_parallel.")
    for tensor in _replicated([*model.parameters(), *model.buffers()]):
        if not (is_model_parallel and getattr(tensor, "is_distributed", False)):
            broadcast(tensor, src_rank, comm_group)


def _replicated(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [x for x in tensors if not getattr(x, "no_sync", False)]


def fused_allreduce_gradients(parameter_list: Sequence[Tensor], hcg: Any = None) -> None:
    """Average the gradients now, as a script does that ran its backward pass under `no_sync`."""
    group = Group(0) if hcg is None else hcg.get_data_parallel_group()
    if group.nranks > 1:
        GradientAverage(list(parameter_list), (2**27, 2**27), group.id, 0).finish()


class _Averager(FinalHook):
    def __init__(self, parameters: list[Tensor], megabytes: Sequence[float], group: Group) -> None:
        self.parameters, self.group, self.is_on = parameters, group, True
        self.bucket_bytes = tuple(int(size * 2**20) for size in megabytes)
        self.label = next(_labels.setdefault(group.id, itertools.count(1)))

    def attach_all(self) -> None:
        for parameter in (
            self.parameters if self.group.is_member() and self.group.nranks > 1 else ()
        ):
            self.attach(parameter)

    def begin(self) -> GradientAverage | None:
        if not self.is_on:
            return None
        return GradientAverage(self.parameters, self.bucket_bytes, self.group.id, self.label)


class DataParallel(Layer):
    """Starts `layers` from the first rank's state, and averages its gradients in `backward`.

    They travel, while the pass goes on, in buckets of about `comm_buffer_size` MB; the last, which
    nothing overlaps, has `last_comm_buffer_size`. Unused parameters are always allowed, so
    `find_unused_parameters`, like `strategy`, changes nothing.
    """

    def __init__(
        self,
        layers: Layer,
        strategy: object = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        super().__init__()
        self._layers, self.group = layers, group or Group(0)
        self._megabytes = min(last_comm_buffer_size, comm_buffer_size), comm_buffer_size
        self._averager = _Averager(_replicated(layers.parameters()), self._megabytes, self.group)
        if self.group.nranks > 1:
            sync_params_buffers(layers, self.group, self.group.ranks[0])
        self._averager.attach_all()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # A pickle may be loaded in a job of another size, and one of release 0.1 has no group.
        self.group = Group(state["group"].id if "group" in state else 0)
        old = self._averager
        # A shallow copy shares the parameters, and so their hooks.
        if not any(old in handles.own_edge(x).hooks for x in old.parameters):
            self._averager = _Averager(old.parameters, state.get("_megabytes", (1, 25)), self.group)
            self._averager.attach_all()

    def scale_loss(self, loss: Tensor) -> Tensor:
        """Return `loss`. Older scripts call this, but the gradients are averaged anyway."""
        return loss

    def apply_collective_grads(self) -> None:
        """Do nothing. Older scripts call this, but `backward` has averaged the gradients."""

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Let gradients accumulate on each rank; the first backward pass after it averages them."""
        was_on, self._averager.is_on = self._averager.is_on, False
        try:
            yield
        finally:
            self._averager.is_on = was_on

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Return the wrapped layer's state, under its own keys."""
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> tuple[list[str], list[str]]:
        """Load the wrapped layer's state."""
        return self._layers.set_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict
