"""What each rank does in the tests of `distributed`. The argument names a function here."""

import copy
import hashlib
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from modes import assert_same, tensor

import oarlock as paddle
from oarlock import distributed, nn
from oarlock.distributed import fleet
from oarlock.executor import mpi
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


def other_collectives(rank):
    """Three ranks, of which the outer two form a group."""
    outer, (job, env) = (
        distributed.new_group([2, 0]),
        (distributed.get_group(), distributed.ParallelEnv()),
    )
    assert isinstance(job, distributed.Group)
    assert (outer.rank, outer.is_member()) == ([0, -1, 1][rank], rank != 1)
    assert (outer.get_group_rank(2), outer.get_global_rank(1), job.nranks) == (1, 2, 3)
    assert (env.rank, env.nranks) == (rank, 3) == (int(os.environ["PADDLE_TRAINER_ID"]), 3)
    # In pieces, as a message of 2 GiB would be.
    mpi.MOST_BYTES = 24

    def on_tensors(x):
        results = [x.clone() for _ in range(5)] + [x[:1].clone(), x[:1].clone(), [], []]
        distributed.all_reduce(results[0], group=outer, sync_op=False).wait()
        distributed.stream.broadcast(results[1], 2, outer, use_calc_stream=True)
        distributed.reduce(results[2], 1, distributed.ReduceOp.MIN)
        distributed.alltoall_single(results[3], x)
        distributed.all_reduce(results[4], distributed.ReduceOp.AVG)
        distributed.scatter(results[5], x.split(3) if rank == 1 else None, 1)
        distributed.reduce_scatter(results[6], x.split(3))
        distributed.gather(x, results[7], 2)
        distributed.alltoall(results[8], x.unbind())
        return results

    rows = np.arange(9.0).reshape(3, 3)
    own = rows[rank]
    wanted = [own if rank == 1 else rows[0] + rows[2], own if rank == 1 else rows[2]]
    wanted += [rows[0] if rank == 1 else own, rows[:, rank], rows[1], rows[1, [rank]]]
    wanted += [rows.sum(0)[[rank]], rows if rank == 2 else [], rows[:, rank]]
    for function in (on_tensors, paddle.jit.to_static(on_tensors, full_graph=True)):
        for found, expected in zip(function(paddle.to_tensor(own)), wanted, strict=True):
            np.testing.assert_array_equal(np.array(found), expected)
    mpi.MOST_BYTES = 2**30

    uneven = paddle.zeros([6])
    sent = paddle.full([3 * rank + 3], rank)
    distributed.stream.alltoall_single(uneven, sent, [1, 2, 3], [rank + 1] * 3)
    assert uneven.tolist() == [0, 1, 1, 2, 2, 2]
    for op in (distributed.ReduceOp.MAX, distributed.ReduceOp.MIN):
        x = paddle.to_tensor([np.nan if rank == each else 1.0 for each in range(3)])
        distributed.all_reduce(x, op)
        assert x.isnan().all()

    gathered, shared, part = [], [rank, None], []
    distributed.all_gather_object(gathered, {"rank": rank})
    distributed.broadcast_object_list(shared, 1)
    distributed.scatter_object_list(part, ["a", "b", "c"] if rank == 0 else None)
    assert (gathered[2], shared, part) == ({"rank": 2}, [1, None], ["abc"[rank]])

    # Round a ring, with messages too large for MPI to buffer.
    mine, got = paddle.full([10**6], rank), paddle.zeros([10**6])
    calls = (distributed.isend, mine, (rank + 1) % 3), (distributed.irecv, got, (rank - 1) % 3)
    for task in distributed.batch_isend_irecv([distributed.P2POp(*call) for call in calls]):
        assert task.wait() and task.is_completed()
    assert (got == (rank - 1) % 3).all()

    # A message is received in the group that it was sent in, whatever came before it.
    inner = distributed.new_group([0, 1])
    if rank == 0:
        distributed.isend(paddle.full([1], 1), 1)
        distributed.isend(paddle.full([1], 2), 1, inner)
    elif rank == 1:
        first, second = paddle.zeros([1]), paddle.zeros([1])
        distributed.recv(first, 0, inner)
        distributed.recv(second, 0)
        assert (first.item(), second.item()) == (2, 1)

    if rank == 0:
        distributed.send(mine + 7, 1)
        distributed.isend(mine, 2)  # Never received.
    elif rank == 1:
        distributed.recv(got, 0, sync_op=False)
        distributed.wait(got)
        assert (got == 7).all()
    assert distributed.is_available() and distributed.get_backend() == "MPI"
    distributed.destroy_process_group()


