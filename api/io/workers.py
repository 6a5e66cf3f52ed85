"""Worker processes, each of which makes its share of a loader's batches ahead of time."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import socket
import sys
import threading
import time
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing import connection
from typing import Any, NamedTuple

import numpy as np

from oarlock.eager.core import generator, places
from oarlock.eager.core.modes import ModeContext, mode

# What a stream gives in place of a batch once it has run out.
END = StopIteration
# Makes the batch of a task.
Fetch = Callable[[Any], Any]
# Windows cannot fork, and macOS's own libraries, NumPy's BLAS among them, crash in a forked child.
CAN_FORK = sys.platform not in ("win32", "darwin")
_POLL_SECONDS = 0.2
_STAND_INS = (ValueError, TypeError, KeyError, IndexError, OSError, AssertionError)


class WorkerInfo(NamedTuple):
    """Which worker this is, so that a stream can yield only its share."""

    id: int
    num_workers: int
    dataset: Any
    seed: int


_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Return the `WorkerInfo` in a worker process, and None in the main one."""
    return _worker


class _WorkerTraceback(Exception):
    """The cause of a worker's error, which shows where in that process it arose."""


class _Failure(NamedTuple):
    error: BaseException
    trace: str


def _as_failure(error: BaseException) -> _Failure:
    trace = "".join(traceback.format_exception(error))
    with contextlib.suppress(Exception):
        copy = pickle.loads(pickle.dumps(error))
        if isinstance(error, Exception) and str(copy) == str(error):
            return _Failure(error, trace)
    # It cannot travel, so its nearest built-in class stands in.
    kinds = [kind for kind in type(error).__mro__ if kind in _STAND_INS]
    return _Failure((*kinds, RuntimeError)[0](f"{type(error).__name__}: {error}"), trace)


def _send_all(messages: queue.SimpleQueue[bytes], channel: socket.socket) -> None:
    with contextlib.suppress(OSError):
        for message in iter(messages.get, None):
            channel.sendall(len(message).to_bytes(8, "little"))
            channel.sendall(message)


class _NewPass(NamedTuple):
    """Tells a worker that is kept between passes to start again. It gets no answer."""

    seed: int


