"""Datasets, loaders, metrics, `Model` and the command line."""

import multiprocessing
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.special
import scipy.stats

import oarlock as paddle
from oarlock import callbacks, io, metric, nn


class Squares(io.Dataset):
    def __init__(self, on_read=lambda index: None):
        self.on_read = on_read

    def __len__(self):
        return 7

    def __getitem__(self, index):
        self.on_read(index)
        return np.float32([index**2]), {"index": index, "name": f"n{index}"}


class Stream(io.IterableDataset):
    def __iter__(self):
        worker = io.get_worker_info()
        return iter(range(7) if worker is None else range(worker.id, 7, worker.num_workers))


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_come_in_order_with_their_structure(workers):
    loader = io.DataLoader(Squares(), batch_size=3, num_workers=workers)
    batches = list(loader)
    assert [fields["index"].tolist() for _, fields in batches] == [[0, 1, 2], [3, 4, 5], [6]]
    assert len(loader) == 3 and batches[2][0].tolist() == [[36]] and batches[2][1]["name"] == ["n6"]
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("workers", "wanted"), [(0, [[0, 1], [2, 3], [4, 5]]), (2, [[0, 2], [1, 3], [4, 6]])]
)
def test_a_stream_is_shared_among_workers(workers, wanted):
    loader = io.DataLoader(Stream(), batch_size=2, drop_last=True, num_workers=workers)
    assert [batch.tolist() for batch in list(loader)] == wanted


@pytest.mark.parametrize(
    ("on_read", "error", "message"),
    [
        (lambda index: 1 // (index - 4), ZeroDivisionError, "by zero"),
        (lambda index: os._exit(3), RuntimeError, "died with status 3"),
        (lambda index: time.sleep(60), RuntimeError, "no batch in"),
    ],
)
def test_a_failing_worker_raises_and_leaves_no_process(on_read, error, message):
    timeout = 0.1 if "no batch" in message else 0
    with pytest.raises(error, match=message):
        list(io.DataLoader(Squares(on_read), num_workers=2, timeout=timeout))
    assert not multiprocessing.active_children()


def test_samplers_and_splits_cover_the_data():
    np.random.seed(0)
    shuffled = sum(io.BatchSampler(range(20), shuffle=True, batch_size=6), [])
    assert shuffled != sorted(shuffled) == list(range(20))
    shares = [list(io.DistributedBatchSampler(range(7), 3, 2, rank)) for rank in (0, 1)]
    assert shares == [[[0, 1, 2], [6]], [[3, 4, 5], [0]]]
    assert set(io.WeightedRandomSampler([0, 1, 0, 3], 50)) == {1, 3}
    parts = io.random_split(range(7), [0.5, 0.5])
    assert [len(part) for part in parts] == [4, 3]
    assert sorted(io.ConcatDataset(parts)) == list(range(7))
    assert io.ComposeDataset([io.TensorDataset([[1, 2], [3, 4]]), [5, 6]])[1] == (2, 4, 6)


def test_metrics():
    scores, labels = (
        paddle.to_tensor([[0.1, 0.7, 0.2], [0.5, 0.3, 0.2]]),
        paddle.to_tensor([[1], [1]]),
    )
    accuracy = metric.Accuracy(topk=(1, 2))
    accuracy.update(accuracy.compute(scores, labels))
    assert accuracy.accumulate() == [0.5, 1] and metric.accuracy(scores, labels).item() == 0.5
    chances, truth = np.array([0.9, 0.8, 0.6, 0.6, 0.2, 0.7]), np.array([1, 0, 1, 0, 1, 0])
    measures = metric.Precision(), metric.Recall(), metric.Auc()
    for measure, given in zip(measures, (chances, chances, np.stack([1 - chances, chances], 1))):
        measure.update(given, truth)
    wins = scipy.stats.mannwhitneyu(chances[truth == 1], chances[truth == 0]).statistic
    assert [x.accumulate() for x in measures] == pytest.approx([2 / 5, 2 / 3, wins / 9])


def new_model(rate):
    paddle.seed(0)
    model = paddle.Model(nn.Linear(2, 2))
    model.prepare(
        paddle.optimizer.SGD(rate, model.parameters()), nn.CrossEntropyLoss(), metric.Accuracy()
    )
    return model


POINTS = np.float32(np.random.default_rng(0).normal(size=(32, 2)))
SIDES = np.int64(POINTS[:, :1] > POINTS[:, 1:])
DATA = io.TensorDataset([POINTS, SIDES])


def test_fit_equals_a_loop_written_out(capsys):
    model, plain = (new_model(paddle.optimizer.lr.ExponentialDecay(2.0, 0.9)) for _ in range(2))
    model.fit(DATA, batch_size=8, epochs=3, shuffle=False, verbose=0)
    for x, y in list(io.DataLoader(DATA, batch_size=8)) * 3:
        nn.functional.cross_entropy(plain.network(x), y).backward()
        plain._optimizer.step()
        plain._optimizer.clear_grad()
        plain._optimizer._learning_rate.step()
    np.testing.assert_allclose(model.network.weight, plain.network.weight, 1e-4)
    (scores,) = model.predict(DATA, 8, stack_outputs=True, verbose=0)
    assert (
        model.evaluate(DATA, 8, verbose=0)["acc"] == (scores.argmax(1) == SIDES[:, 0]).mean() > 0.9
    )
    assert capsys.readouterr().out == ""


def test_fit_shows_progress_and_stops_early(capsys):
    new_model(0.0).fit(
        DATA, DATA, 8, epochs=9, verbose=1, callbacks=callbacks.EarlyStopping(patience=2)
    )
    text = capsys.readouterr().out
    assert "Epoch 3/9" in text and "Epoch 4/9" not in text and "step 4/4 [===" in text


def test_summary_counts_parameters_and_leaves_the_mode(capsys):
    net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4))
    assert paddle.summary(net, (None, 3)) == {"total_params": 32, "trainable_params": 24}
    assert (
        "[1, 4]" in capsys.readouterr().out and net[1].training and not net[0]._forward_post_hooks
    )


