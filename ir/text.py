"""A graph as text, for people to read."""

from __future__ import annotations

import os

from oarlock.ir.dtypes import DType
from oarlock.ir.graph import Graph, Node, Value

# The result's type already shows these.
_IMPLIED = {"shape", "shapes", "dtype", "keepdim", "new_sizes"}


def format_graph(graph: Graph) -> str:
    """Return one line for each node, with its type and the user's line."""
    return "\n".join(_graph_lines(graph, "graph", {}))


def _graph_lines(graph: Graph, title: str, names: dict[Value, str]) -> list[str]:
    def declare(value: Value) -> str:
        names.setdefault(value, f"%{len(names)}")
        label = f" {value.name!r}" if value.name else ""
        return f"{names[value]}{label}: {value.type}"

    header = f"{title}({', '.join(map(declare, graph.inputs))}):"
    body = []
    for node in graph.nodes:
        body.append(f"{', '.join(map(declare, node.outputs)) or '_'} = {_call(node, names)}")
        for subgraph, subtitle in zip(node.subgraphs, node.primitive.subgraphs):
            body += ["  " + line for line in _graph_lines(subgraph, subtitle, names)]
    body += [f"update {names[old]} <- {names[new]}" for old, new in graph.updates.items()]
    body.append(f"return {', '.join(names[value] for value in graph.outputs)}".rstrip())
    return [header, *("  " + line for line in body)]


def _call(node: Node, names: dict[Value, str]) -> str:
    arguments = [names[value] for value in node.inputs]
    for name, item in node.attributes.items():
        if name not in _IMPLIED and name not in node.primitive.subgraphs:
            shown = item.name if isinstance(item, DType) else getattr(item, "__name__", repr(item))
            arguments.append(f"{name}={shown}")
    where = f"  # {place_of(node)}" if node.line else ""
    return f"{node.primitive}({', '.join(arguments)}){where}"


def place_of(node: Node) -> str:
    """Return the file, without its folder, and the line that a node came from."""
    return f"{os.path.basename(node.line.file)}:{node.line.number}" if node.line else ""
