"""What each rank does in the tests of `distributed`. The argument names a function here."""

import sys

import numpy as np
import pytest
from modes import assert_same, tensor

import oarlock as paddle
from oarlock import distributed, nn
from oarlock.executor.mpi import world


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.head, self.unused = nn.Embedding(9, 4), nn.Linear(4, 1), nn.Linear(2, 2)

    def forward(self, ids):
        return self.head(paddle.tanh(self.table(ids)))


def train(how, is_parallel, rank):
    # The ranks start from different weights, and must all take those of rank 0.
    paddle.seed(rank if is_parallel else 0)
    net = paddle.jit.to_static(Net(), full_graph=True) if how == "layer" else Net()
    model = paddle.DataParallel(net, comm_buffer_size=1e-4) if is_parallel else net
    optimizer = paddle.optimizer.AdamW(0.05, parameters=model.parameters())

    def step(first, second):
        if is_parallel:
            with model.no_sync():
                model(first).mean().backward()
        else:
            model(first).mean().backward()
        loss = ((model(second) - 1) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if is_parallel:
            distributed.all_reduce(loss, distributed.ReduceOp.AVG)
        return loss

    step = paddle.jit.to_static(step, full_graph=True) if how == "step" else step
    batches = np.random.RandomState(0).randint(9, size=(5, 2, 8))
    mine = batches[:, :, 4 * rank : 4 * rank + 4] if is_parallel else batches
    losses = [float(step(*paddle.to_tensor(pair))) for pair in mine]
    return losses, dict(model.state_dict()), net.unused.weight.grad


def works(rank):
    want = train("eager", False, rank)
    for how in ("eager", "layer", "step"):
        assert_same(train(how, True, rank), want, rtol=1e-5)

    def collectives(x):
        parts, largest, narrow = [], x.clone(), x.astype("bfloat16")
        distributed.all_gather(parts, x)
        distributed.all_reduce(largest, distributed.ReduceOp.MAX)
        distributed.barrier()
        distributed.broadcast(narrow, 1)
        return parts, largest, narrow.astype("float32")

    for function in (collectives, paddle.jit.to_static(collectives, full_graph=True)):
        parts, largest, narrow = function(paddle.to_tensor([1.0 + rank, -rank]))
        assert [part.tolist() for part in parts] == [[1, 0], [2, -1]]
        assert largest.tolist() == [2, 0] and narrow.tolist() == [2, -1]
    assert list(paddle.io.DistributedBatchSampler(range(4), 2)) == [[2 * rank, 2 * rank + 1]]
    retry_does_not_communicate(rank)
    if rank == 0:
        from oarlock.executor.cpu.threads import thread_count

        print("threads", thread_count())


def retry_does_not_communicate(rank):
    @paddle.jit.to_static(full_graph=True)
    def f(x, limit):
        distributed.all_reduce(x)
        assert x.sum() < limit
        return x

    calls, exchange = [], world.exchange
    world.exchange = lambda *args: calls.append(1) or exchange(*args)
    x = paddle.ones([2])
    if rank == 1:
        with pytest.raises(AssertionError):
            f(x, paddle.to_tensor(0.0))
    else:
        f(x, paddle.to_tensor(9.0))
    assert x.tolist() == [2, 2] and f(x, paddle.to_tensor(9.0)).tolist() == [4, 4]
    assert len(calls) == 2


def raises(rank):
    if rank == 1:
        raise KeyError("only on rank 1")
    distributed.barrier()


def exits(rank):
    if rank == 1:
        sys.exit(3)
    distributed.barrier()


def disagrees(rank):
    distributed.all_reduce(tensor(2 + rank))


if __name__ == "__main__":
    distributed.init_parallel_env()
    assert distributed.get_world_size() == 2
    globals()[sys.argv[1]](distributed.get_rank())
