"""Running a saved model by applying its operations again, so that it works in every mode."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence

from oarlock.eager.core import basic, conversion, dispatch, generator, handles, views
from oarlock.eager.core.modes import defaults, mode
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import map_leaves
from oarlock.executor.devices import Device
from oarlock.ir import primitives as p
from oarlock.ir.errors import locate, user_line
from oarlock.ir.files.models import SavedModel, TensorSlot
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.sizes import Dim, Size, same, shapes_differ, show_shape
from oarlock.ir.specialise import Sizes, match_sizes, substitute, substitute_attributes
from oarlock.static.control_flow.branching import branch
from oarlock.static.control_flow.looping import loop
from oarlock.static.control_flow.scanning import scan_anywhere

__tracer_trusts__ = True


def model_function(model: SavedModel) -> Callable[..., object]:
    """Return `call_model` for one model, as a function that the tracer can guard by identity."""
    return lambda is_training, weights, args: call_model(model, is_training, weights, args)


def call_model(
    model: SavedModel, is_training: bool, weights: Sequence[Tensor], args: Sequence[object]
) -> object:
    """Return the results of a model, and update its weights as it did when it was saved."""
    computation = model.training if is_training else model.evaluation
    if isinstance(computation, str):
        raise NotImplementedError(
            f"This model was saved without its training mode, because:\n{computation}\n"
            "Call eval() on it. Its parameters can still be trained."
        )
    graph, tensors = computation.graph, _tensor_arguments(model, args)
    device = next((handles.device(x) for x in (*weights, *tensors)), defaults.device)
    counter = generator.counter_on(device)
    if mode.recorder is not None and graph.inputs[-1] in graph.updates:
        counter = mode.recorder.global_state(counter)
    given = dict(zip(graph.inputs, [*tensors, *weights, counter], strict=True))
    sizes = match_sizes(model.inputs, [x.sizes for x in tensors])
    for value, x in given.items():
        _require_fit(value, x, sizes)
    results = _replay(graph, list(given.values()), sizes, device)
    for old, new in zip(graph.updates, results[len(graph.outputs) :]):
        views.assign(given[old], new)
    born = mode.recorder and mode.recorder.born
    return map_leaves(functools.partial(fill_slot, results), computation.results, after=born)


def _require_fit(value: Value, x: Tensor, sizes: Sizes) -> None:
    shape, dtype = value.type
    if x.dtype is not dtype or shapes_differ(x.sizes, substitute(shape, sizes)):
        message = (
            f"The saved model takes {value.name} as {dtype.name} of shape {show_shape(shape)}, but "
            f"got {x.dtype.name} of shape {show_shape(x.sizes)}. Convert it, or save the model "
            "again, with None for a size that varies."
        )
        raise locate(ValueError(message), user_line())


def _tensor_arguments(model: SavedModel, args: Sequence[object]) -> list[Tensor]:
    """Take the tensors one by one, or else nested as the model's own arguments were."""
    found: dict[int, object] = {}

    def take(saved: object, given: object) -> None:
        if isinstance(saved, TensorSlot) != hasattr(given, "shape"):
            raise ValueError
        if isinstance(saved, TensorSlot):
            found[saved.position] = given
        elif saved != given:
            raise ValueError

    def fits(saved: object, given: object) -> bool:
        with contextlib.suppress(ValueError):
            return map_leaves(take, saved, given) is not None
        return False

    places = [TensorSlot(position) for position in range(len(model.inputs))]
    if not (fits(places, args) or fits(model.arguments, args)):
        message = (
            f"The saved model takes the tensors {[value.name for value in model.inputs]}. "
            "Any other argument keeps the value that it had in input_spec."
        )
        raise locate(TypeError(message), user_line())
    return [conversion.as_tensor(found[place.position]) for place in places]


def _replay(
    graph: Graph, inputs: Sequence[Tensor], outer_sizes: Sizes, device: Device
) -> tuple[Tensor, ...]:
    known, sizes = dict(zip(graph.inputs, inputs, strict=True)), dict(outer_sizes)
    for node in graph.nodes:
        results = _apply(node, [known[value] for value in node.inputs], sizes, device)
        known.update(zip(node.outputs, results))
        if node.new_symbols:
            found = match_sizes(node.outputs, [x.sizes for x in results])
            sizes.update((name, found[name]) for name in node.new_symbols & found.keys())
    # Copies, so that a write to a result reaches neither an input nor another result.
    return tuple(basic.copy(known[value]) for value in graph.results)


def _apply(
    node: Node, operands: list[Tensor], sizes: dict[str, Size], device: Device
) -> Sequence[Tensor]:
    primitive = node.primitive
    if primitive is p.cond:
        if_false, if_true = (
            functools.partial(_replay, arm, operands[1:], sizes, device) for arm in node.subgraphs
        )
        return branch(operands[0], if_true, if_false)
    if primitive is p.while_:
        (body,), count = node.subgraphs, len(node.outputs)

        def trip(state: Sequence[Tensor]) -> tuple[Tensor, ...]:
            found = match_sizes(body.inputs, [x.sizes for x in state])
            growing = {name: found[name] for name in node.new_symbols}
            return _replay(body, [*state, *operands[count:]], sizes | growing, device)

        return loop(lambda state: state[0], trip, tuple(map(basic.copy, operands[:count])))
    if primitive is p.scan:
        return _scan(node, operands, sizes, device)
    attributes = substitute_attributes(node.attributes, sizes)
    if primitive is p.sum_to:
        return [basic.sum_to(operands[0], attributes["shape"])]
    if node.new_symbols:
        # A symbol of its own for each call: one graph may call the model twice.
        attributes = {"new_sizes": (Dim.fresh(),)}
    results = dispatch.apply_many(primitive, operands, attributes, None if operands else device)
    if primitive is p.read_size:
        size = int(results[0]) if mode.recorder is None else attributes["new_sizes"][0]
        sizes.update(dict.fromkeys(node.new_symbols, size))
    return results


def _scan(node: Node, operands: list[Tensor], sizes: Sizes, device: Device) -> Sequence[Tensor]:
    (body,), count = node.subgraphs, node.attributes["carried"]
    end, length = count + node.attributes["sequences"], substitute(node.attributes["length"], sizes)
    state = tuple(map(basic.copy, operands[:count]))
    if same(length, 0):
        types = (substitute(value.type, sizes) for value in node.outputs[count:])
        return [*state, *(basic.full(shape, 0, dtype, device) for shape, dtype in types)]

    def step(
        state: Sequence[Tensor], rows: Sequence[Tensor]
    ) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        results = _replay(body, [*state, *rows[1:], *operands[end:]], sizes, device)
        return results[:count], results[count:]

    sequences = [basic.iota(length, device), *operands[count:end]]
    state, stacked = scan_anywhere(step, state, sequences, node.attributes["reverse"])
    return [*state, *stacked]


def fill_slot(tensors: Sequence[Tensor], leaf: object) -> object:
    """Return a leaf of a saved model's arguments or results, given the tensors among them."""
    return tensors[leaf.position] if isinstance(leaf, TensorSlot) else leaf
