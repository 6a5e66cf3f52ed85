"""Making a saved model of an export."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Collection, Mapping
from typing import Any, BinaryIO

import numpy as np

from oarlock._translation import operations  # noqa: F401  # It fills the table.
from oarlock._translation.blocks import Translator
from oarlock._translation.recording import ExportRecorder
from oarlock.eager.core import handles
from oarlock.eager.core.modes import ModeContext, defaults
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import CPU
from oarlock.ir.assumptions import assuming
from oarlock.ir.files import access
from oarlock.ir.files.models import Computation, SavedModel, TensorSlot, Weight, weight_inputs
from oarlock.ir.files.paddle import exports
from oarlock.ir.files.paddle.program import Declared, Program
from oarlock.ir.graph import Graph, TensorType, Value
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.sizes import Dim

# Loops are recorded more than once, so nested ones could take a time that the file does not show.
_MOST_NODES, _MOST_NODES_PER_OPERATION = 20_000, 200


# Axes of the inputs, as pairs of positions, whose sizes may vary whatever the file says.
Axes = Collection[tuple[int, int]]


def load_export(file: str, weights: str | None = None, free: Axes = ()) -> SavedModel:
    """Return the model of a program's file, with the weights that lie beside it, or those given."""
    with access.open_existing(file) as program:
        return read_export(program, weights or exports.weights_beside(file), file, free)


def read_export(
    source: BinaryIO, weights: str | BinaryIO, name: str, free: Axes = ()
) -> SavedModel:
    """Return the model of an open program, or raise `FileFormatError`."""
    with access.reading(name):
        program = exports.read_program(source)
        for position, axis in free:
            shape, dtype = program.types[variable := program.feeds[position][1]]
            program.types[variable] = Declared((*shape[:axis], -1, *shape[axis + 1 :]), dtype)
        count = sum(1 for _ in program.block.walk())
        recorder = ExportRecorder(_MOST_NODES + _MOST_NODES_PER_OPERATION * count)
        translator = Translator(program, recorder, os.path.basename(name))
        arrays = exports.read_weights(program, weights)
        outer_device, defaults.device = defaults.device, CPU
        try:
            with (
                ModeContext("recorder", recorder),
                ModeContext("grad_enabled", False),
                ModeContext("autocast", None),
                assuming(None),
            ):
                return _record(program, arrays, translator, recorder)
        finally:
            defaults.device = outer_device


def _weights(program: Program, arrays: Mapping[str, np.ndarray]) -> list[Weight]:
    weights: dict[str, Weight] = {}
    for name, array in arrays.items():
        key = name.replace(".", "_")
        while key in weights:
            key += "_"
        stored = program.weights[name]
        is_float = program.types[stored.variable].dtype.is_differentiable
        kind = "buffer" if not is_float else "trainable" if stored.is_trainable else "frozen"
        weights[key] = Weight(name, [key], kind, array)
    return list(weights.values())


def _record(
    program: Program,
    arrays: Mapping[str, np.ndarray],
    translator: Translator,
    recorder: ExportRecorder,
) -> SavedModel:
    inputs = []
    for name, variable in program.feeds:
        shape, dtype = program.types[variable]
        inputs.append(
            Value(TensorType(tuple(Dim.fresh() if n < 0 else n for n in shape), dtype), name)
        )
    weights = _weights(program, arrays)
    stored = dict(zip((program.weights[name].variable for name in arrays), weight_inputs(weights)))
    given = [*zip((variable for _, variable in program.feeds), inputs), *stored.items()]
    start = {name: recorder.new_tensor(recorder.add_input(value), CPU) for name, value in given}
    variables = ChainMap[str, Any]({}, start)
    translator.run(program.block, variables)

    def value_of(x: Any) -> Value:
        access.require(isinstance(x, Tensor), "one of its outputs is no tensor.")
        return recorder.visible(handles.read(x), CPU)

    outputs = [value_of(variables.get(variable)) for _, variable in program.fetches]
    latest = {value: value_of(variables[variable]) for variable, value in stored.items()}
    latest[recorder.counter_input] = value_of(recorder.counter)
    updates = {old: new for old, new in latest.items() if new is not old}
    access.require(all(a.type == b.type for a, b in updates.items()), "it resizes a weight.")
    graph = Graph([*inputs, *latest], recorder.scopes[0].nodes, outputs, updates)
    results = [TensorSlot(position) for position in range(len(outputs))]
    computation = Computation(eliminate_dead_code(graph), results if results[1:] else results[0])
    arguments = [TensorSlot(position) for position in range(len(inputs))]
    names = [name for name, _ in program.fetches]
    return SavedModel(inputs, arguments, weights, computation, computation, output_names=names)
