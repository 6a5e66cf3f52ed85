"""`DataParallel`: one model, replicated, that learns from every rank's batch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from oarlock.distributed.collectives import broadcast, get_world_size
from oarlock.eager.core.tape import FinalHook
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.static import collectives


class _Averager(FinalHook):
    def __init__(self, parameters: list[Tensor], bucket_bytes: int) -> None:
        self.parameters, self.bucket_bytes = parameters, bucket_bytes
        self.is_on = True

    def __call__(self) -> None:
        if self.is_on:
            collectives.average_gradients(self.parameters, self.bucket_bytes)


class DataParallel(Layer):
    """Starts `layers` from rank 0's state, and averages its gradients after each backward pass.

    They travel in buckets of about `comm_buffer_size` MB. Unused parameters are always allowed, so
    `find_unused_parameters`, like `strategy` and `last_comm_buffer_size`, changes nothing.
    """

    def __init__(
        self,
        layers: Layer,
        strategy: Any = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: None = None,
    ) -> None:
        super().__init__()
        self._layers = layers
        parameters: list[Tensor] = [*layers.parameters()]
        self._averager = _Averager(parameters, max(int(comm_buffer_size * 2**20), 1))
        if get_world_size(group) > 1:
            for tensor in (*parameters, *layers.buffers()):
                broadcast(tensor, 0)
            for parameter in parameters:
                self._averager.attach(parameter)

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
