"""`Model`: the loops that train, evaluate and predict, around one compiled step."""

from __future__ import annotations

import inspect
import itertools
import os
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import numpy as np

from oarlock import amp, distributed, io
from oarlock._checkpoint import load, save
from oarlock.callbacks import Callback, Logs, LRScheduler, ModelCheckpoint, ProgBarLogger
from oarlock.eager.core import basic, conversion, recorder
from oarlock.eager.core.modes import no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import flatten, listed
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import Parameter
from oarlock.hapi.model_summary import summary
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.files.access import FilePath
from oarlock.metric import Metric
from oarlock.optimizer import Optimizer

Callbacks = Callback | Sequence[Callback] | None
Arrays = list[np.ndarray]


def _tensors(items: object) -> list[Tensor]:
    return [conversion.as_tensor(item) for item in listed(items)]


def _array(x: Any) -> np.ndarray:
    """Return values for NumPy, to which bfloat16 would come as bits."""
    is_bfloat16 = isinstance(x, Tensor) and x.dtype is dtypes.bfloat16
    return np.asarray(x.astype(dtypes.float32) if is_bfloat16 else x)


def _loader(
    data: Any, batch_size: int, num_workers: int, is_shared_out: bool = True, **options: Any
) -> Iterable[Any]:
    if not isinstance(data, io.Dataset):
        return data
    if isinstance(data, io.IterableDataset):
        options["shuffle"] = False
    elif is_shared_out and distributed.get_world_size() > 1:
        sampler = io.DistributedBatchSampler(data, batch_size, **options)
        return io.DataLoader(data, batch_sampler=sampler, num_workers=num_workers)
    return io.DataLoader(data, batch_size=batch_size, num_workers=num_workers, **options)


def _samples_shared_out(batches: Any) -> int | None:
    """Return the size of the dataset if each rank has a share of it, and otherwise None."""
    sampler = getattr(batches, "batch_sampler", None)
    is_shared = isinstance(sampler, io.DistributedBatchSampler) and distributed.get_world_size() > 1
    return len(batches.dataset) if is_shared else None


def _length(batches: Iterable[Any]) -> int | None:
    try:
        return len(batches) if isinstance(batches, Sized) else None
    except TypeError:
        return None


class _CallbackList:
    """The callbacks of one run, with the usual ones added."""

    def __init__(self, model: Model, given: Callbacks, *usual: Callback, **params: object) -> None:
        self._members = listed(given)
        kinds = [type(member) for member in self._members]
        self._members[:0] = [
            x for x in usual if not any(issubclass(kind, type(x)) for kind in kinds)
        ]
        for member in self._members:
            member.set_model(model)
            member.set_params({"metrics": ["loss", *model._metric_names()], **params})

    def notify(self, event: str, *details: object) -> None:
        for member in self._members:
            getattr(member, f"on_{event}")(*details)


