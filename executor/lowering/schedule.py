"""What a back end receives: fused kernels in order, over planned memory.

Memory is a short list of *bases*: the arena, the constants, each input, each output and each
`Cursor`, in that order. Inputs and outputs are C-contiguous. Every `Buffer` lies in one base.

Any size, stride or offset may be an expression in the sizes that a call is given.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from oarlock.executor.lowering.views import Buffer, View
from oarlock.ir.dtypes import DType
from oarlock.ir.errors import SourceLine
from oarlock.ir.graph import Node, TensorType
from oarlock.ir.sizes import Shape, Size, active, ceil_div, numel

ARENA, CONSTANTS, FIRST_INPUT = 0, 1, 2
# Not in the list: the memory that a thread has to itself while it runs a `Chain`.
LOCAL = -1
# A running float32 total of more terms than this, or of an unknown number, is kept in float64.
LONGEST_FLOAT32_SUM = 4096


class Address(NamedTuple):
    """The element ``pointers[slot][sum(position[axis] * strides[axis]) + looked-up part]``.

    Each lookup is a ``(stride, size)`` for one int64 argument of the load or store. The argument
    is clamped to ``[0, size)``, so that a failed check cannot lead outside the buffer.
    """

    slot: int
    strides: Shape
    lookups: tuple[tuple[Size, Size], ...] = ()
    combine: str = "set"  # Of a store: "set", "add", "multiply", "maximum" or "minimum".


class Op(NamedTuple):
    """One operation on single elements. `args` are positions of earlier operations.

    =================  ===================  =====================================================
    name               args                 detail
    =================  ===================  =====================================================
    ``constant``                            the value's bytes; see `number`
    ``index``                               ``(offset, strides)``: an int64 affine in the position
    ``load``           lookups              an `Address`
    ``store``          value, lookups       an `Address`
    ``reduce``         value                "add", "multiply", "maximum" or "minimum"
    ``reduce``         value, index         "argmax" or "argmin": the least index of an extreme
    ``scan``           value                "add" or "multiply": the running total
    ``check``          value, ok            gives the value; sets the failure flag unless ok
    ``checked_index``  index                ``(size, wrap)``; out of range, sets it and gives 0
    any other          operands             an elementwise primitive; ``cast`` goes to `dtype`
    =================  ===================  =====================================================

    float16 and bfloat16 are computed in float32, and each result is rounded to `dtype`. The total
    within a reduction or a scan stays in float32. No dtype is complex.
    """

    name: str
    dtype: DType
    args: tuple[int, ...] = ()
    detail: Any = None

    @property
    def is_plain_load(self) -> bool:
        """Whether it is a load that depends on no other operation."""
        return self.name == "load" and not self.args

    @property
    def number(self) -> bool | int | float:
        """The value of a constant."""
        value = np.frombuffer(self.detail, self.dtype.numpy)[0]
        return float(value) if self.dtype.kind == "float" else value.item()


class Attention(NamedTuple):
    """Makes a kernel one of attention, or of its gradient. `lowering/attention.py` describes it."""

    roles: tuple[str, ...]  # What each of the kernel's loads and stores reaches.
    width: int  # Of a query and a key.
    value_width: int
    is_causal: bool
    hidden: float = -1e30  # The score of a key that a mask of bools hides.

    @property
    def products(self) -> float:
        """The multiplications for each pair of a query and a key, on average."""
        count = self.width + self.value_width
        return (count if "result" in self.roles else 2 * count + self.width) / (1 + self.is_causal)


class Kernel(NamedTuple):
    """A loop nest. It names no buffer and no offset, so equal kernels need compiling once.

    ::

        for each position in outer:        # independent of each other
            for each position in inner:
                ops[:split]                # a reduce accumulates
            ops[split:]                    # of the earlier operations, these use only reduces

    Strides cover ``outer + inner``. With no inner axes, `split` is 0. No size is 0, and only an
    expression may be 1. Axes are sorted by falling stride, within `outer` and within `inner`. Two
    slots may point to the same memory only if the kernel reads each element before it writes it,
    at the same position.
    """

    outer: Shape
    inner: Shape
    ops: tuple[Op, ...]
    split: int = 0
    # A scan or a scatter: the inner positions must be taken in order. (A scatter that combines
    # atomically may take any order.)
    is_ordered: bool = False
    # ops[:split] is load, load, multiply, reduce, and worth a register-tiled kernel.
    is_contraction: bool = False
    # For a reduction in parts, one for each position on the first axis: the length of the first
    # inner axis in all of them together, if the last part may be short.
    uncut_length: Size | None = None
    attention: Attention | None = None

    @property
    def sizes(self) -> Shape:
        """The sizes of all axes."""
        return self.outer + self.inner

    @property
    def points(self) -> Size:
        """How many positions there are."""
        return numel(self.sizes)

    @property
    def can_fail(self) -> bool:
        """Whether it may set the failure flag."""
        return any(op.name in ("check", "checked_index") for op in self.ops)


class Pointer(NamedTuple):
    """A number of bytes into a buffer."""

    buffer: Buffer
    offset: Size = 0

    @staticmethod
    def to(view: View) -> Pointer:
        """Return the place of the first element of a view of a buffer."""
        return Pointer(view.buffer, view.offset * view.dtype.itemsize)

    def locate(self) -> tuple[int, Size]:
        """Return the number of the base, and the offset in bytes within it."""
        root, offset = self.buffer.root()
        assert root.base is not None
        return root.base, root.offset + offset + self.offset


@dataclass(eq=False)
class Launch:
    """Run a kernel with a pointer for each of its slots."""

    kernel: Kernel
    pointers: list[Pointer]
    lines: tuple[SourceLine, ...] = ()
    # In a `Chain`, block `b` is at ``divmod(b, blocks_across)`` in a grid. For each slot,
    # `advances` has the bytes that a step down the grid, and a step across, add to its pointer.
    blocks_across: Size = 1
    advances: tuple[tuple[Size, Size], ...] = ()

    @property
    def stored(self) -> list[Pointer]:
        """The pointers that it writes through."""
        return [self.pointers[op.detail.slot] for op in self.kernel.ops if op.name == "store"]


@dataclass(eq=False)
class Wave:
    """Launches that may run at the same time, for a target that forms waves."""

    launches: list[Launch]


@dataclass(eq=False)
class Chain:
    """For each of `count` independent blocks, advance the launches' pointers and run them.

    The work is `units` equal pieces, and a block is `group` of them, or the rest at the end. A
    kernel knows that number as `block_units`. Each thread's base `LOCAL` is a part of `room`.
    """

    units: Size
    group: int
    launches: list[Launch]
    room: Buffer
    local_bytes: Size

    @property
    def count(self) -> Size:
        """How many blocks there are."""
        return ceil_div(self.units, self.group)


@dataclass(eq=False)
class Extern:
    """A call of a vendor's library for a node. It cannot fail, and it is harmless to repeat.

    "matmul" is ``result = x @ y`` in floats. Each view is ``[batch, rows, columns]`` with no empty
    axis, and the result is C-contiguous. A batch stride is 0 or more. Of an operand's other two
    strides, one is 1 and the other is at least the size of the axis with stride 1, as BLAS
    requires. `lowering/externs.py` describes the other names.
    """

    name: str
    node: Node
    operands: tuple[View, ...]
    results: tuple[View, ...]
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def views(self) -> tuple[View, ...]:
        """The operands and the results."""
        return self.operands + self.results


@dataclass(eq=False)
class Library:
    """Run the node's reference kernel on views of buffers, and copy what it gives to `results`.

    Skip it if the failure flag is set. If it raises, the run has failed.
    """

    node: Node
    operands: list[View]
    results: list[View]


@dataclass(eq=False)
class StopIfFailed:
    """Stop if the failure flag is set.

    It follows every step that can fail and every loop, and precedes every write to an input.
    There is at most one, at the top level. Without updates there is none: read the flag at the end.
    """


@dataclass(eq=False)
class Branch:
    """Run ``blocks[test]``, where `test` points to a bool."""

    test: Pointer
    blocks: tuple[list[Step], ...]


@dataclass(eq=False)
class Loop:
    """Run `body` while the bool at `test` is true and the failure flag is not set."""

    test: Pointer
    body: list[Step]


class Cursor(NamedTuple):
    """A base that lies at `start` in a loop's first trip, and then moves by `advance` bytes."""

    base: int
    start: Pointer
    advance: Size


