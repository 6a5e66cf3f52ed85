"""The reference kernel of `collective`, which communicates once for each ticket.

A run that fails is repeated, first by the interpreter and then eagerly. The other ranks repeat
nothing, so a ticket that was already served gets its earlier result.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oarlock.executor.devices import CPU, Array
from oarlock.executor.mpi import Route, world
from oarlock.executor.reference.table import kernel
from oarlock.ir import primitives as p

_SAMPLE_SIZE = 256


@dataclass
class _Served:
    """The tickets of one device: how many were served, and what the latest run sent and got."""

    count: int = 0
    recent: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)


_served: dict[object, _Served] = {}


@kernel(p.collective)
def _collective(
    xp: Any, x: Array, ticket: Array, *, kind: str, root: Route, ranks: int, starts_run: bool
) -> list[Array]:
    # The attribute `root` also names the group.
    number, sent = int(ticket), CPU.put(x)
    served = _served.setdefault(xp, _Served())
    sample = sent.reshape(-1)[:: sent.size // _SAMPLE_SIZE + 1].astype(np.complex128)
    if number == served.count:
        if starts_run:
            served.recent.clear()
        served.recent[number] = sample, world.exchange(sent, kind, root)
        served.count += 1
    elif number not in served.recent or not _is_close(sample, served.recent[number][0]):
        raise RuntimeError(
            "A converted function failed on this rank after it had communicated, and cannot take "
            "that back. Let its exception end the job."
        )
    return [xp.array(served.recent[number][1]), xp.asarray(number + 1, np.int64)]


def _is_close(a: np.ndarray, b: np.ndarray) -> bool:
    # Compiled and eager values differ by rounding.
    scale = np.abs(np.nan_to_num(b)).max(initial=0)
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=scale / 50, equal_nan=True)