class Model:
    """Trains, evaluates and runs `network`, converting each step with `to_static`.

    `inputs` and `labels` are `InputSpec`s, which say how a batch's fields are shared out. Without
    them the last field is the label. In a job of several processes they train one model, each on
    its share of a dataset, and rank 0 prints and saves.
    """

    # While the ranks evaluate their shares of a dataset: how many of its samples are to come.
    _samples_left: int | None = None

    def __init__(self, network: Layer, inputs: object = None, labels: object = None) -> None:
        if not recorder.in_dynamic_mode():
            raise NotImplementedError("Model compiles its own steps. Use it in eager mode.")
        self.network, self.stop_training = network, False
        self._inputs = list(inputs.values()) if isinstance(inputs, dict) else listed(inputs)
        self._labels = listed(labels)
        self._input_types: list[tuple[list[Any], dtypes.DType]] = []
        if distributed.get_world_size() > 1 and not isinstance(network, distributed.DataParallel):
            distributed.init_parallel_env()
            # Its hooks on the parameters do the work.
            distributed.DataParallel(network)
        self.prepare()

    def prepare(
        self,
        optimizer: Optimizer | None = None,
        loss: Callable[..., Any] | None = None,
        metrics: Metric | Sequence[Metric] | None = None,
        amp_configs: str | dict[str, Any] | None = None,
    ) -> None:
        """Choose how to train. `amp_configs` is a level, or settings of `amp`'s cast and scaler."""
        self._optimizer, self._loss, self._metrics = optimizer, loss, listed(metrics)
        scaling = (
            {"level": amp_configs or "O0"}
            if not isinstance(amp_configs, dict)
            else dict(amp_configs)
        )
        names = ("level", "dtype", "custom_white_list", "custom_black_list")
        self._casting: dict[str, Any] = {
            "level": "O1",
            **{name: scaling.pop(name) for name in names if name in scaling},
        }
        self._scaler = amp.GradScaler(self._casting["level"] != "O0", **scaling)
        if self._casting["level"] == "O2":
            amp.decorate(self.network, optimizer, "O2", self._casting.get("dtype", "float16"))
        from oarlock import jit  # Not before: a script with no Model need not load the tracer.

        self._train = jit.to_static(self._train_step)
        self._eval = jit.to_static(self._eval_step)
        self._predict = jit.to_static(self._outputs)

    def _outputs(self, inputs: list[Tensor]) -> list[Tensor]:
        with amp.auto_cast(**self._casting):
            outputs = listed(self.network(*inputs))
        return outputs if self._casting["level"] == "O0" else [basic.widen(x) for x in outputs]

    def _eval_step(
        self, inputs: list[Tensor], labels: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        outputs = self._outputs(inputs)
        return [] if self._loss is None else listed(self._loss(*outputs, *labels)), outputs

    def _train_step(
        self, inputs: list[Tensor], labels: list[Tensor], update: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        losses, outputs = self._eval_step(inputs, labels)
        self._scaler.scale(sum(losses[1:], losses[0])).backward()
        if update and self._optimizer is not None:
            self._scaler.minimize(self._optimizer)
            self._optimizer.clear_grad()
        return [loss.detach() for loss in losses], [output.detach() for output in outputs]

    def _given(self, inputs: object) -> list[Tensor]:
        """Return the network's inputs as tensors, and note their types for an export.

        There the batch may have any size, and so may each axis that has changed.
        """
        tensors = _tensors(inputs)
        types = [([None, *x.shape[1:]][: x.ndim], x.dtype) for x in tensors]
        for (shape, _), (earlier, _) in zip(types, self._input_types):
            if len(shape) == len(earlier):
                shape[:] = [size if size == old else None for size, old in zip(shape, earlier)]
        self._input_types = types
        return tensors

    def _measured(self, losses: list[Tensor], outputs: list[Tensor], labels: list[Tensor]) -> Any:
        arrays = [_array(loss) for loss in losses]
        found = [[*map(_array, listed(x.compute(*outputs, *labels)))] for x in self._metrics]
        if self._samples_left is not None:
            arrays, found = self._of_all_ranks(arrays, found, len(outputs[0]))
        values = [metric.update(*each) for metric, each in zip(self._metrics, found)]
        return (arrays, values) if values else arrays

    def _of_all_ranks(
        self, losses: Arrays, found: list[Arrays], size: int
    ) -> tuple[Arrays, list[Arrays]]:
        """Return the mean losses, and the rows for each metric, less those that pad the shares."""
        shares: list[Any] = []
        distributed.all_gather_object(shares, (losses, found, size))
        all_losses, all_found, sizes = zip(*shares)
        left, self._samples_left = self._samples_left, (self._samples_left or 0) - sum(sizes)

        def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
            if not all(part.ndim and len(part) == size for part, size in zip(parts, sizes)):
                raise ValueError("With several ranks, compute() must give a row for each sample.")
            return np.concatenate(parts)[:left]

        rows = [[*map(joined, zip(*of_metric))] for of_metric in zip(*all_found)]
        return [np.mean(each, 0) for each in zip(*all_losses)], rows

    def train_batch(self, inputs: object, labels: object = None, update: bool = True) -> Any:
        """Take one step, and return the losses; with metrics, also theirs for this batch."""
        if self._optimizer is None or self._loss is None:
            raise RuntimeError("Training needs an optimizer and a loss. Give them to prepare().")
        self.network.train()
        labels = _tensors(labels)
        return self._measured(*self._train(self._given(inputs), labels, update), labels)

    def eval_batch(self, inputs: object, labels: object = None) -> Any:
        """Like `train_batch`, in evaluation mode and with no step."""
        self.network.eval()
        labels = _tensors(labels)
        with no_grad():
            return self._measured(*self._eval(self._given(inputs), labels), labels)

    def predict_batch(self, inputs: object) -> list[np.ndarray]:
        """Return the network's outputs in evaluation mode."""
        self.network.eval()
        with no_grad():
            return [_array(output) for output in self._predict(self._given(inputs))]

    def _metric_names(self) -> list[str]:
        return [name for metric in self._metrics for name in listed(metric.name())]

    def _run(
        self,
        phase: str,
        batches: Iterable[Any],
        listeners: _CallbackList,
        limit: int | None,
        accumulated: int = 1,
    ) -> Logs:
        """Pass once over the batches, and return the last loss and the metrics of them all."""
        logs: Logs = {}
        for metric in self._metrics:
            metric.reset()
        for step, batch in enumerate(itertools.islice(batches, limit)):
            listeners.notify(f"{phase}_batch_begin", step, logs)
            fields = flatten(batch)
            count = len(self._inputs) or max(len(fields) - (len(self._labels) or 1), 1)
            if phase == "train":
                is_due = (step + 1) % accumulated == 0 or step + 1 == _length(batches)
                result = self.train_batch(fields[:count], fields[count:], is_due)
            else:
                result = self.eval_batch(fields[:count], fields[count:])
            if self._loss is not None:
                logs["loss"] = [float(x.mean()) for x in (result[0] if self._metrics else result)]
            values = [x for metric in self._metrics for x in listed(metric.accumulate())]
            logs.update(zip(self._metric_names(), values), step=step, batch_size=len(fields[0]))
            listeners.notify(f"{phase}_batch_end", step, logs)
        return logs

    def _evaluate(
        self, batches: Iterable[Any], listeners: _CallbackList, limit: int | None = None
    ) -> Logs:
        listeners.notify("eval_begin", {"steps": _length(batches)})
        self._samples_left = _samples_shared_out(batches)
        try:
            logs = self._run("eval", batches, listeners, limit)
        finally:
            self._samples_left = None
        listeners.notify("eval_end", logs)
        return {name: logs[name] for name in ("loss", *self._metric_names()) if name in logs}

    def fit(
        self,
        train_data: object = None,
        eval_data: object = None,
        batch_size: int = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train on a dataset, or on batches, for `epochs` or at most `num_iters` steps."""
        batches = _loader(train_data, batch_size, num_workers, shuffle=shuffle, drop_last=drop_last)
        held_out = _loader(eval_data, batch_size, num_workers)
        usual = (
            ProgBarLogger(log_freq, verbose),
            LRScheduler(),
            ModelCheckpoint(save_freq, save_dir),
        )
        listeners = _CallbackList(
            self, callbacks, *usual, epochs=epochs, steps=_length(batches), save_dir=save_dir
        )
        self.stop_training = False
        logs: Logs = {}
        listeners.notify("train_begin", logs)
        for epoch in range(epochs):
            listeners.notify("epoch_begin", epoch, {})
            logs = self._run("train", batches, listeners, num_iters, accumulate_grad_batches)
            self._align_statistics()
            listeners.notify("epoch_end", epoch, logs)
            if held_out is not None and epoch % eval_freq == 0:
                self._evaluate(held_out, listeners)
            if num_iters is not None:
                num_iters -= logs.get("step", -1) + 1
            if self.stop_training or num_iters == 0:
                break
        listeners.notify("train_end", logs)
        # So that any rank can load what rank 0 has saved.
        distributed.barrier()

    def _align_statistics(self) -> None:
        """Give every rank what rank 0 keeps beside the trained weights, such as running means."""
        for tensor in Layer.state_dict(self.network, use_hook=False).values():
            if tensor.stop_gradient and distributed.get_world_size() > 1:
                distributed.broadcast(tensor, 0)

    def evaluate(
        self,
        eval_data: object,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        num_iters: int | None = None,
    ) -> Logs:
        """Return the metrics over the data and, as in Paddle, the loss of its last batch."""
        listeners = _CallbackList(self, callbacks, ProgBarLogger(log_freq, verbose))
        return self._evaluate(_loader(eval_data, batch_size, num_workers), listeners, num_iters)

    def predict(
        self,
        test_data: object,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Callbacks = None,
    ) -> list[Any]:
        """Return, for each output, its arrays batch by batch, or with `stack_outputs` joined."""
        batches, results = _loader(test_data, batch_size, num_workers, is_shared_out=False), []
        listeners = _CallbackList(self, callbacks, ProgBarLogger(1, verbose))
        listeners.notify("predict_begin", {"steps": _length(batches)})
        for step, batch in enumerate(batches):
            listeners.notify("predict_batch_begin", step, {})
            results.append(
                self.predict_batch(flatten(batch)[: len(self._inputs) or self._input_count()])
            )
            listeners.notify("predict_batch_end", step, {})
        listeners.notify("predict_end", {})
        return [np.concatenate(parts) if stack_outputs else parts for parts in zip(*results)]

    def _input_count(self) -> int | None:
        """Return how many inputs `forward` needs, or None if it takes any number."""
        found = inspect.signature(self.network.forward).parameters.values()
        return (
            sum(x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD for x in found) or None
        )

    def save(self, path: FilePath, training: bool = True) -> None:
        """Write ``path.pdparams``, ``.pdopt`` and ``.pdscaler``; or export with `jit.save`."""
        if distributed.get_rank():
            return
        if not training:
            from oarlock import jit, static

            seen = [static.InputSpec(*each) for each in self._input_types]
            network = self.network
            inner = network._layers if isinstance(network, distributed.DataParallel) else network
            jit.save(inner, path, self._inputs or seen or None)
            return
        save(self.network.state_dict(), f"{path}.pdparams")
        if self._optimizer is not None:
            save(self._optimizer.state_dict(), f"{path}.pdopt")
        if self._scaler.is_enable():
            save(self._scaler.state_dict(), f"{path}.pdscaler")

    def load(
        self, path: FilePath, skip_mismatch: bool = False, reset_optimizer: bool = False
    ) -> None:
        """Read what `save` wrote. Unless `skip_mismatch`, every weight must be there, and fit."""
        path = os.fspath(path).removesuffix(".pdparams").removesuffix(".pdopt")
        state = load(f"{path}.pdparams")
        for name, own in () if skip_mismatch else self.network.state_dict().items():
            if name not in state or list(state[name].shape) != own.shape:
                raise ValueError(f"{path}.pdparams has no {name} of shape {own.shape}.")
        self.network.set_state_dict(state)
        if self._optimizer is not None and not reset_optimizer and os.path.exists(f"{path}.pdopt"):
            self._optimizer.set_state_dict(load(f"{path}.pdopt"))
        if not reset_optimizer and os.path.exists(f"{path}.pdscaler"):
            self._scaler.load_state_dict(load(f"{path}.pdscaler", return_numpy=True))

    def parameters(self) -> list[Parameter]:
        """Return the network's parameters."""
        return self.network.parameters()

    def summary(
        self, input_size: object = None, dtype: DTypeLike | Sequence[DTypeLike] | None = None
    ) -> dict[str, int]:
        """Print the network's layers, and return the numbers of its parameters."""
        return summary(self.network, input_size or self._inputs or None, dtype)
