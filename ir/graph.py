"""Graphs: pure computations in SSA form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oarlock.ir.dtypes import DType
from oarlock.ir.errors import SourceLine
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Dim, Shape

if TYPE_CHECKING:
    import networkx

__tracer_trusts__ = True

Attributes = dict[str, Any]


class TensorType(NamedTuple):
    """What is known of a value before it is computed."""

    shape: Shape
    dtype: DType

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True, eq=False)
class Literal:
    """The NumPy array of a `constant`, which nothing may change."""

    array: np.ndarray

    def __repr__(self) -> str:
        return str(self.array.tolist()) if self.array.size <= 8 else "[...]"


@dataclass(eq=False, slots=True)
class Value:
    """An input of a graph, or a result of a node."""

    type: TensorType
    name: str | None = None


@dataclass(eq=False, slots=True)
class Node:
    """One use of a primitive. Graphs share nodes, so a node never changes."""

    primitive: Primitive
    inputs: tuple[Value, ...]
    attributes: Attributes
    outputs: tuple[Value, ...]
    line: SourceLine | None = None

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        """The graphs among the attributes, such as the two arms of a `cond`."""
        names = self.primitive.subgraphs
        return tuple(self.attributes[name] for name in names) if names else ()

    def with_subgraphs(self, graphs: Iterable[Graph]) -> Attributes:
        """Return the attributes, with these in place of the subgraphs."""
        names = self.primitive.subgraphs
        return self.attributes | dict(zip(names, graphs, strict=True)) if names else self.attributes

    @property
    def can_fail(self) -> bool:
        """Whether the node raises for some values."""
        return self.primitive.can_fail or any(graph.can_fail for graph in self.subgraphs)

    @property
    def new_symbols(self) -> frozenset[str]:
        """The symbols whose values this node finds when it runs."""
        return symbols_in(self.attributes.get("new_sizes", ()))

    @property
    def symbols(self) -> frozenset[str]:
        """The symbols that the attributes use."""
        return symbols_in(tuple(self.attributes.values())) - self.new_symbols


@dataclass(eq=False, repr=False)
class Graph:
    """Nodes in an order in which they can run. A subgraph uses no value of the graph around it.

    `updates` maps an input to the value that replaces its content after a run that did not fail.
    """

    inputs: Sequence[Value]
    nodes: Sequence[Node]
    outputs: Sequence[Value]
    updates: dict[Value, Value] = field(default_factory=dict)

    @property
    def results(self) -> list[Value]:
        """The outputs, followed by the new values of the updated inputs."""
        return [*self.outputs, *self.updates.values()]

    @cached_property
    def can_fail(self) -> bool:
        """Whether some node raises for some values."""
        return any(node.can_fail for node in self.nodes)

    @cached_property
    def free_symbols(self) -> frozenset[str]:
        """The symbols that must be given before the graph runs."""
        used = symbols_in(tuple(value.type for value in self.inputs))
        used = used.union(*(node.symbols for node in self.nodes))
        return used.difference(*(node.new_symbols for node in self.nodes))

    @cached_property
    def finds_sizes(self) -> bool:
        """Whether some size, in a subgraph too, depends on data."""
        return any(node.attributes.get("new_sizes") for node in self.all_nodes())

    @property
    def has_known_sizes(self) -> bool:
        """Whether every size, in subgraphs too, is a number."""
        return not self.free_symbols and not self.finds_sizes

    def all_nodes(self) -> Iterator[Node]:
        """Yield the nodes of this graph and of its subgraphs."""
        pending = [self]
        while pending:
            for node in pending.pop().nodes:
                pending.extend(node.subgraphs)
                yield node

    def to_networkx(self) -> networkx.DiGraph:
        """Return the dependencies: a vertex for each input `Value` and each `Node`.

        A vertex has a ``label``, and an edge the ``values`` that pass along it.
        """
        import networkx

        graph = networkx.DiGraph()
        producers: dict[Value, Value | Node] = {value: value for value in self.inputs}
        graph.add_nodes_from((value, {"label": value.name or "input"}) for value in self.inputs)
        for node in self.nodes:
            graph.add_node(node, label=node.primitive.name)
            for value in dict.fromkeys(node.inputs):
                graph.add_edge(producers[value], node)
                graph.edges[producers[value], node].setdefault("values", []).append(value)
            producers.update(dict.fromkeys(node.outputs, node))
        return graph

    def __str__(self) -> str:
        from oarlock.ir.text import format_graph

        return format_graph(self)

    def __repr__(self) -> str:
        return f"<Graph of {len(self.nodes)} nodes>"


def symbols_in(item: object) -> frozenset[str]:
    """Return the symbols in an attribute or a type."""
    if isinstance(item, Dim):
        return item.symbols
    if isinstance(item, Graph):
        return item.free_symbols
    if isinstance(item, tuple):
        return frozenset().union(*(symbols_in(part) for part in item if type(part) is not int))
    return frozenset()