@dataclass(eq=False)
class Repeat:
    """Run `body` `count` times, which is at least once."""

    count: Size
    cursors: list[Cursor]
    body: list[Step]


Step = Launch | Wave | Chain | Extern | Library | StopIfFailed | Branch | Loop | Repeat


class Chaining(Protocol):
    """What a back end that runs chains knows about their cost."""

    threads: int
    local_bytes: int  # The most that base `LOCAL` should hold.

    def counts(self, kernel: Kernel) -> frozenset[Size]:
        """Return those of `cuts.block_counts` in which the kernel still runs well."""

    def best_count(self, kernels: Sequence[Kernel], counts: frozenset[Size]) -> tuple[Size, int]:
        """Return the units, among `counts`, and the group of a `Chain`; 1 unit for no chain."""


@dataclass(frozen=True)
class Target:
    """What a back end wants from the lowering."""

    # Whether convolutions stay whole. If not, they are written as windows and matmul.
    keeps_convolutions: bool = False
    # Whether a matmul, a convolution or a claimed composite becomes an `Extern`, and no kernel.
    calls_out: Callable[[Node], bool] = field(default=lambda node: False)
    # Whether a composite gets a kernel of its own. If not, its body takes its place.
    claims: Callable[[Node], bool] = field(default=lambda node: False)
    # Whether attention's kernel needs operands in float32 or wider, and room for whole tiles.
    pads_attention: bool = True
    # Whether computing a large value again, even with exp or erf, beats storing it.
    is_memory_slow: bool = False
    # Whether every launch is in a `Wave`, with others that do not depend on it.
    forms_waves: bool = False
    # With this, neighbouring launches form a `Chain` where they can.
    chaining: Chaining | None = None
    # Whether overlapping windows are added back by an ordered scatter, and not by a gather.
    scatters_windows: bool = False
    # Whether wide 3x3 convolutions take fewer products, and more passes over memory.
    uses_winograd: bool = False
    # Whether unrelated work on scalars shares kernels, which pays if a launch is dear.
    batches_scalars: bool = True
    # The most nodes in one kernel.
    fusion_limit: int = 64
    # Into how many parts to cut a reduction's first inner axis; see `cuts.split_reduction`.
    reduction_parts: Callable[[Kernel], int] = field(default=lambda kernel: 1)
    # Buffers in the arena start at multiples of this many bytes.
    alignment: int = 256


