"""A `DataLoader` reports what went wrong, and neither hangs nor ends early."""

import multiprocessing
import os
import signal

import numpy as np
import pytest

import oarlock as paddle


class Items(paddle.io.Dataset):
    def __init__(self, get):
        self.get = get

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return self.get(index)


class BadRecord(Exception):
    pass


class NeedsTwo(KeyError):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def loader_that_raises(error, workers):
    def get(index):
        if index == 3:
            raise error
        return np.zeros(2)

    return paddle.io.DataLoader(Items(get), num_workers=workers)


@pytest.mark.parametrize("workers", [0, 2])
def test_stop_iteration_is_no_end_of_the_data(workers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loader_that_raises(StopIteration(), workers))


@pytest.mark.parametrize(
    "error",
    [BadRecord(3), FileNotFoundError(2, "gone", "a.png"), UnicodeDecodeError("a", b"x", 0, 1, "b")],
)
def test_the_workers_own_error_arrives_with_its_traceback(error):
    with pytest.raises(type(error)) as caught:
        list(loader_that_raises(error, 1))
    assert str(caught.value) == str(error) and "raise error" in str(caught.value.__cause__)


@pytest.mark.parametrize(
    ("error", "kind"), [(NeedsTwo(1, 2), KeyError), (SystemExit(0), RuntimeError)]
)
def test_an_error_that_cannot_travel_is_named(error, kind):
    with pytest.raises(kind, match=type(error).__name__):
        list(loader_that_raises(error, 1))


@pytest.mark.parametrize(("sent", "text"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "no batch")])
def test_a_worker_that_stops_in_the_middle_of_a_batch(sent, text):
    others = set(multiprocessing.active_children())
    batches = iter(paddle.io.DataLoader(Items(lambda _: np.zeros(10**6)), num_workers=1, timeout=2))
    next(batches)
    (worker,) = set(multiprocessing.active_children()) - others
    os.kill(worker.pid, sent)
    with pytest.raises(RuntimeError, match=text):
        list(batches)


class Counting(paddle.io.Dataset):
    """Gives each index with its process, the reads that it has seen, and a random number."""

    reads = 0

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.reads += 1
        return np.array([index, os.getpid(), self.reads, np.random.randint(10**9)])


def test_persistent_workers_keep_their_state_and_draw_as_new_ones_do():
    passes = {}
    for persists in (False, True):
        paddle.seed(1)
        loader = paddle.io.DataLoader(Counting(), num_workers=2, persistent_workers=persists)
        passes[persists] = [np.concatenate([*loader]).T.tolist() for _ in range(2)]
    (first, second), (_, fresh) = passes[True], passes[False]
    assert second[1] == first[1] and second[2] == [4, 4, 5, 5, 6, 6]
    assert fresh[2] == [1, 1, 2, 2, 3, 3] and second[3] == fresh[3] != first[3]
    del loader
    for pid in second[1]:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_persistent_workers_start_each_pass_from_its_beginning():
    class Stream(paddle.io.IterableDataset):
        def __iter__(self):
            return (np.array([index, os.getpid()]) for index in range(5))

    loader = paddle.io.DataLoader(Stream(), num_workers=1, persistent_workers=True)
    _, pid = next(iter(loader))[0].tolist()
    assert np.concatenate([*loader]).tolist() == [[index, pid] for index in range(5)]
    assert [(int(a[0, 0]), int(b[0, 0])) for a, b in zip(loader, loader)] == [*zip(*[range(5)] * 2)]