def replicas(rank):
    narrow = nn.Linear(1, 1, weight_attr=nn.initializer.Constant(0.5)).astype("float16")
    wrapped = copy.deepcopy(paddle.DataParallel(narrow))
    wrapped.scale_loss(wrapped(paddle.full([1], 40000 + 64 * rank, "float16"))).backward()
    wrapped.apply_collective_grads()
    assert wrapped.parameters()[0].grad.item() == 40032

    from oarlock.distributed.parallel import sync_params_buffers

    net = nn.Sequential(*(nn.Linear(1, 1, nn.initializer.Constant(rank), False) for _ in range(3)))
    net[1].weight.no_sync = net[2].weight.is_distributed = True
    sync_params_buffers(net, src_rank=1, is_model_parallel=True)
    assert [x.item() for x in net.parameters()] == [1, rank, rank]
    with pytest.raises(NotImplementedError, match="is_moe_sharding_parallel"):
        sync_params_buffers(net, is_moe_sharding_parallel=True)
    paddle.DataParallel(net)
    assert [x.item() for x in net.parameters()] == [1, rank, 0]
    (sum(net.parameters()) * rank).sum().backward()
    assert [x.grad.item() for x in net.parameters()] == [0.5, rank, 0.5]

    # The last layer's bucket leaves before the first layer has its gradient.
    events, exchange = [], world.exchange
    world.exchange = lambda x, kind, route: events.append(kind) or exchange(x, kind, route)
    net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    paddle.DataParallel(net, comm_buffer_size=1e-9)
    hidden = net[0](tensor(1, 2))
    hidden.register_hook(lambda _: events.append("first layer"))
    events.clear()
    net[1](hidden).sum().backward()
    assert events == ["start"] * 2 + ["first layer"] + ["start"] * 2 + ["finish"] * 4
    world.exchange = exchange

    for how in ("eager", "layer", "step"):
        assert_same(normalise(how, rank), normalise("eager", None), 1e-4, 1e-5)
    fit_one_model(rank)


def normalise(how, rank):
    """Train through `fleet`, on shares of unequal size; for a rank of None, on the whole batch."""
    paddle.seed(0)
    net = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1D(2), nn.Tanh())
    optimizer, x = paddle.optimizer.SGD(0.1, parameters=net.parameters()), tensor(7, 3)
    if rank is not None:
        strategy = fleet.DistributedStrategy()
        strategy.hybrid_configs = {"dp_degree": 2, "mp_degree": 1}
        fleet.init(fleet.PaddleCloudRoleMaker(True), strategy=strategy)
        assert (fleet.worker_index(), fleet.is_first_worker()) == (rank, rank == 0)
        assert fleet.get_hybrid_communicate_group().get_data_parallel_world_size() == 2
        net = nn.SyncBatchNorm.convert_sync_batchnorm(net)
        net = paddle.jit.to_static(net, full_graph=True) if how == "layer" else net
        net, optimizer = fleet.distributed_model(net), fleet.distributed_optimizer(optimizer)
        x = x[2:] if rank else x[:2]
        fleet.barrier_worker()

    def step(x):
        ((net(x) - 1).square().sum() * (0.5 if rank is None else 1)).backward()
        optimizer.step()
        optimizer.clear_grad()

    step = paddle.jit.to_static(step, full_graph=True) if how == "step" else step
    for _ in range(3):
        step(x)
    return dict(net.state_dict())


def fit_one_model(rank):
    paddle.seed(rank)
    x, y = tensor(7, 3), paddle.to_tensor([[0], [1], [1], [0], [1], [0], [0]])
    net = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1D(2))
    model, data = paddle.Model(net), paddle.io.TensorDataset([x, y])
    optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    model.fit(data, batch_size=2, epochs=2, save_dir=sys.argv[2], verbose=0)
    saved = paddle.load(f"{sys.argv[2]}/final.pdparams")
    assert all(saved[key].equal_all(value) for key, value in net.state_dict().items())
    accuracy = model.evaluate(data, batch_size=2, verbose=0)["acc"]
    (scores,) = model.predict(data, 3, stack_outputs=True, verbose=0)
    assert accuracy == (scores.argmax(1) == y.numpy()[:, 0]).mean()


def inverse_of_sum(value):
    x = paddle.to_tensor(value * (1 + distributed.get_rank()))
    distributed.all_reduce(x)
    return 1 / x.item()


def trains_until_killed(rank):
    paddle.seed(rank)
    net = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 1))
    model = paddle.DataParallel(net)
    optimizer = paddle.optimizer.SGD(0.01, parameters=model.parameters())

    def step():
        model(paddle.randn([8, 256])).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        return hashlib.sha256(b"".join(x.numpy().tobytes() for x in net.parameters())).hexdigest()

    digests = [step() for _ in range(int(sys.argv[3]))]
    report = Path(sys.argv[2], f"{rank}.partial")
    report.write_text(json.dumps({"pid": os.getpid(), "digests": digests}))
    report.rename(report.with_suffix(".json"))
    while True:
        step()


def never_sends(rank):
    if rank == 0:
        distributed.recv(tensor(1), 1)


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
    if sys.argv[1] == "spawn":
        job = distributed.spawn(inverse_of_sum, [4], nprocs=2)
        assert job.join() and [results.get() for results in job.return_queues] == [1 / 12] * 2
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            distributed.spawn(inverse_of_sum, [0], nprocs=2)
    else:
        distributed.init_parallel_env()
        globals()[sys.argv[1]](distributed.get_rank())
