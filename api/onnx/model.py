"""From a captured model to an ONNX model: its inputs, weights, branches and loops."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
from onnx import helper

import oarlock
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import locate
from oarlock.ir.files.models import SavedModel
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.passes.dead_code import used_values
from oarlock.ir.sizes import Dim, Size
from oarlock.onnx import reductions  # noqa: F401
from oarlock.onnx.builder import Builder, describe
from oarlock.onnx.complex_parts import in_real_numbers
from oarlock.onnx.composites import by_operator
from oarlock.onnx.rules import RULES

# Protocol buffers hold no more.
MOST_BYTES = 2**31 - 2**24
_IN_FLOAT16 = ("contraction", "view", "source")
_FLAG, _COUNT = TensorType((), dtypes.bool_), TensorType((), dtypes.int64)


def build_model(model: SavedModel, opset: int) -> onnx.ModelProto:
    """Return the evaluation graph, with inputs named as in `input_spec`, and ``output_0``, ..."""
    graph = in_real_numbers(model.evaluation.graph)
    names = [str(value.name) for value in model.inputs]
    if not graph.outputs:
        raise ValueError("The model returns no tensor, and an ONNX model needs an output.")
    op, used = Builder(taken=names), used_values(graph)
    results = [op.name(f"output_{position}") for position in range(len(graph.outputs))]
    given = list(zip(graph.inputs[len(names) :], model.weights))
    if sum(weight.array.nbytes for value, weight in given if value in used) > MOST_BYTES:
        raise NotImplementedError("The weights take over 2 GB, which one ONNX file cannot hold.")
    weights = [op.array(w.array, str(value.name)) if value in used else "" for value, w in given]
    op.learn_sizes(model.inputs, names)
    outputs = _translate(op, graph, [*names, *weights, ""])
    if graph.updates:
        changed = [value.name for value in graph.updates]
        raise NotImplementedError(f"The model changes {changed} in place, and ONNX has no state.")
    op.nodes += [helper.make_node("Identity", [x], [name]) for x, name in zip(outputs, results)]
    symbols: dict[Size, str] = {
        size: f"{value.name}_{axis}"
        for value in model.inputs
        for axis, size in enumerate(value.type.shape)
        if isinstance(size, Dim)
    }
    main = helper.make_graph(
        op.nodes,
        "main",
        [describe(name, value.type, symbols) for name, value in zip(names, model.inputs)],
        [describe(name, value.type, symbols) for name, value in zip(results, graph.outputs)],
        op.initializers,
    )
    opsets = [helper.make_opsetid("", opset)]
    built = helper.make_model(
        main,
        opset_imports=opsets,
        # The oldest that will do, so that older runtimes read the file.
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="oarlock",
        producer_version=oarlock.__version__,
    )
    try:
        onnx.checker.check_model(built, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise NotImplementedError(f"Its ONNX form is not valid. Use jit.save().\n{error}") from None
    return built


def _translate(op: Builder, graph: Graph, inputs: Sequence[str]) -> list[str]:
    names = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        results = _translate_node(op, node, [names[value] for value in node.inputs])
        names.update(zip(node.outputs, results))
        if node.new_symbols:
            op.learn_sizes(node.outputs, results)
    return [names[value] for value in graph.outputs]


def _translate_node(op: Builder, node: Node, operands: list[str]) -> list[str]:
    if node.primitive is p.cond:
        return _branch(op, node, operands)
    if node.primitive is p.while_:
        return _loop(op, node, operands)
    if node.primitive is p.scan:
        return _scan(op, node, operands)
    if node.primitive is p.composite:
        return by_operator(op, node, operands) or _translate(op, node.subgraphs[0], operands)
    is_complex = any(value.type.dtype.kind == "complex" for value in (*node.inputs, *node.outputs))
    if is_complex or node.primitive not in RULES:
        name = node.attributes.get("function", node.primitive.name)
        name = "A random draw" if node.primitive is p.random_bits else f"The operation {name}"
        message = (
            f"{name}{' on complex numbers' * is_complex} has no ONNX form. "
            "Compute it outside the exported model, or use jit.save()."
        )
        raise locate(NotImplementedError(message), node.line)
    shape, dtype = node.outputs[0].type
    if 0 in shape and not node.primitive.can_fail:
        # onnxruntime drops an Expand to a size of 0, as if it changed nothing.
        return [op.reshape(op.number([], dtype), shape)]
    if node.primitive in (p.constant, p.cast):
        return [RULES[node.primitive](op, node, *operands, **node.attributes)]
    # Many operators lack the small dtypes, and a rule of several steps must round only once.
    inputs, result = tuple(_widened(node, x) for x in node.inputs), _widened(node, node.outputs[0])
    names = [_converted(op, *each) for each in zip(operands, node.inputs, inputs)]
    attributes = {k: result.type.dtype if k == "dtype" else x for k, x in node.attributes.items()}
    wide = Node(node.primitive, inputs, attributes, (result,))
    name = RULES[node.primitive](op, wide, *names, **attributes)
    return [_converted(op, name, result, node.outputs[0])]


def _widened(node: Node, value: Value) -> Value:
    dtype = value.type.dtype
    if dtype.kind == "int" and dtype.itemsize < 4:
        dtype = dtypes.int32
    elif dtype is dtypes.bfloat16 or (dtype.is_narrow and node.primitive.family not in _IN_FLOAT16):
        dtype = dtypes.float32
    return Value(TensorType(value.type.shape, dtype))


def _converted(op: Builder, name: str, old: Value, new: Value) -> str:
    return name if old.type.dtype is new.type.dtype else op.cast(name, new.type.dtype)


def _subgraph(
    op: Builder, inputs: dict[str, TensorType], outputs: Sequence[tuple[str, TensorType]]
) -> onnx.GraphProto:
    # A result must come from a node of the subgraph itself, and be no other result.
    results = [describe(op("Identity", name), type, {}) for name, type in outputs]
    arguments = [describe(name, type, {}) for name, type in inputs.items()]
    return helper.make_graph(op.nodes, op.name("graph"), arguments, results)


def _branch(op: Builder, node: Node, operands: list[str]) -> list[str]:
    arms = []
    for graph in node.subgraphs:
        inner = Builder(op)
        results = list(zip(_translate(inner, graph, operands[1:]), (v.type for v in node.outputs)))
        # An arm that only checks has no result, and ONNX wants one.
        arms.append(_subgraph(inner, {}, results or [(operands[0], _FLAG)]))
    count = max(1, len(node.outputs))
    return op.add("If", operands[:1], count, else_branch=arms[0], then_branch=arms[1])


def _loop(op: Builder, node: Node, operands: list[str]) -> list[str]:
    inner, types = Builder(op), [value.type for value in node.outputs]
    carried = {op.name("carried"): type for type in types}
    inner.learn_sizes(node.outputs, carried)
    results = _translate(inner, node.subgraphs[0], [*carried, *operands[len(types) :]])
    inputs = {op.name("trip"): _COUNT, op.name("running"): _FLAG, **carried}
    body = _subgraph(inner, inputs, [(results[0], _FLAG), *zip(results, types)])
    return op.add("Loop", ["", operands[0], *operands[: len(types)]], len(types), body=body)


def _scan(op: Builder, node: Node, operands: list[str]) -> list[str]:
    # Not ONNX's Scan, which onnxruntime cannot run for no trips.
    (graph,), count, length = node.subgraphs, node.attributes["carried"], node.attributes["length"]
    end, inner = count + node.attributes["sequences"], Builder(op)
    trip, running = op.name("trip"), op.name("running")
    carried = {op.name("carried"): value.type for value in node.outputs[:count]}
    place = inner("Sub", inner.scalar(length - 1), trip) if node.attributes["reverse"] else trip
    rows = [inner("Gather", sequence, place) for sequence in operands[count:end]]
    results = _translate(inner, graph, [*carried, *rows, *operands[end:]])
    outputs = [(running, _FLAG), *zip(results, (value.type for value in graph.outputs))]
    # A loop that only checks has no result, and ONNX wants one.
    outputs += [] if results else [(trip, _COUNT)]
    body = _subgraph(inner, {trip: _COUNT, running: _FLAG, **carried}, outputs)
    given = [op.scalar(length), op.number(True, dtypes.bool_), *operands[:count]]
    names = op.add("Loop", given, len(outputs) - 1, body=body)
    for position, value in enumerate(node.outputs[count:], count):
        names[position] = op.reshape(names[position], value.type.shape)
        if node.attributes["reverse"]:
            bounds = (op.number([n]) for n in (-1, -(2**63), 0, -1))
            names[position] = op("Slice", names[position], *bounds)
    return names
