"""Tracing a layer or a function once, for arguments of unknown sizes, into a `SavedModel`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import basic, conversion, generator, handles, numbers, tape
from oarlock.eager.core.modes import ModeContext, defaults, forbid_tracing, mode
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import map_leaves
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import Parameter
from oarlock.executor.devices import CPU, Device
from oarlock.ir import primitives as p
from oarlock.ir.assumptions import assuming
from oarlock.ir.errors import TraceError, locate, user_line
from oarlock.ir.files.models import Computation, SavedModel, TensorSlot, Weight, weight_inputs
from oarlock.ir.graph import Attributes, Graph, TensorType, Value
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Dim
from oarlock.ir.specialise import Sizes, match_sizes
from oarlock.static.control_flow.branching import settled
from oarlock.static.control_flow.replaying import fill_slot
from oarlock.static.input_spec import InputSpec
from oarlock.static.transforms.regions import Region
from oarlock.tracer.interpreter import calls
from oarlock.tracer.state import trust
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.guards import Source
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import Later
from oarlock.tracer.state.policy import Policy
from oarlock.tracer.state.tensor_inputs import OutsideEdge, TensorInputs
from oarlock.tracer.state.trace import Trace
from oarlock.tracer.static_function import StaticFunction

_PLAIN = (type(None), bool, int, float, str)


def capture_model(
    target: object, input_spec: Sequence[object] | None, *, for_training: bool = True
) -> SavedModel:
    """Return what `target` computes in evaluation mode and, if `for_training`, in the other."""
    forbid_tracing("Exporting a model")
    if not callable(target):
        raise TypeError(f"Expected a layer or a function, not a {type(target).__name__}.")
    function = target.forward if isinstance(target, Layer) else target
    converted = getattr(function, "__func__", function)
    if input_spec is None and isinstance(converted, StaticFunction):
        input_spec = converted._input_spec or None
        if input_spec is None and (input_spec := converted._runner.seen_specs.latest):
            # The latest call's batch size is seldom the only one meant; but a model may need it.
            changing = converted._runner.seen_specs.widened or input_spec
            for specs in ([*map(_for_any_batch, changing)], changing):
                with contextlib.suppress(Exception):
                    model = _capture(target, specs, for_training, input_spec)
                    if not for_training or not isinstance(model.training, str):
                        return model
    return _capture(target, input_spec, for_training)


def _for_any_batch(spec: Any) -> object:
    is_batch = isinstance(spec, InputSpec) and len(spec.shape) > 0
    return InputSpec([None, *spec.shape[1:]], spec.dtype) if is_batch else spec


def _capture(
    target: object,
    input_spec: Sequence[object] | None,
    for_training: bool,
    latest: Sequence[object] = (),
) -> SavedModel:
    inputs, arguments = _declare_arguments(target, input_spec)
    likely = match_sizes(inputs, [spec.shape for spec in latest if isinstance(spec, InputSpec)])
    method = target if inspect.ismethod(target) else getattr(target, "dygraph_function", target)
    owner = getattr(method, "__self__", target)
    layer = owner if isinstance(owner, Layer) else Layer()
    flags = [(each, each.training) for each in layer.sublayers(include_self=True)]
    failure = "" if for_training else "it was not asked for."
    try:
        layer.eval()
        traces = [_ExportTrace(target, layer, inputs, arguments, likely)]
        if for_training and layer is owner:
            layer.train()
            try:
                traces.append(_ExportTrace(target, layer, inputs, arguments, likely))
            except Exception as error:
                # Many models want labels while they train, and are saved for inference alone.
                failure = f"{type(error).__name__}: {str(error).splitlines()[-1:]}"
    finally:
        for each, was_training in flags:
            each.training = was_training
    for omission in sorted(
        {omission for trace in traces[: 1 + for_training] for omission in trace.omissions}
    ):
        if for_training or omission is not _CUSTOM_GRADIENTS:
            warnings.warn(omission, stacklevel=4)
    weights = _gather_weights(layer, traces)
    computations = [trace.computation(weights) for trace in traces]
    return SavedModel(
        inputs, arguments, [*weights.values()], computations[0], failure or computations[-1]
    )


def _declare_arguments(
    target: Any, specs: Sequence[object] | None
) -> tuple[list[Value], list[object]]:
    function = target.forward if isinstance(target, Layer) else target
    specs = getattr(target, "_input_spec", None) if specs is None else specs
    if not isinstance(specs, (list, tuple)):
        raise ValueError(
            "Exporting needs input_spec: a list with an InputSpec, or an example, for each "
            "argument. For example, input_spec=[InputSpec([None, 784], 'float32')]."
        )
    inputs: list[Value] = []

    def declare(spec: object, name: str) -> Any:
        if isinstance(spec, (Tensor, np.ndarray)):
            spec = InputSpec(spec.shape, spec.dtype)
        if not isinstance(spec, InputSpec):
            return _plain(spec, "input_spec")
        name = spec.name or name
        while any(value.name == name for value in inputs):
            name = f"{name}_{len(inputs)}"
        shape = tuple(Dim.fresh() if size == -1 else size for size in spec.shape)
        inputs.append(Value(TensorType(shape, spec.dtype), name))
        return TensorSlot(len(inputs) - 1)

    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL]
    names += ["x"] * len(specs)
    return inputs, [
        map_leaves(functools.partial(declare, name=name), spec, before=_plain_container)
        for spec, name in zip(specs, names)
    ]


def _plain(item: object, where: str) -> object:
    item = item.item() if isinstance(item, np.generic) else item
    if type(item) not in _PLAIN:
        raise TypeError(
            f"{where} may hold tensors, numbers, text and None, in lists, tuples and dicts; "
            f"but it has {trust.describe(item)}."
        )
    return item


def _plain_container(item: object) -> object:
    """Return a container as a plain one, which a file can hold."""
    if isinstance(trace := mode.recorder, Trace):
        item = settled(trace, item)
        item = trace.side_effects.contents(item) if isinstance(item, (list, dict)) else item
    if isinstance(item, dict):
        return {_plain(key, "A key"): content for key, content in item.items()}
    return (
        list(item) if isinstance(item, list) else tuple(item) if isinstance(item, tuple) else item
    )


def _gather_weights(layer: Layer, traces: Sequence[_ExportTrace]) -> dict[Storage, Weight]:
    """Return the layer's state dict, and whatever other tensors the traces read."""
    state = Layer.state_dict(layer, use_hook=False)
    read = [each.known.real for trace in traces for each in trace.tensors.all.values()]
    weights: dict[Storage, Weight] = {}
    for key, x in [*state.items(), *((None, x) for x in read)]:
        storage = handles.storage(x)
        if storage not in weights and x is not generator.counter_on(handles.device(x)):
            kind = "frozen" if x.stop_gradient else "trainable"
            is_parameter = isinstance(x, Parameter) and handles.of(x).view is None
            name = x.name if is_parameter else "tensor"
            array = CPU.put(storage.array())
            weights[storage] = Weight(name, [], kind if is_parameter else "buffer", array)
        if key is not None and handles.of(x).view is None:
            weights[storage] = weights[storage]._replace(keys=[*weights[storage].keys, key])
    return weights


