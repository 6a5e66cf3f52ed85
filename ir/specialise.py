"""Giving numbers, or guarded expressions, to a graph's unknown sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.ir import primitives as p
from oarlock.ir.assumptions import Assumptions, Unifying, assuming
from oarlock.ir.dtypes import bool_
from oarlock.ir.errors import locate
from oarlock.ir.graph import Attributes, Graph, Node, TensorType, Value
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Dim, Shape, Size, is_decidable, is_repeated, numbered, same

Sizes = Mapping[str, Size]

# Each round writes the graph with the equations that the last one solved.
_MOST_ROUNDS = 8


def substitute(item: object, sizes: Sizes) -> Any:
    """Return an attribute, a type or a subgraph with `sizes` in place of its symbols."""
    if isinstance(item, Dim):
        return item.substitute(sizes)
    if isinstance(item, TensorType):
        return TensorType(substitute(item.shape, sizes), item.dtype)
    if isinstance(item, tuple):
        return tuple(substitute(part, sizes) for part in item)
    if isinstance(item, Graph) and not item.free_symbols.isdisjoint(sizes):
        return specialise(item, {name: sizes[name] for name in item.free_symbols if name in sizes})
    return item


def substitute_attributes(attributes: Attributes, sizes: Sizes) -> Attributes:
    """Return `attributes` with `sizes` in place of the symbols that they use."""
    if not sizes:
        return attributes
    own = {size.name for size in attributes.get("new_sizes", ())}
    sizes = {name: size for name, size in sizes.items() if name not in own} if own else sizes
    is_branch = "if_true" in attributes
    return {
        name: _arm(item, sizes, attributes)
        if is_branch and isinstance(item, Graph)
        else substitute(item, sizes)
        for name, item in attributes.items()
    }


def _arm(arm: Graph, sizes: Sizes, branch: Attributes) -> Graph:
    """Return an arm for these sizes. If they do not suit it, it fails only when it is taken."""
    try:
        return substitute(arm, sizes)
    except (ValueError, IndexError) as error:
        failure = {
            "error": ValueError if isinstance(error, ValueError) else IndexError,
            "message": str(error),
        }
    never = make_node(p.full, [], {"shape": (), "value": False, "dtype": bool_}, None)
    check = make_node(p.check, never.outputs * 2, failure, None)
    empty = {**sizes, **{size.name: 0 for size in branch["new_sizes"]}}
    zeros = [
        make_node(
            p.full, [], {"shape": substitute(shape, empty), "value": 0, "dtype": x.type.dtype}, None
        )
        for shape, x in zip(branch["shapes"], arm.outputs)
    ]
    inputs = [Value(substitute(value.type, sizes)) for value in arm.inputs]
    return Graph(inputs, [never, check, *zeros], [node.outputs[0] for node in zeros])


def match_sizes(values: Sequence[Value], shapes: Sequence[Shape]) -> dict[str, Size]:
    """Return what `shapes` say about the bare symbols in the types of `values`."""
    return {
        declared.name: size
        for value, shape in zip(values, shapes)
        for declared, size in zip(value.type.shape, shape)
        if isinstance(declared, Dim) and declared.name
    }


def specialise(graph: Graph, sizes: Sizes) -> Graph:
    """Return a copy of `graph` for these sizes, checked anew by the shape rules."""
    new = {value: Value(substitute(value.type, sizes), value.name) for value in graph.inputs}
    nodes: list[Node] = []
    for node in graph.nodes:
        try:
            attributes = substitute_attributes(node.attributes, sizes)
            copy = make_node(node.primitive, [new[v] for v in node.inputs], attributes, node.line)
        except (ValueError, IndexError) as error:
            raise locate(error, node.line) from None
        nodes += _resolve_sum_to(copy) if copy.primitive is p.sum_to else [copy]
        new.update(zip(node.outputs, nodes[-1].outputs))
    updates = {new[old]: new[value] for old, value in graph.updates.items()}
    return Graph([new[v] for v in graph.inputs], nodes, [new[v] for v in graph.outputs], updates)


def specialise_node(node: Node, sizes: Sizes) -> Node:
    """Return a copy of `node` for these sizes, on new values."""
    inputs = [Value(substitute(value.type, sizes)) for value in node.inputs]
    return make_node(
        node.primitive, inputs, substitute_attributes(node.attributes, sizes), node.line
    )


def generalise(graph: Graph, sizes: Mapping[str, int]) -> tuple[Graph, Assumptions]:
    """Return a graph that serves these sizes, and all others that pass the assumptions' guards.

    The symbols become ``Dim.numbered(i)``, in the order of `sizes`. Under the guards, every shape
    rule holds, it is known which axes broadcast, and no unknown size is 0.
    """
    exact = specialise(graph, sizes)  # So that a mistake is described with numbers.
    if not sizes:
        return exact, Assumptions({})
    names = {name: Dim.numbered(position) for position, name in enumerate(sizes)}
    known = Unifying(numbered(sizes.values()))
    with assuming(known):
        # A first example of 1 is most often a model that serves one sample at a time.
        for name in (name for name, size in sizes.items() if size == 1):
            known.pin(names[name])
        for _ in range(_MOST_ROUNDS):
            before = dict(known.replacements)
            general = specialise(graph, {name: known.replaced(n) for name, n in names.items()})
            has_empty = [size for size in _unknown_sizes(general) if size < 1 and not size]
            if known.replacements == before:
                if not has_empty:
                    return general, known
                for symbol in has_empty[0].symbols:
                    known.pin(Dim.of(symbol))
        return specialise(graph, {name: known.pin(n) for name, n in names.items()}), known


def _unknown_sizes(graph: Graph) -> list[Dim]:
    values, lengths = list(graph.inputs), []
    for node in graph.all_nodes():
        values += node.outputs
        lengths += [node.attributes["length"]] if node.primitive is p.scan else []
    sizes = dict.fromkeys([*(size for value in values for size in value.type.shape), *lengths])
    return [size for size in sizes if isinstance(size, Dim)]


def broadcast_axes(wide: Shape, narrow: Shape) -> tuple[int, ...]:
    """Return the axes of `wide` along which `narrow` is known to be repeated to give it."""
    pairs = enumerate(zip(wide, (1,) * (len(wide) - len(narrow)) + narrow))
    return tuple(axis for axis, (a, b) in pairs if is_repeated(b, a) and not same(a, 1))


def is_broadcast_known(wide: Shape, narrow: Shape) -> bool:
    """Return whether `broadcast_axes` are all the axes along which `narrow` is repeated."""
    return all(isinstance(b, int) or same(a, b) for a, b in zip(wide[::-1], narrow[::-1]))


def _resolve_sum_to(node: Node) -> list[Node]:
    wide, narrow = node.inputs[0].type.shape, node.attributes["shape"]
    if not is_broadcast_known(wide, narrow) and not is_decidable(*wide, *narrow):
        return [node]
    axes = broadcast_axes(wide, narrow)
    total = make_node(p.reduce_sum, node.inputs, {"axes": axes, "keepdim": True}, node.line)
    return [total, make_node(p.reshape, total.outputs, {"shape": narrow}, node.line)]
