"""A graph as a picture: DOT for Graphviz, and SVG, which needs no other program."""

from __future__ import annotations

import html
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.text import place_of

# The numbers of the fused kernels that compute each node.
Kernels = Mapping[Node, Sequence[int]]
# Each level of a group is an identity and a title.
Group = tuple[tuple[object, str], ...]

_COLOURS = ("#cfe3f7", "#fbe0c3", "#d3edd0", "#f7d2d5", "#e2d8f3", "#f5f0bd", "#c9ecea", "#ead9cb")
# In pixels: a character's width, a row's height, a level's indent, and the margin that edges use.
_CHARACTER, _ROW, _INDENT, _MARGIN = 7.3, 26, 12, 130


@dataclass(eq=False)
class _Box:
    title: str
    details: list[str]
    group: Group
    sources: list[_Box]
    kernels: Sequence[int] = ()

    @property
    def colour(self) -> str:
        return _COLOURS[self.kernels[0] % len(_COLOURS)] if self.kernels else "#ffffff"

    @property
    def lines(self) -> list[str]:
        fused = [f"kernel {', '.join(map(str, self.kernels))}"] if self.kernels else []
        return [_printable(text) for text in (self.title, *self.details, *fused) if text]


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def _layer_group(node: Node) -> Group:
    names = node.line.layer.split(".") if node.line and node.line.layer else []
    return tuple((name, name) for name in names)


def _boxes(graph: Graph, kernels: Kernels) -> list[_Box]:
    """Return a box for each node and result. An input comes just before its first reader."""
    boxes: list[_Box] = []
    makers: dict[Value, _Box] = {}

    def box_of(value: Value, group: Group) -> _Box:
        if value not in makers:
            makers[value] = _Box(value.name or "input", [str(value.type)], group, [])
            boxes.append(makers[value])
        return makers[value]

    def add_nodes(nodes: Sequence[Node], outer: Group, shown_layers: Group) -> None:
        for node in nodes:
            layers = _layer_group(node)
            is_within = layers[: len(shown_layers)] == shown_layers
            group = outer + layers[len(shown_layers) * is_within :]
            sources = [box_of(value, group) for value in node.inputs]
            operands = sources[node.primitive.operand_count :]
            sources = sources[:1] if node.subgraphs else sources
            for subgraph, title in zip(node.subgraphs, node.primitive.subgraphs):
                makers.update(zip(subgraph.inputs, operands))
                label = f"{node.primitive}: {title.replace('_', ' ')}"
                add_nodes(subgraph.nodes, (*group, (subgraph, label)), layers)
                sources += [makers[value] for value in subgraph.outputs]
            details = [", ".join(str(value.type) for value in node.outputs), place_of(node)]
            boxes.append(_Box(node.primitive.name, details, group, sources, kernels.get(node, ())))
            makers.update(dict.fromkeys(node.outputs, boxes[-1]))

    add_nodes(graph.nodes, (), ())
    titles = [f"output {position}" for position in range(len(graph.outputs))]
    titles += [f"update {value.name or 'input'}" for value in graph.updates]
    for title, value in zip(titles, graph.results):
        source = box_of(value, ())
        boxes.append(_Box(title, [str(value.type)], (), [source]))
    return boxes


def to_dot(graph: Graph, kernels: Kernels) -> str:
    """Return Graphviz source, with a cluster for each layer and a colour for each kernel."""
    boxes = _boxes(graph, kernels)
    numbers, clusters = {box: number for number, box in enumerate(boxes)}, itertools.count()

    def label(*lines: str) -> str:
        # Graphviz reads entities and backslashes in any label.
        quoted = (html.escape(line, False).replace("\\", "\\\\") for line in lines)
        return 'label="' + "\\n".join(quoted).replace('"', '\\"') + '"'

    def declare(members: list[_Box], depth: int) -> list[str]:
        lines, inner = [], dict[tuple[object, str], list[_Box]]()
        for box in members:
            if len(box.group) > depth:
                inner.setdefault(box.group[depth], []).append(box)
            else:
                lines.append(f'n{numbers[box]} [{label(*box.lines)}, fillcolor="{box.colour}"];')
        for (_, title), group in inner.items():
            lines.append(f"subgraph cluster_{next(clusters)} {{ {label(_printable(title))};")
            lines += [*declare(group, depth + 1), "}"]
        return ["  " + line for line in lines]

    style = '  node [shape=box, style="rounded,filled", fontname="monospace", fontsize=10];'
    edges = [f"  n{numbers[a]} -> n{numbers[b]};" for b in boxes for a in dict.fromkeys(b.sources)]
    return "\n".join(["digraph {", style, *declare(boxes, 0), *edges, "}"])


def to_svg(graph: Graph, kernels: Kernels) -> str:
    """Return a column of boxes in the order of running, with a frame around each layer."""
    boxes = _boxes(graph, kernels)
    texts = {box: "   ".join(box.lines) for box in boxes}
    depth = max((len(box.group) for box in boxes), default=0)
    longest = max(map(len, texts.values()), default=0)
    right = _MARGIN + 2 * _INDENT * depth + round(longest * _CHARACTER) + 16
    frames: list[str] = []
    shapes: list[str] = []
    places: dict[_Box, tuple[int, int]] = {}
    tops: list[int] = []
    group: Group = ()
    y = 8

    def text(x: int, y: int, content: str, more: str = "") -> str:
        return f'<text x="{x}" y="{y}" {more}>{html.escape(_printable(content))}</text>'

    def rectangle(level: int, top: int, height: int, paint: str) -> str:
        x, width = _MARGIN + _INDENT * level, right - _MARGIN - 2 * _INDENT * level
        return f'<rect x="{x}" y="{top}" width="{width}" height="{height}" rx="4" {paint}/>'

    for box in [*boxes, None]:
        wanted = box.group if box else ()
        while group != wanted[: len(group)]:
            group, top, y = group[:-1], tops.pop(), y + 6
            paint = 'fill="#000" fill-opacity="0.04" stroke="#aaa"'
            frames.append(rectangle(len(group), top, y - top - 4, paint))
        while group != wanted:
            left = _MARGIN + _INDENT * len(group) + 6
            shapes.append(text(left, y + 15, wanted[len(group)][1], 'font-weight="bold"'))
            tops.append(y)
            group, y = wanted[: len(group) + 1], y + 22
        if box is not None:
            places[box] = x, _ = _MARGIN + _INDENT * len(group), y + 10
            shapes.append(rectangle(len(group), y, _ROW - 5, f'fill="{box.colour}" stroke="#666"'))
            shapes.append(text(x + 8, y + 15, texts[box], 'xml:space="preserve"'))
            y += _ROW
    edges = [_edge(places[a], places[b]) for b in boxes for a in dict.fromkeys(b.sources)]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{right + 8}" height="{y + 8}" '
            'font-family="monospace" font-size="12">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *frames,
            '<g fill="none" stroke="#456" stroke-opacity="0.7">',
            *edges,
            "</g>",
            *shapes,
            "</svg>",
        ]
    )


def _edge(start: tuple[int, int], end: tuple[int, int]) -> str:
    """Return an arrow that bulges into the margin, the more the farther it goes."""
    (x0, y0), (x1, y1) = start, end
    bend = min(x0, x1) - min(_MARGIN, round(4 * (y1 - y0) ** 0.5))
    curve = f"M{x0},{y0 + 4} C{bend},{y0 + 4} {bend},{y1 - 4} {x1},{y1 - 4}"
    return f'<path d="{curve} m-5,-3 l5,3 l-5,3"/>'