def _seed_streams(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    generator.set_counter(places.as_device("cpu"), random.getrandbits(63))


def _serve(
    info: WorkerInfo,
    new_fetch: Callable[[], Fetch],
    prepare: Callable[[int], None] | None,
    tasks: multiprocessing.Queue[bytes],
    channel: socket.socket,
) -> None:
    global _worker
    _worker, parent = info, multiprocessing.parent_process()
    mode.recorder = None
    # A forked process cannot use its parent's GPU.
    places.set_device("cpu")
    _seed_streams(info.seed)
    # Ctrl-C reaches the whole group of processes, and is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    results: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(results, channel), daemon=True).start()
    assert parent is not None
    try:
        if prepare is not None:
            prepare(info.id)
        fetch = new_fetch()
        while parent.is_alive():
            try:
                task = pickle.loads(tasks.get(timeout=_POLL_SECONDS))
            except queue.Empty:
                continue
            if not isinstance(task, _NewPass):
                results.put(pickle.dumps(fetch(task)))
                continue
            fetch = new_fetch()
            # So that a resumed run draws the same, unless `prepare` may have chosen the seeds.
            if prepare is None:
                _worker = info._replace(seed=task.seed)
                _seed_streams(task.seed)
    except BaseException as error:
        results.put(pickle.dumps(_as_failure(error)))
        parent.join()


class _Worker:
    def __init__(self, info: WorkerInfo, *functions: Callable[..., object] | None) -> None:
        # Forking lets a dataset hold lambdas, and spares the script a main guard.
        context = multiprocessing.get_context("fork")
        self.number, self._tasks = info.id, context.Queue()
        # Not a queue, whose reader waits for ever for the rest of a dead worker's message.
        self._channel, far_end = socket.socketpair()
        with far_end:
            far_end.settimeout(None)
            arguments = info, *functions, self._tasks, far_end
            self.process = context.Process(target=_serve, args=arguments, daemon=True)
            self.process.start()

    def send(self, task: object) -> None:
        # Pickled here: the queue's own thread would swallow an error.
        self._tasks.put(pickle.dumps(task))

    def next_result(self, timeout: float) -> object:
        start = time.monotonic()
        length = int.from_bytes(self._receive(8, start, timeout), "little")
        result = pickle.loads(self._receive(length, start, timeout))
        if isinstance(result, _Failure):
            where = f"in DataLoader worker {self.number}:\n{result.trace}"
            raise result.error from _WorkerTraceback(where)
        return result

    def _receive(self, count: int, start: float, timeout: float) -> bytearray:
        message = bytearray(count)
        rest = memoryview(message)
        while rest:
            was_alive = self.process.is_alive()
            is_ready = connection.wait([self._channel], _POLL_SECONDS)
            if not is_ready and was_alive:
                if timeout and time.monotonic() - start > timeout:
                    raise RuntimeError(f"Worker {self.number} gave no batch in {timeout} s.")
                continue
            received = self._channel.recv_into(rest) if is_ready else 0
            if not received:
                self.process.join(1)
                raise RuntimeError(
                    f"Worker {self.number} died with status {self.process.exitcode}. "
                    "If it ran out of memory, use fewer workers or smaller batches."
                )
            rest = rest[received:]
        return message

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self._tasks.cancel_join_thread()
        self._tasks.close()
        self._channel.close()


class Workers:
    """A loader's processes. Each pass has new ones, unless they `are_persistent`."""

    def __init__(
        self,
        ahead: int,
        prepare: Callable[[int], None] | None,
        timeout: float,
        are_persistent: bool,
    ) -> None:
        self._ahead, self._prepare, self._timeout = ahead, prepare, timeout
        self._are_persistent = are_persistent
        # The workers of an earlier pass, and the answers that they still owe if it was left early.
        self._idle: list[_Worker] = []
        self._owing: deque[_Worker] = deque()
        weakref.finalize(self, _stop, self._idle, os.getpid())

    def __reduce__(self) -> tuple[type[Workers], tuple[object, ...]]:
        return Workers, (self._ahead, self._prepare, self._timeout, self._are_persistent)

    def batches(
        self, new_fetch: Callable[[], Fetch], tasks: Iterator[Any], dataset: Any, count: int
    ) -> Iterator[Any]:
        """Yield the batch of each task, in order. A worker that gives `END` gets no more."""
        # In static mode too, the seed is drawn now, and is no part of the program.
        with ModeContext("recorder", None):
            seed = int(generator.random_bits((), places.as_device("cpu"))) % 2**31
        # A pass that runs beside this one finds none idle, and starts its own.
        workers, waiting = self._idle.copy(), self._owing
        self._idle.clear()
        self._owing = deque()

        def give_task(worker: _Worker) -> None:
            task = next(tasks, END)
            if task is not END:
                worker.send(task)
                waiting.append(worker)

        try:
            while waiting:
                waiting.popleft().next_result(self._timeout)
            for worker in workers:
                worker.send(_NewPass(seed + worker.number))
            for number in range(len(workers), count):
                info = WorkerInfo(number, count, dataset, seed + number)
                workers.append(_Worker(info, new_fetch, self._prepare))
            for worker in workers * self._ahead:
                give_task(worker)
            with contextlib.suppress(GeneratorExit):
                while waiting:
                    worker = waiting.popleft()
                    result = worker.next_result(self._timeout)
                    if result is not END:
                        give_task(worker)
                        yield result
            if self._are_persistent and not self._idle:
                self._idle[:], self._owing, workers = workers, waiting, []
        finally:
            _stop(workers, os.getpid())


def _stop(workers: list[_Worker], parent: int) -> None:
    for worker in workers if os.getpid() == parent else ():
        worker.stop()
