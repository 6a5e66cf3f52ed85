"""The processes of an MPI job, and the collective operations among them."""

from __future__ import annotations

import atexit
import os
import sys
import zlib
from types import TracebackType
from typing import Any

import numpy as np

__tracer_trusts__ = True

_OPERATIONS = {"sum": "SUM", "max": "MAX", "min": "MIN", "prod": "PROD"}
_LEAVING = -1


def _from_launcher(default: int, *names: str) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def ranks_on_this_host() -> int:
    """Return how many processes the launcher started here; 1 without one."""
    return _from_launcher(1, "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


class World:
    """This process's place in the job. Until `join`, it knows only what the launcher told it."""

    def __init__(self) -> None:
        self.rank = _from_launcher(0, "PMI_RANK", "OMPI_COMM_WORLD_RANK")
        self.size = _from_launcher(1, "PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
        self.local_rank = _from_launcher(0, "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK")
        self._mpi: Any = None
        self._communicator: Any = None
        self._process = os.getpid()

    @property
    def is_joined(self) -> bool:
        """Whether collectives can run."""
        return self._communicator is not None

    def join(self) -> None:
        """Start MPI, and see to it that this process cannot end while others wait for it."""
        if self.is_joined:
            return
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                "Training in several processes needs mpi4py and an MPI library. "
                "Install Oarlock's extra 'mpi'."
            ) from error
        # Our own, so that the user's MPI calls cannot be confused with ours.
        self._mpi, self._communicator = MPI, MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._communicator.rank, self._communicator.size
        self._process, show_error = os.getpid(), sys.excepthook

        def end_job(cls: type, error: BaseException, frames: TracebackType | None) -> None:
            show_error(cls, error, frames)
            self._abort()

        if self.size > 1:
            sys.excepthook = end_job
            atexit.register(self._leave)

    def _abort(self) -> None:
        if os.getpid() == self._process:
            sys.stdout.flush()
            sys.stderr.flush()
            self._communicator.Abort(1)

    def _leave(self) -> None:
        if os.getpid() == self._process and not self._mpi.Is_finalized():
            self._agree(_LEAVING)

    def _agree(self, code: int) -> tuple[int, int]:
        """Return the lowest and the highest of the codes that the ranks give."""
        bounds = np.array([-code, code], np.int64)
        self._communicator.Allreduce(self._mpi.IN_PLACE, bounds, self._mpi.MAX)
        return -bounds[0], bounds[1]

    def exchange(self, x: np.ndarray, kind: str, root: int) -> np.ndarray:
        """Return a reduction, a "broadcast" from `root`, or a "gather" along a new first axis."""
        # Ranks that disagree would otherwise hang, or mix unrelated bytes.
        lowest, highest = self._agree(zlib.crc32(f"{kind} {root} {x.dtype} {x.shape}".encode()))
        if lowest != highest:
            what = "has exited" if lowest == _LEAVING else "calls another, or with another tensor"
            print(
                f"Rank {self.rank} calls a collective ({kind}, {x.dtype}{list(x.shape)}), but "
                f"another rank {what}. All ranks must call the same collectives in one order.",
                file=sys.stderr,
            )
            self._abort()
        given, communicator = np.array(x, order="C"), self._communicator
        if kind == "gather":
            result = np.empty((self.size, *x.shape), x.dtype)
            communicator.Allgather(_bytes(given), _bytes(result))
            return result
        if kind == "broadcast":
            communicator.Bcast(_bytes(given), root)
        else:
            values = given.reshape(-1).view(np.uint8 if x.dtype == bool else x.dtype)
            communicator.Allreduce(
                self._mpi.IN_PLACE, values, getattr(self._mpi, _OPERATIONS[kind])
            )
        return given


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


world = World()
