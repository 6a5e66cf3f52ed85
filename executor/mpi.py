"""The processes of an MPI job, and how they communicate."""

from __future__ import annotations

import atexit
import os
import sys
import zlib
from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oarlock.executor.launchers import placement, ranks_on_this_host as ranks_on_this_host

if TYPE_CHECKING:
    from concurrent.futures import Future

__tracer_trusts__ = True

_OPERATIONS = {"sum": "SUM", "max": "MAX", "min": "MIN", "prod": "PROD"}
_LEAVING = -1
# Older MPI libraries count in 32 bits.
MOST_BYTES = 2**30


class Route(NamedTuple):
    """The number of a group, and a position in it. For "start" and "finish", a bucket's label."""

    group: int
    root: int


class _Channel:
    """One communicator, on which all members make the same calls in the same order."""

    def __init__(self, communicator: Any) -> None:
        from mpi4py import MPI
        from mpi4py.util import pkl5

        self._mpi, self.communicator = MPI, pkl5.Intracomm(communicator)

    def announce(self, code: int) -> tuple[Any, np.ndarray]:
        """Start to find minus the lowest, and the highest, of the codes that the members give."""
        bounds = np.array([-code, code], np.int64)
        return self.communicator.Iallreduce(self._mpi.IN_PLACE, bounds, self._mpi.MAX), bounds

    def agree(self, call: str) -> None:
        """End the job unless all members make this call: they would hang, or mix other bytes."""
        request, bounds = self.announce(zlib.crc32(call.encode()))
        request.Wait()
        if -bounds[0] != bounds[1]:
            has_left = -bounds[0] == _LEAVING
            what = "has exited" if has_left else "calls another, or with another tensor"
            world.abort(
                f"Rank {world.rank} calls a collective ({call}), but another rank {what}. "
                "All ranks must call the same collectives in one order."
            )

    def exchange(self, x: np.ndarray, kind: str, root: int) -> np.ndarray:
        """Do a collective on a contiguous array, which it may overwrite."""
        self.agree(f"{kind} {root}, {x.dtype}{list(x.shape)}")
        communicator, flat = self.communicator, x.reshape(-1)
        if kind == "gather":
            return self._rows(communicator.Allgather, flat[None]).reshape(
                communicator.size, *x.shape
            )
        if kind == "alltoall":
            rows = flat.reshape(communicator.size, flat.size // communicator.size)
            return self._rows(communicator.Alltoall, rows).reshape(x.shape)
        if kind in ("max", "min") and x.dtype.kind == "f":
            # What MPI makes of a NaN, or of two zeros, depends on the rank.
            return getattr(self._rows(communicator.Allgather, flat[None]), kind)(0).reshape(x.shape)
        for start in range(0, flat.size, step := MOST_BYTES // x.itemsize):
            piece = flat[start : start + step]
            if kind == "broadcast":
                communicator.Bcast(piece.view(np.uint8), root)
            elif x.dtype == bool:
                operation = self._mpi.LOR if kind in ("sum", "max") else self._mpi.LAND
                communicator.Allreduce(self._mpi.IN_PLACE, piece, operation)
            else:
                operation = getattr(self._mpi, _OPERATIONS[kind])
                communicator.Allreduce(self._mpi.IN_PLACE, piece, operation)
        return x

    def _rows(self, collective: Any, sent: np.ndarray) -> np.ndarray:
        """Return a row from each member."""
        count, pieces = self.communicator.size, []
        for start in range(0, sent.shape[1] or 1, step := MOST_BYTES // sent.itemsize // count):
            piece = np.ascontiguousarray(sent[:, start : start + step])
            pieces.append(np.empty((count, piece.shape[1]), sent.dtype))
            collective(piece.view(np.uint8), pieces[-1].view(np.uint8))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, 1)


class _Group:
    """A group's channels. The second sums gradients in a thread, beside the backward pass."""

    def __init__(self, communicator: Any) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.direct, self.background = _Channel(communicator), _Channel(communicator.Dup())
        self.thread = ThreadPoolExecutor(1, "oarlock-gradients")
        self.started: dict[int, Future[np.ndarray]] = {}


class World:
    """This process's place in the job. Until `join`, it knows only what the launcher told it."""

    def __init__(self) -> None:
        self._launcher, self.rank, self.size, self.local_rank = placement()
        self.is_joined = False
        # The ranks in each group, by its number. Group 0 is the whole job.
        self.members: list[tuple[int, ...]] = [tuple(range(self.size))]
        self._groups: dict[int, _Group] = {}
        self._mpi: Any = None
        self._messages: Any = None
        self._sending: list[Any] = []
        self._process = os.getpid()

    def join(self) -> None:
        """Start MPI, and see to it that this process cannot end while others wait for it."""
        if self.is_joined:
            return
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            self.is_joined = self.size == 1
            if self.is_joined:
                return
            raise ImportError(
                "Training in several processes needs mpi4py and an MPI library. "
                "Install Oarlock's extra 'mpi'."
            ) from error
        everyone = MPI.COMM_WORLD
        if self.size > 1 and everyone.size != self.size:
            raise RuntimeError(
                f"{self._launcher} started {self.size} processes, but MPI finds {everyone.size}, "
                "so each would train alone. Start the job with this MPI library's mpiexec, "
                "with python -m oarlock.distributed.launch, or with srun --mpi=pmi2."
            )
        self._mpi, self.rank, self.size = MPI, everyone.rank, everyone.size
        self.members[0], self.is_joined = tuple(range(self.size)), True
        if self.size == 1:
            return
        # Our own, so that the user's MPI calls cannot be confused with ours.
        self._groups[0] = _Group(everyone.Dup())
        self._messages = _Channel(everyone.Dup()).communicator
        self.local_rank = everyone.Split_type(MPI.COMM_TYPE_SHARED).rank
        self._process, show_error = os.getpid(), sys.excepthook

        def end_job(cls: type, error: BaseException, frames: TracebackType | None) -> None:
            show_error(cls, error, frames)
            self.abort()

        sys.excepthook = end_job
        atexit.register(self._leave)

    def new_group(self, ranks: Sequence[int]) -> int:
        """Return the number of a new group. Every rank must call this, member or not."""
        self.members.append(tuple(ranks))
        number = len(self.members) - 1
        if self.rank in ranks and len(ranks) > 1:
            everyone = self._group(0).direct.communicator
            self._groups[number] = _Group(everyone.Create_group(everyone.group.Incl(ranks), number))
        return number

    def _group(self, number: int) -> _Group:
        if not self.is_joined:
            raise RuntimeError("Call distributed.init_parallel_env() before any collective.")
        return self._groups[number]

    def abort(self, message: str = "") -> None:
        """End every process of the job."""
        if os.getpid() == self._process:
            sys.stdout.flush()
            print(message, file=sys.stderr, flush=True)
            self._mpi.COMM_WORLD.Abort(1)

    def _leave(self) -> None:
        if os.getpid() != self._process or self._mpi.Is_finalized():
            return
        channels = [c for group in self._groups.values() for c in (group.direct, group.background)]
        farewells = [channel.announce(_LEAVING) for channel in channels]
        for rank in range(self.size):
            self.send(None, rank)
        # Take what nobody received, so that its sender can end too.
        staying = self.size
        while staying:
            staying -= self._messages.recv() is None
        self._mpi.Request.Waitall([request for request, _ in farewells])
        for request in self._sending:
            request.wait()

    def exchange(self, x: np.ndarray, kind: str, route: Route) -> np.ndarray:
        """Return a reduction, a "broadcast", an "alltoall", or a "gather" along a new first axis.

        "start" begins a sum and gives zeros, and "finish" waits for that sum.
        """
        group = self._group(route.group)
        if kind == "finish":
            return group.started.pop(route.root).result()
        given = np.array(x, order="C")
        if kind != "start":
            return group.direct.exchange(given, kind, route.root)
        summing = group.thread.submit(group.background.exchange, given, "sum", route.root)
        group.started[route.root] = summing
        if self._mpi.Query_thread() < self._mpi.THREAD_MULTIPLE:
            summing.result()
        return np.zeros(x.shape, x.dtype)

    def exchange_objects(self, call: str, group: int, *arguments: Any) -> Any:
        """Return what mpi4py's "allgather", "bcast", "scatter" or "alltoall" gives."""
        channel = self._group(group).direct
        channel.agree(f"{call} {arguments[1:]}, objects")
        return getattr(channel.communicator, call)(*arguments)

    def send(self, message: object, rank: int) -> Any:
        """Start to send an object, and return the request. None says that this process ends."""
        self._group(0)
        self._sending = [request for request in self._sending if not request.test()[0]]
        self._sending.append(self._messages.isend(message, rank))
        return self._sending[-1]

    def has_message(self, rank: int) -> bool:
        """Return whether `receive` would find something from this rank."""
        return self._messages.iprobe(rank)

    def receive(self, rank: int) -> Any:
        """Return the next object that a rank sent."""
        self._group(0)
        message = self._messages.recv(source=rank)
        if message is None:
            self.abort(f"Rank {self.rank} waits for a message from rank {rank}, which has exited.")
        return message


world = World()