class _FixedInputs(TensorInputs):
    """What a converted call would read anew each time is a constant of an exported graph."""

    def __init__(self, trace: _ExportTrace) -> None:
        super().__init__(trace)
        self._untracked = trace.untracked

    def stand_in(self, real: Tensor) -> Tensor:
        is_new, tensor = id(real) not in self.all, super().stand_in(real)
        if is_new and real.stop_gradient:
            self._untracked.add(self.memories[handles.storage(tensor)].input)
        return tensor

    def pinned_values(self, x: Tensor) -> None:
        return None

    def number_input(self, number: InputNumber, device: Device) -> Tensor:
        return basic.full((), number.value, numbers.PYTHON_DTYPES[number.kind], device)

    def array_input(self, known: Source, device: Device) -> Tensor:
        return conversion.as_tensor(known.real, device)


_CUSTOM_GRADIENTS = (
    "Gradient hooks and the backward method of a PyLayer are not saved. The loaded model gives "
    "the same values, but no gradient passes through a PyLayer, and no hook is called."
)


class _ExportTrace(Trace):
    """One call, traced with no guards, in which the graph itself says where gradients stop."""

    is_export = True

    def __init__(
        self,
        target: object,
        layer: Layer,
        inputs: Sequence[Value],
        arguments: list[Any],
        likely: Sizes,
    ) -> None:
        super().__init__(
            calls.call, Policy({}, exact_views=True, has_symbols=False, wants_whole=True)
        )
        # The values that depend on nothing that wants a gradient, and so need no stop.
        self.untracked: set[Value] = set()
        self.tensors = _FixedInputs(self)
        self.user_line, self._likely = user_line(), likely
        # What the call does that the graph does not, as warnings.
        self.omissions: list[str] = []
        self._arguments, self._outputs = inputs, list[Tensor]()
        self._device = next((handles.device(x) for x in layer.parameters()), defaults.device)
        outer_device, defaults.device = defaults.device, self._device
        try:
            with (
                ModeContext("grad_enabled", True),
                ModeContext("recorder", self),
                assuming(self.sizes),
            ):
                self._follow(target, arguments)
        except Raised as raised:
            raise locate(raised.error, self.line()) from None
        except TraceError as error:
            raise locate(error, self.line()) from None
        finally:
            defaults.device = outer_device

    def _follow(self, target: object, arguments: list[object]) -> None:
        tensors = [self._argument(value) for value in self._arguments]
        args = map_leaves(functools.partial(fill_slot, tensors), arguments)
        function = self.guards.read("function", target, "self")
        result = self.call(function, tuple(args))
        self._results = map_leaves(self._result, result, before=_plain_container)
        self._values = [self.visible(self.read(x), self._device) for x in self._outputs]
        edges = [handles.history(x) for x in self._outputs]
        if Region(Graph([], [], []), edges, 0, self._device).saved().user_objects:
            self.omissions.append(_CUSTOM_GRADIENTS)
        for x, value in zip(tensors, self._arguments):
            if handles.storage(x).data is not value:
                self.omissions.append(f"The exported model does not change {value.name} in place.")
        if self.has_python_effects():
            self.omissions.append(
                "The call prints, or changes Python objects such as attributes, and the exported "
                "model will not. To keep state between calls, write to a buffer in place."
            )

    def _argument(self, value: Value) -> Tensor:
        # A result of an operation: it may want gradients later, and may be changed in place now.
        leaf, argument = (self.new_tensor(value, self._device) for _ in range(2))
        self.add_input(value)
        handles.restore(leaf, handles.of(leaf)._replace(stop_gradient=False))
        tape.note(p.reshape, [leaf], {"shape": value.type.shape}, [argument])
        return argument

    def _result(self, item: object) -> object:
        item = item.value if isinstance(item, InputNumber) else item
        if isinstance(item, Later):
            raise self.needs_data("Returning text, a list or an array that is made from a tensor")
        if not isinstance(item, (Tensor, numbers.LateNumber)):
            return _plain(item, "The result of an exported model")
        self._outputs.append(conversion.as_tensor(item))
        return TensorSlot(len(self._outputs) - 1)

    def likely(self, size: Dim) -> int | None:
        value = size.substitute(self._likely)
        return value if isinstance(value, int) else None

    def read(self, x: Tensor) -> Data:
        value = handles.read(x)
        if (
            not x.dtype.is_differentiable
            or self.visible(value, handles.device(x)) in self.untracked
        ):
            return value
        edge = handles.history(x) if mode.grad_enabled else None
        if edge is not None and (edge.node is not None or isinstance(edge, OutsideEdge)):
            return value
        (stopped,) = self.record(p.stop_gradient, [value], {}, handles.device(x))
        self.untracked.add(stopped)
        return stopped

    def record(
        self,
        primitive: Primitive,
        operands: Sequence[Data],
        attributes: Attributes,
        device: Device,
    ) -> Sequence[Value]:
        results = super().record(primitive, operands, attributes, device)
        inputs = [self.visible(operand, device) for operand in operands]
        if all(v in self.untracked or not v.type.dtype.is_differentiable for v in inputs):
            self.untracked.update(results)
        return results

    def computation(self, weights: dict[Storage, Weight]) -> Computation:
        """Return the graph, on the inputs that every computation of a saved model has."""
        memories = {memory.real: memory for memory in self.tensors.memories.values()}
        storages = [*weights, handles.storage(generator.counter_on(self._device))]
        inputs = list(self._arguments)
        for storage, unread in zip(storages, weight_inputs(list(weights.values()))):
            inputs.append(memories[storage].input if storage in memories else unread)
            inputs[-1].name = unread.name
        updates = {
            memory.input: self.visible(memory.storage.data, self._device)
            for memory in memories.values()
            if memory.is_written
        }
        graph = Graph(inputs, self.scopes[0].nodes, self._values, updates)
        return Computation(eliminate_dead_code(graph), self._results)
