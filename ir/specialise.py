"""Giving numbers to a graph's unknown sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.ir import primitives as p
from oarlock.ir.errors import locate
from oarlock.ir.graph import Attributes, Graph, Node, TensorType, Value
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Dim, Shape, Size, is_known

Sizes = Mapping[str, Size]


def substitute(item: Any, sizes: Sizes) -> Any:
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
    return {name: substitute(item, sizes) for name, item in attributes.items()}


def match_sizes(values: Sequence[Value], shapes: Sequence[Shape]) -> dict[str, Size]:
    """Return what `shapes` say about the bare symbols in the types of `values`."""
    return {
        declared.name: size
        for value, shape in zip(values, shapes)
        for declared, size in zip(value.type.shape, shape)
        if isinstance(declared, Dim) and declared.name
    }


def found_sizes(node: Node, arrays: Sequence[Any]) -> dict[str, Size]:
    """Return the values of `node.new_symbols`, given the arrays that the node produced."""
    if node.primitive is p.read_size:
        return dict.fromkeys(node.new_symbols, int(arrays[0]))
    sizes = match_sizes(node.outputs, [array.shape for array in arrays])
    return {name: sizes[name] for name in node.new_symbols if name in sizes}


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


def broadcast_axes(wide: Shape, narrow: Shape) -> tuple[int, ...]:
    """Return the axes of `wide` along which `narrow` is repeated to give it."""
    padded = (1,) * (len(wide) - len(narrow)) + narrow
    return tuple(axis for axis, (a, b) in enumerate(zip(wide, padded)) if a != b)


def _resolve_sum_to(node: Node) -> list[Node]:
    wide, narrow = node.inputs[0].type.shape, node.attributes["shape"]
    if not is_known(wide + narrow):
        return [node]
    axes = broadcast_axes(wide, narrow)
    total = make_node(p.reduce_sum, node.inputs, {"axes": axes, "keepdim": True}, node.line)
    return [total, make_node(p.reshape, total.outputs, {"shape": narrow}, node.line)]
