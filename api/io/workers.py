"""Worker processes, each of which makes its share of a loader's batches ahead of time."""

from __future__ import annotations

import contextlib
import multiprocessing
import pickle
import queue
import random
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oarlock.eager.core import generator, places
from oarlock.eager.core.modes import ModeContext, mode

# What a stream gives in place of a batch once it has run out.
END = StopIteration
_POLL_SECONDS = 0.2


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


class _Failure(NamedTuple):
    kind: type[Exception]
    text: str


def _serve(
    info: WorkerInfo,
    fetch: Callable[[Any], Any],
    prepare: Callable[[int], None] | None,
    tasks: Any,
    results: Any,
) -> None:
    global _worker
    _worker, parent = info, multiprocessing.parent_process()
    mode.recorder = None
    random.seed(info.seed)
    np.random.seed(info.seed)
    # A forked process cannot use its parent's GPU.
    places.set_device("cpu")
    generator.set_counter(places.as_device("cpu"), random.getrandbits(63))
    try:
        if prepare is not None:
            prepare(info.id)
        while parent is not None and parent.is_alive():
            with contextlib.suppress(queue.Empty):
                # Pickled here: the queue's own thread would swallow an error.
                results.put(pickle.dumps(fetch(tasks.get(timeout=_POLL_SECONDS))))
    except Exception as error:
        kind = type(error) if type(error).__module__ == "builtins" else RuntimeError
        results.put(pickle.dumps(_Failure(kind, traceback.format_exc())))
    except KeyboardInterrupt:
        pass


class _Worker:
    def __init__(self, info: WorkerInfo, *functions: Any) -> None:
        # Forking lets a dataset hold lambdas, and spares the script a main guard.
        can_fork = "fork" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        self.number, self.tasks, self.results = info.id, context.Queue(), context.Queue()
        arguments = info, *functions, self.tasks, self.results
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        self.process.start()

    def next_result(self, timeout: float) -> Any:
        start = time.monotonic()
        while True:
            was_alive = self.process.is_alive()
            try:
                result = pickle.loads(self.results.get(timeout=_POLL_SECONDS))
                break
            except queue.Empty:
                if not was_alive:
                    message = f"Worker {self.number} died with status {self.process.exitcode}."
                    raise RuntimeError(message) from None
                if timeout and time.monotonic() - start > timeout:
                    raise RuntimeError(
                        f"Worker {self.number} gave no batch in {timeout} s."
                    ) from None
        if isinstance(result, _Failure):
            raise result.kind(f"In DataLoader worker {self.number}:\n{result.text}")
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.tasks.cancel_join_thread()
        self.tasks.close()


def in_workers(
    fetch: Callable[[Any], Any],
    tasks: Iterator[Any],
    dataset: Any,
    count: int,
    ahead: int,
    prepare: Callable[[int], None] | None,
    timeout: float,
) -> Iterator[Any]:
    """Yield ``fetch(task)`` for each task, in order. A worker that gives `END` gets no more."""
    # In static mode too, the seed is drawn now, and is no part of the program.
    with ModeContext("recorder", None):
        seed = int(generator.random_bits((), places.as_device("cpu"))) % 2**31
    workers: list[_Worker] = []
    waiting: deque[_Worker] = deque()

    def give_task(worker: _Worker) -> None:
        task = next(tasks, END)
        if task is not END:
            worker.tasks.put(task)
            waiting.append(worker)

    try:
        for number in range(count):
            workers.append(
                _Worker(WorkerInfo(number, count, dataset, seed + number), fetch, prepare)
            )
        for worker in workers * ahead:
            give_task(worker)
        while waiting:
            worker = waiting.popleft()
            result = worker.next_result(timeout)
            if result is not END:
                give_task(worker)
                yield result
    finally:
        for worker in workers:
            worker.stop()
