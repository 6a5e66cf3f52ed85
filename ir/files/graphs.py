"""A graph as JSON data. Reading one checks every node against the shape rules."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import SourceLine
from oarlock.ir.files import operations
from oarlock.ir.files.access import MOST_NESTING, FileFormatError, require, typed
from oarlock.ir.graph import Graph, Literal, Node, TensorType, Value, symbols_in
from oarlock.ir.shape_rules import make_node, subgraph_inputs
from oarlock.ir.sizes import SIZE_FUNCTIONS, Call, Dim, Shape, Size, numel

MOST_AXES = 64
MOST_ELEMENTS = 2**40
# Of the polynomial that counts a tensor's elements, and of the factors in one term.
MOST_TERMS = 1024

# What `json` reads and writes.
Data = Any


class GraphWriter:
    """Turns graphs into data. Their constants collect in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._constants: dict[Literal, str] = {}
        self._symbols: dict[str, int] = {}

    def graph(self, graph: Graph) -> Data:
        """Return a graph without the types of its inputs, which the reader must know."""
        numbers = {value: number for number, value in enumerate(graph.inputs)}
        count, nodes = len(graph.inputs), []
        for node in graph.nodes:
            nodes.append(self._node(node, [numbers[value] for value in node.inputs]))
            numbers.update((value, count + i) for i, value in enumerate(node.outputs))
            count += len(node.outputs)
        return {
            "nodes": nodes,
            "outputs": [numbers[value] for value in graph.outputs],
            "updates": [[numbers[old], numbers[new]] for old, new in graph.updates.items()],
        }

    def _node(self, node: Node, inputs: list[int]) -> Data:
        attributes = {name: self.item(item) for name, item in node.attributes.items()}
        data = {"op": node.primitive.name, "inputs": inputs, "attributes": attributes}
        if node.line is not None:
            data["line"] = [os.path.basename(node.line.file).strip("<>"), *node.line[1:]]
        return data

    def item(self, item: Any) -> Data:
        """Return an attribute or a type."""
        item = item.item() if isinstance(item, np.generic) else item
        match item:
            case tuple():
                return [self.item(part) for part in item]
            case Dim():
                terms = item.terms.items()
                return {"sum": [[scale, *map(self._factor, product)] for product, scale in terms]}
            case float():
                return {"float": repr(item)}
            case complex():
                return {"complex": repr(item)}
            case dtypes.DType():
                return item.name
            case Graph():
                return self.graph(item)
            case Literal():
                key = self._constants.setdefault(item, f"constant:{len(self._constants)}")
                self.arrays[key] = item.array
                return key
            case type():
                return next(cls for cls in item.__mro__ if cls in operations.ERRORS).__name__
        return item

    def _factor(self, factor: str) -> Data:
        if isinstance(factor, Call):
            return self.item((factor.function, factor.left, factor.right))
        return self._symbols.setdefault(factor, len(self._symbols))