@dataclass(eq=False)
class Schedule:
    """A lowered graph. Outputs and the arena start with any content."""

    steps: list[Step]
    inputs: list[TensorType]
    outputs: list[TensorType]
    updated: list[int]  # The positions of the inputs that are written.
    cursors: int  # How many bases follow the outputs.
    arena_bytes: Size
    constants: np.ndarray  # The bytes of base `CONSTANTS`.

    @property
    def kernels(self) -> list[Kernel]:
        """The distinct kernels."""
        launches = (step for step in all_steps(self.steps) if isinstance(step, Launch))
        return list(dict.fromkeys(launch.kernel for launch in launches))


def block_units(group: int) -> Size:
    """Return the symbol for the number of units in a block of a `Chain`."""
    known = active.assumptions
    return known.declare_count(f"units{group}", group) if known and group > 1 else 1


def block_group(symbol: str) -> int:
    """Return the group of one of `block_units`, or 0 for a size that the call is given."""
    return int(symbol.removeprefix("units")) if symbol.startswith("units") else 0


def inner_blocks(step: object) -> Sequence[list[Step]]:
    """Return the lists of steps within a step."""
    if isinstance(step, (Loop, Repeat)):
        return [step.body]
    return step.blocks if isinstance(step, Branch) else ()


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield these steps and those within them."""
    for step in steps:
        yield step
        yield from step.launches if isinstance(step, (Wave, Chain)) else ()
        for block in inner_blocks(step):
            yield from all_steps(block)


def buffers_of(step: Step) -> list[Buffer]:
    """Return the buffers that a step names itself, leaving out the steps within it."""
    if isinstance(step, Launch):
        return [pointer.buffer for pointer in step.pointers]
    if isinstance(step, (Wave, Chain)):
        named = [buffer for launch in step.launches for buffer in buffers_of(launch)]
        return [*named, step.room] if isinstance(step, Chain) else named
    if isinstance(step, Repeat):
        return [cursor.start.buffer for cursor in step.cursors]
    if isinstance(step, Extern):
        return [view.buffer for view in step.views]
    if isinstance(step, Library):
        return [view.buffer for view in step.operands + step.results]
    return [] if isinstance(step, StopIfFailed) else [step.test.buffer]


def identity_of(combine: str, dtype: DType) -> float:
    """Return the value from which a reduction or a scan starts."""
    if combine in ("add", "multiply"):
        return combine == "multiply"
    grows = combine in ("maximum", "argmax")
    if dtype.kind == "float":
        return -math.inf if grows else math.inf
    if dtype.kind == "bool":
        return not grows
    limits = np.iinfo(dtype.numpy)
    return limits.min if grows else limits.max
