"""Naming the layer that a node was recorded in, so that a drawing can group by it."""

from __future__ import annotations

import sys
from types import FrameType

from oarlock.eager.layers.layer import Layer

__tracer_trusts__ = True


class LayerPaths:
    """Paths such as ``Net.blocks.0``, which start at the class of the outermost layer met."""

    def __init__(self) -> None:
        # With the layer itself, so that its id stays its own.
        self._paths: dict[int, tuple[Layer, str]] = {}
        self._roots: list[str] = []

    def of(self, layer: Layer) -> str:
        """Return the path of a layer, running none of the user's code."""
        if id(layer) not in self._paths:
            name = type(layer).__name__
            self._roots.append(name)
            count = self._roots.count(name)
            self._add(layer, name if count == 1 else f"{name} {count}")
        return self._paths[id(layer)][1]

    def _add(self, layer: Layer, path: str) -> None:
        self._paths[id(layer)] = layer, path
        for name, child in dict.items(vars(layer).get("_sub_layers", {})):
            if child is not None and id(child) not in self._paths:
                self._add(child, f"{path}.{name}")

    def running(self) -> str:
        """Return the path of the innermost layer that is being called on this thread's stack."""
        layers = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if frame.f_code is Layer.__call__.__code__:
                layers.append(frame.f_locals["self"])
            frame = frame.f_back
        return ["", *map(self.of, reversed(layers))][-1]
