"""Saving and loading a `Program`'s state, and the program itself for inference."""

from __future__ import annotations

import dataclasses
import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import conversion, handles
from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.helpers import Tensors, as_list
from oarlock.executor.devices import CPU
from oarlock.ir.files import access, models, pickles
from oarlock.ir.files.access import FilePath
from oarlock.ir.files.models import Computation, SavedModel, TensorSlot, Weight
from oarlock.ir.graph import Graph, Value, symbols_in
from oarlock.ir.sizes import Dim
from oarlock.static.control_flow.replaying import call_model
from oarlock.static.programs.execution import Executor, program_graph
from oarlock.static.programs.program import (
    RANDOM_COUNTER,
    Program,
    ProgramRecorder,
    State,
    activated,
    data,
    default_main_program,
)
from oarlock.static.programs.scope import global_scope

__tracer_trusts__ = True


def save(program: Program, model_path: FilePath, protocol: int = 4) -> None:
    """Write the parameters to ``model_path.pdparams``, and any other state to ``.pdopt``."""
    forbid_tracing("static.save()")
    if protocol not in (2, 3, 4):
        raise ValueError(f"protocol must be 2, 3 or 4, not {protocol!r}.")
    states = {".pdparams": program.state_dict("param"), ".pdopt": program.state_dict("opt")}
    for suffix, state in states.items():
        with access.replacing(access.file_name(model_path, suffix)) as file:
            pickle.dump({name: x.numpy() for name, x in state.items()}, file, protocol)


def load(
    program: Program,
    model_path: FilePath,
    executor: Executor | None = None,
    var_list: Sequence[Tensor] | None = None,
) -> None:
    """Give all the state of `program`, or `var_list`, the values that `save` wrote."""
    saved = load_program_state(model_path, var_list)
    missing = [name for name in _states(program) if name not in saved]
    if missing and var_list is None:
        raise ValueError(
            f"{os.fspath(model_path)} has no value for {missing}. Build the program as it was "
            "then, under unique_name.guard(), or choose what to load with var_list."
        )
    set_program_state(program, saved)


def load_program_state(
    model_path: FilePath, var_list: Sequence[Tensor] | None = None
) -> dict[str, np.ndarray]:
    """Return the arrays that `save` wrote, by name: all, or those of `var_list`."""
    forbid_tracing("static.load_program_state()")
    prefix = os.fspath(model_path).removesuffix(".pdparams").removesuffix(".pdopt")
    saved = {}
    for name in [f"{prefix}.pdparams", *filter(os.path.exists, [f"{prefix}.pdopt"])]:
        with access.reading(name), access.open_existing(name) as file:
            state = pickles.read_pickle(file)
            # An eager layer's file is keyed by attribute paths, and has a table of the names.
            names = state.pop(pickles.NAMES, None) or {key: key for key in state}
            saved.update({new: access.typed(state[old], np.ndarray) for old, new in names.items()})
    wanted = list(saved) if var_list is None else [x.name for x in var_list]
    if missing := [name for name in wanted if name not in saved]:
        raise ValueError(f"{prefix} has no value for {missing}.")
    return {name: saved[name] for name in wanted}


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Store the entries of `state_dict` that `program` has, once all are known to fit."""
    states, fitted = _states(program), {}
    with activated(None):
        for name in states.keys() & state_dict.keys():
            value, wanted = conversion.to_tensor(state_dict[name]), states[name].type
            # Paddle keeps an optimizer's counts in shape [1].
            fitted[name] = value.reshape([]) if value.size == 1 and not wanted.shape else value
            if handles.type_of(fitted[name]) != wanted:
                raise ValueError(
                    f"The variable {name!r} is {wanted}, but was given {handles.type_of(value)}."
                )
    program.set_state_dict(fitted)


def _states(program: Program) -> dict[str, State]:
    return {str(state.name): state for state in program._recorder.states}


def _fed_value(recorder: ProgramRecorder, x: Tensor) -> Value:
    if x.name in recorder.feeds:
        return recorder.feeds[x.name]
    value = recorder.visible(handles.read(x), handles.device(x))
    if value in recorder.inputs or symbols_in(value.type):
        raise ValueError(
            f"{x.name!r} cannot be fed. feed_vars takes variables of static.data(), and computed "
            "ones whose sizes are all known."
        )
    value.name = x.name
    return value


def save_inference_model(
    path_prefix: FilePath,
    feed_vars: Tensors,
    fetch_vars: Tensors,
    executor: Executor | None = None,
    *,
    program: Program | None = None,
    clip_extra: bool = True,
    legacy_format: bool = False,
) -> None:
    """Write what computes `fetch_vars` from `feed_vars`, in evaluation mode, with its weights.

    The file is the one that `jit.save` writes. `clip_extra` and `legacy_format` are hints.
    """
    forbid_tracing("save_inference_model()")
    recorder = (program or default_main_program()).clone(for_test=True)._recorder
    with activated(recorder):
        inputs = [_fed_value(recorder, x) for x in as_list(feed_vars)]
    cuts = [value for value in inputs if value not in recorder.inputs]
    graph = program_graph(recorder, as_list(fetch_vars), cuts)
    states = [value for value in graph.inputs if isinstance(value, State)]
    given = [*inputs, *states, RANDOM_COUNTER]
    if unfed := [value.name for value in graph.inputs if value not in given]:
        raise ValueError(f"fetch_vars depend on {unfed}. Add them to feed_vars.")
    weights = []
    for state in states:
        name, parameter = str(state.name), state.parameter
        kind = "buffer" if parameter is None else "trainable" if parameter.trainable else "frozen"
        array = CPU.put(handles.storage(global_scope()._value_of(state)).array())
        weights.append(Weight(name, [name.replace(".", "_")], kind, array))
    results = [TensorSlot(position) for position in range(len(graph.outputs))]
    computation = Computation(
        Graph(given, graph.nodes, graph.outputs, graph.updates),
        results[0] if len(results) == 1 else results,
    )
    arguments = [TensorSlot(position) for position in range(len(inputs))]
    models.write_model(path_prefix, SavedModel(inputs, arguments, weights, *[computation] * 2))


def load_inference_model(path_prefix: FilePath, executor: Executor | None = None) -> list[Any]:
    """Return ``[program, names to feed, variables to fetch]`` for a saved model.

    The weights are constants of the program, so loading changes no scope.
    """
    forbid_tracing("load_inference_model()")
    model, program = models.read_model(models.find_model(path_prefix)), Program()
    graph = model.evaluation.graph
    if any(value is not graph.inputs[-1] for value in graph.updates):
        raise NotImplementedError("This model changes its weights as it runs. Use jit.load().")
    flat = Computation(graph, [TensorSlot(position) for position in range(len(graph.outputs))])
    with activated(program._recorder):
        feeds = [
            data(str(v.name), [-1 if isinstance(n, Dim) else n for n in v.type.shape], v.type.dtype)
            for v in model.inputs
        ]
        weights = [conversion.to_tensor(weight.array) for weight in model.weights]
        fetches = call_model(dataclasses.replace(model, evaluation=flat), False, weights, feeds)
    return [program, [x.name for x in feeds], fetches]
