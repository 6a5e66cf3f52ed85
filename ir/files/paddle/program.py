"""What both of Paddle's formats are read into: operations that assign to named variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oarlock.ir.dtypes import DType
from oarlock.ir.files.access import require, typed

# A program holds no weights, and the largest published ones take a few megabytes.
MOST_PROGRAM_BYTES = 1 << 28
MOST_NESTED_BLOCKS = 16
MOST_AXES = 16

# The variables of each operand or result: by position in PIR, and by name in the older format.
Slots = dict[Any, list[str]]


class Declared(NamedTuple):
    """The type that a file gives a tensor. A size that may vary is -1."""

    shape: tuple[int, ...]
    dtype: DType


def declared(shape: Sequence[object], dtype: DType) -> Declared:
    """Return a type whose shape comes from a file."""
    require(len(shape) <= MOST_AXES, f"a tensor has over {MOST_AXES} axes.")
    return Declared(tuple(max(typed(size, int), -1) for size in shape), dtype)


@dataclass(eq=False)
class Block:
    """The whole program, an arm of a branch, or the body of a loop."""

    operations: list[Operation] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def walk(self) -> Iterator[Operation]:
        """Yield the operations of this block and of those within it."""
        for operation in self.operations:
            yield operation
            for block in operation.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Operation:
    """One step. One that works in place has the same variable among its inputs and its outputs."""

    name: str
    inputs: Slots
    outputs: Slots
    attributes: dict[str, Any]
    blocks: list[Block] = field(default_factory=list)


class Stored(NamedTuple):
    """A weight: its variable, and whether training should change it."""

    variable: str
    is_trainable: bool


@dataclass(eq=False)
class Program:
    """An export without its weights. Feeds and fetches pair a user's name with a variable."""

    is_pir: bool
    block: Block = field(default_factory=Block)
    types: dict[str, Declared] = field(default_factory=dict)
    feeds: list[tuple[str, str]] = field(default_factory=list)
    fetches: list[tuple[str, str]] = field(default_factory=list)
    weights: dict[str, Stored] = field(default_factory=dict)