class GraphReader:
    """Turns data into graphs, with fresh symbols, or raises."""

    def __init__(self, arrays: Mapping[str, np.ndarray], version: int) -> None:
        self._version = version
        self._symbols: dict[int, Dim] = {}
        self._depth = 0
        sizes = self._each(self._size)
        by_name: dict[str, Callable[[Data], Any]] = {
            "shape starts window strides dilations new_sizes": sizes,
            "shapes padding": self._each(sizes),
            "axes steps": self._each(_integer),
            "size length": self._size,
            "axis groups carried sequences": _integer,
            "keepdim wrap reverse descending upper unit complete": lambda data: typed(data, bool),
            "message what combine function name": lambda data: typed(data, str),
            "value": self._number,
            "options": self._each(lambda pair: (typed(pair[0], str), typed(pair[1], bool))),
            "dtype": _dtype,
            "real_size": self._size,
            "rank scaling": _integer,
            "inverse": lambda data: typed(data, bool),
            "error": {cls.__name__: cls for cls in operations.ERRORS}.__getitem__,
            "literal": lambda key: Literal(arrays[key]),
        }
        self._readers = {name: read for names, read in by_name.items() for name in names.split()}

    def type(self, data: Data) -> TensorType:
        """Return the type that `GraphWriter.item` wrote."""
        shape, dtype = data
        return TensorType(_bounded(self._readers["shape"](shape)), _dtype(dtype))

    def graph(self, data: Data, inputs: Sequence[Value], symbols: frozenset[str]) -> Graph:
        """Return a graph on these inputs, in which `symbols` have values from the start."""
        self._depth += 1
        require(self._depth <= MOST_NESTING, f"its graphs nest over {MOST_NESTING} deep.")
        values, nodes = dict(enumerate(inputs)), []
        for entry in typed(data["nodes"], list):
            node = self._node(entry, [values[number] for number in entry["inputs"]], symbols)
            symbols |= node.new_symbols
            values.update(enumerate(node.outputs, len(values)))
            nodes.append(node)
        updates = {values[old]: values[new] for old, new in data["updates"]}
        may_update = set(inputs if self._depth == 1 else ())
        require(
            all(old in may_update and old.type == new.type for old, new in updates.items()),
            "its graph updates what is no input of that type.",
        )
        self._depth -= 1
        return Graph(inputs, nodes, [values[number] for number in data["outputs"]], updates)

    def _node(self, data: Data, inputs: list[Value], symbols: frozenset[str]) -> Node:
        data = _from_version_1(data, inputs) if self._version == 1 else data
        name = typed(data["op"], str)
        require(name in p.ALL, f"it uses {name[:40]!r}, an operation that this version lacks.")
        primitive, attributes = p.ALL[name], dict[str, Any]()
        for key, item in data["attributes"].items():
            if key not in primitive.subgraphs:
                attributes[key] = self._readers[key](item)
        for key in primitive.subgraphs:
            types = subgraph_inputs(primitive, [value.type for value in inputs], attributes)
            changing = symbols_in(attributes["new_sizes"] if primitive is p.while_ else ())
            attributes[key] = self.graph(
                data["attributes"][key], [*map(Value, types)], symbols | changing
            )
        line = None
        if "line" in data:
            file, number, *names = typed(data["line"], list)
            # In brackets, so that no line of another file of that name is ever quoted.
            function, layer = (typed(text, str) for text in names)
            line = SourceLine(f"<{typed(file, str)}>", _integer(number), function, layer)
        try:
            _bounded(attributes.get("shape", ()))
            operations.check_use(primitive, [value.type for value in inputs], attributes)
            node = make_node(primitive, inputs, attributes, line)
        except (ValueError, TypeError, IndexError) as error:
            raise FileFormatError(f"its graph is not valid at a {name}: {error}") from None
        for value in node.outputs:
            _bounded(value.type.shape)
        used = node.symbols | symbols_in(tuple(value.type for value in node.outputs))
        require(used - node.new_symbols <= symbols, f"a {name} uses a size that nothing gives.")
        require(symbols.isdisjoint(node.new_symbols), f"a {name} gives a size a second value.")
        return node

    def _each(self, read: Callable[[Data], object]) -> Callable[[Data], tuple[object, ...]]:
        return lambda data: tuple(map(read, typed(data, list)))

    def _number(self, data: Data) -> complex | Dim:
        match data:
            case {"float": str(text)}:
                return float(text)
            case {"complex": str(text)}:
                return complex(text)
        return data if isinstance(data, int) else self._size(data)

    def _size(self, data: Data, depth: int = 0) -> Size:
        if not isinstance(data, dict):
            return _integer(data)
        terms = typed(data["sum"], list)
        is_small = depth < MOST_NESTING and max(map(len, [terms, *terms])) <= MOST_TERMS
        require(is_small, "an expression for a size is too large.")
        total: Size = 0
        for scale, *factors in terms:
            parts = tuple(self._factor(factor, depth + 1) for factor in factors)
            total += _integer(scale) * numel(_bounded(parts))
        return total

    def _factor(self, data: Data, depth: int) -> Size:
        if isinstance(data, list):
            function, left, right = data
            return SIZE_FUNCTIONS[function](self._size(left, depth), self._size(right, depth))
        if _integer(data) not in self._symbols:
            self._symbols[data] = Dim.fresh()
        return self._symbols[data]


def _from_version_1(node: Data, inputs: Sequence[Value]) -> Data:
    """Return a node of the first format as the present one writes it."""
    match node:
        case {"op": "cast", "attributes": {"dtype": dtype}}:
            if [value.type.dtype.name for value in inputs] == [dtype]:
                return node | {"op": "stop_gradient", "attributes": {}}
        case {"op": "cond", "attributes": {"branches": [if_false, if_true], **others}}:
            return node | {"attributes": {"if_false": if_false, "if_true": if_true, **others}}
        case {"op": "while", "attributes": dict(attributes)}:
            return node | {"attributes": attributes | {"shapes": [], "new_sizes": []}}
    return node


def _integer(data: Data) -> int:
    require(abs(typed(data, int)) < 2**63, "it holds an integer of over 64 bits.")
    return data


def _dtype(data: Data) -> dtypes.DType:
    return {dtype.name: dtype for dtype in dtypes.ALL}[data]


def _bounded(shape: Shape) -> Shape:
    require(len(shape) <= MOST_AXES, f"a tensor has over {MOST_AXES} axes.")
    known = [size for size in shape if isinstance(size, int)]
    require(min(known, default=0) >= 0, "a tensor has a negative size.")
    require(math.prod(filter(None, known)) <= MOST_ELEMENTS, "a tensor has over 2**40 elements.")
    terms = math.prod(len(size.terms) for size in shape if isinstance(size, Dim))
    require(terms <= MOST_TERMS, "an expression for a size is too large.")
    return shape
