"""The whole gradient of a result that a branch or a loop chose.

On the tape, the branch or the loop is one node. A gradient that passes through such a result
inside it, from another result or as a second derivative, does not cross the result's edge. So when
that edge is hooked or asked for its gradient, the node gives way to the tape of what really ran.

::

    if x.sum() > 0:
        features = x * 2
        return features, features * 3  # A hook on the first must also see the second's gradient.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tape import Edge, Gradient, TapeNode
from oarlock.eager.core.tensor import Tensor
from oarlock.static.transforms.regions import RegionNode
from oarlock.tracer.replay.tape_node import SpentNode


class FoldedEdge(Edge):
    """The edge of such a result, for as long as nobody has shown an interest in its gradient."""

    __slots__ = ()

    def __setattr__(self, name: str, content: Any) -> None:
        if name in ("hooks", "retains") and content:
            self.will_collect(())
            # The hooks that this brought here are older, and `retains` is a place among them.
            content = self.hooks + content if name == "hooks" else len(self.hooks) + content
        object.__setattr__(self, name, content)

    def will_collect(self, roots: Sequence[Edge]) -> None:
        object.__setattr__(self, "__class__", Edge)
        assert self.node is not None
        with ModeContext("recorder", None):
            self.node.prepare((), True)  # A call expands into a copy of its tape.
            while isinstance(self.node, RegionNode):
                inner = _unfolded(self.node).edges[self.index]
                if inner is None or inner.node is None:
                    return
                if not isinstance(inner.node, SpentNode):
                    # An earlier call expands now, while it can still re-point its own result.
                    inner.node.prepare((), True)
                # Eagerly the two edges are one, so all that reaches the inner one comes here.
                self.node, self.index = inner.node, inner.index
                self.hooks = inner.hooks + self.hooks
                inner.node, inner.index, inner.hooks = _Passage([self]), 0, ()
                Edge.reroutings += 1


class _Passage(TapeNode):
    """Passes the gradient of each result on to the edge at its position."""

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        return [grads.get(index) for index in range(len(self.edges))]

    def release(self, results: Container[int]) -> None:
        pass


class _Unfolded(_Passage, RegionNode):
    """What a branch or a loop becomes, in place, since its other results still point to it."""


def _unfolded(node: RegionNode) -> RegionNode:
    if not isinstance(node, _Unfolded):
        node.edges = node.unfold()
        node.__class__ = _Unfolded
    return node