def test_summary_gives_a_recurrent_layer_one_row(capsys):
    paddle.summary(nn.GRU(2, 3), (1, 5, 2))
    assert "Cell" not in (table := capsys.readouterr().out) and "GRU-1" in table


def test_the_command_runs_an_unedited_script(tmp_path):
    (tmp_path / "helper.py").write_text("from paddle.nn.functional import relu")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, helper, paddle\n"
        "print(__name__, sys.argv[1:], helper.relu(paddle.to_tensor([-1, 2])).tolist())\n"
        "import paddle.absent\n"
    )
    command = [sys.executable, "-m", "oarlock", "run", script, "--version"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "__main__ ['--version'] [0, 2]\n" and done.returncode == 1
    assert "Oarlock does not have paddle.absent" in done.stderr and "runpy" not in done.stderr


def test_a_loader_with_workers_feeds_a_program():
    program = paddle.static.Program()
    paddle.enable_static()
    with paddle.static.program_guard(program, paddle.static.Program()):
        x, y = paddle.static.data("x", [None, 2]), paddle.static.data("y", [None, 1], "int64")
        total = x.sum()
        loader = io.DataLoader(DATA, [x, y], return_list=False, batch_size=16, num_workers=2)
        totals = [paddle.static.Executor().run(program, feed, [total])[0] for feed in loader()]
    np.testing.assert_allclose(totals, POINTS.reshape(2, -1).sum(1), 1e-5)


def test_batches_of_a_reader():
    assert list(paddle.batch(lambda: range(5), 2)()) == [[0, 1], [2, 3], [4]]
    assert list(paddle.batch(lambda: range(5), 2, drop_last=True)()) == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="positive"):
        paddle.batch(list, 0)


def test_the_plain_samplers_and_datasets():
    class Backwards(io.Sampler):
        def __iter__(self):
            return reversed(list(io.SequenceSampler(self.data_source)))

    assert list(io.BatchSampler(sampler=Backwards("abc"), batch_size=2)) == [[2, 1], [0]]
    assert sorted(io.SubsetRandomSampler([7, 3])) == [3, 7]
    drawn = io.RandomSampler("ab", replacement=True, num_samples=40)
    assert len(list(drawn)) == drawn.num_samples == 40 and set(drawn) == {0, 1}
    assert list(io.Subset("abc", [2, 0])) == ["c", "a"]
    assert list(io.ChainDataset([Stream(), Stream()])) == [*range(7)] * 2
    assert io.default_collate_fn([(1, "a"), (2, "b")])[1] == ["a", "b"]
    shares = io.DistributedBatchSampler(range(20), 20, 1, 0, shuffle=True)
    first, second = list(shares), list(shares)
    shares.set_epoch(0)
    assert list(shares) == first != second


def test_single_batches_and_a_metric_of_ones_own():
    class Count(metric.Metric):
        total = 0
        name, reset = lambda self: "count", lambda self: None

        def update(self, scores, labels):
            self.total += len(labels)
            return self.total

        def accumulate(self):
            return self.total

    model = paddle.Model(nn.Linear(2, 2))
    model.prepare(paddle.optimizer.SGD(0.5, model.parameters()), nn.CrossEntropyLoss(), Count())
    (scores,) = model.predict_batch(POINTS)
    wanted = -np.take_along_axis(scipy.special.log_softmax(scores, 1), SIDES, 1).mean()
    (before,), counts = model.train_batch(POINTS, SIDES)
    (after,), _ = model.eval_batch(POINTS, SIDES)
    assert after < before == pytest.approx(wanted) and counts == [32]


def test_callbacks_hear_each_event_in_order():
    heard = []
    events = """
        on_train_begin on_epoch_begin on_train_batch_begin on_train_batch_end on_epoch_end
        on_eval_begin on_eval_batch_begin on_eval_batch_end on_eval_end on_train_end
        set_model set_params
        on_predict_begin on_predict_batch_begin on_predict_batch_end on_predict_end
    """.split()
    methods = {name: lambda self, *_, name=name: heard.append(name) for name in events}
    listener, model = type("Listener", (callbacks.Callback,), methods)(), new_model(0.1)
    model.fit(DATA, DATA, 32, verbose=0, callbacks=listener)
    model.predict(DATA, 32, verbose=0, callbacks=listener)
    assert heard == ["set_model", "set_params", *events]


def test_the_supplied_callbacks(tmp_path, capsys):
    model, schedule = new_model(1e-9), paddle.optimizer.lr.ExponentialDecay(1.0, 0.5)
    chosen = [
        callbacks.ReduceLROnPlateau(factor=0.5, patience=1, verbose=0),
        callbacks.ModelCheckpoint(2, tmp_path),
        callbacks.ProgBarLogger(verbose=0),
    ]
    model.fit(DATA, DATA, 16, epochs=3, callbacks=chosen)
    assert model._optimizer.get_lr() == 1e-9 / 4 and capsys.readouterr().out == ""
    assert {path.stem for path in tmp_path.iterdir()} == {"0", "2", "final"}
    by_epoch = callbacks.LRScheduler(by_step=False, by_epoch=True)
    new_model(schedule).fit(DATA, None, 16, epochs=2, verbose=0, callbacks=by_epoch)
    assert schedule() == 0.25
