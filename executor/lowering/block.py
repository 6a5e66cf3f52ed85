"""A straight run of tasks under construction: new buffers, copies, and writing in place."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.executor.lowering.cuts import can_split, split_reduction
from oarlock.executor.lowering.fusion import Task, fuse
from oarlock.executor.lowering.kernels import loaded_buffers, make_launch
from oarlock.executor.lowering.nests import Expression, Nest, Statement, load, store
from oarlock.executor.lowering.schedule import CONSTANTS, Launch, Step, Target
from oarlock.executor.lowering.views import Buffer, View, dense_strides
from oarlock.executor.lowering.waves import in_waves
from oarlock.ir.dtypes import DType, as_dtype
from oarlock.ir.errors import SourceLine
from oarlock.ir.graph import Value
from oarlock.ir.sizes import Shape


class Bases:
    """What all the blocks of a schedule add to its bases: constants, and cursors."""

    def __init__(self, alignment: int, first_cursor: int) -> None:
        self._alignment = alignment
        self.data = bytearray()
        self.next_cursor = first_cursor

    def add_cursor(self) -> int:
        """Return the number of a new base."""
        self.next_cursor += 1
        return self.next_cursor - 1

    def add_constant(self, array: np.ndarray) -> View:
        """Return a view of a copy of `array`."""
        self.data += bytes(-len(self.data) % self._alignment)
        buffer = Buffer(array.nbytes, CONSTANTS, len(self.data))
        self.data += array.tobytes()
        return View(buffer, as_dtype(array.dtype), array.shape, dense_strides(array.shape))


class Block:
    """The tasks of a graph, a branch or a loop's body."""

    def __init__(self, target: Target, bases: Bases) -> None:
        self.target = target
        self.bases = bases
        self.tasks: list[Task] = []
        self.line: SourceLine | None = None  # That of the node being lowered.
        self.temporaries: set[Buffer] = set()
        # The buffers that this block may overwrite, once nothing will read them again.
        self.owned: set[Buffer] = set()
        # Those of them that the node being lowered is the last to read, through one operand only.
        self.spent: set[Buffer] = set()
        self.weights: set[Value] = set()  # The right operands of many products.
        self.prepared: dict[object, View] = {}  # Operands that several contractions share.

    def new(self, dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> View:
        """Return a new temporary, with its axes laid out in `order`."""
        view = View(Buffer(0), dtype, shape, dense_strides(shape, order))
        view.buffer.nbytes = view.size * dtype.itemsize
        self.temporaries.add(view.buffer)
        self.owned.add(view.buffer)
        return view

    def run(
        self, shape: Shape, action: Expression, inner: Sequence[int] = (), **kind: bool
    ) -> None:
        """Add a nest that does the store `action` over `shape`."""
        if all(shape):
            statement = Statement(len(self.tasks), action, self.line)
            self.tasks.append(Task.of(Nest(shape, statement, inner, **kind)))

    def run_together(self, shape: Shape, actions: Sequence[Expression]) -> None:
        """Add one nest that does several stores, which share what they load and compute."""
        nest, *others = (Nest(shape, Statement(len(self.tasks), x, self.line)) for x in actions)
        for other in others:
            nest.statements += other.statements
            nest.accesses += other.accesses
        self.tasks.append(Task.of(nest))

    def write(self, destination: View, source: View, *, is_piece: bool = False) -> None:
        """Copy `source` into `destination`."""
        if source.dtype.kind == "complex":
            destination, source = destination.as_pairs(), source.as_pairs()
        value = load(source)
        if source.dtype is not destination.dtype:
            value = Expression("cast", destination.dtype, (value,))
        self.run(source.shape, store(destination, value, is_piece=is_piece))

    def copy(
        self, source: View, order: Sequence[int] | None = None, dtype: DType | None = None
    ) -> View:
        """Return a copy in a new temporary."""
        result = self.new(dtype or source.dtype, source.shape, order)
        self.write(result, source)
        return result

    def in_memory(self, view: View, dtype: DType | None = None) -> View:
        """Return `view` in a real buffer and in `dtype`, copied only if it must be."""
        if isinstance(view.source, Buffer) and dtype in (None, view.dtype):
            return view
        return self.copy(view, view.order, dtype)

    def writable(self, view: View, order: Sequence[int]) -> View:
        """Return `view` itself if nothing else needs its content, or else a copy."""
        return view if view.source in self.spent and view.is_whole else self.copy(view, order)

    def deliver(self, destination: View, source: View) -> None:
        """Give `source` to a part of a buffer that is otherwise unwritten.

        Where it can, this moves the source's buffer there, so that nothing is copied.
        """
        if (
            source.source in self.temporaries
            and source.is_whole
            and source.buffer.home is None
            and destination.has_strides(source.strides)
        ):
            source.buffer.home = (destination.buffer, destination.offset * source.dtype.itemsize)
            self.owned -= {source.buffer, destination.buffer}
            self.tasks.append(Task(None, [source.buffer], [destination.buffer], writes_pieces=True))
        else:
            self.write(destination, source, is_piece=True)

    def finish(self) -> list[Step]:
        """Fuse and order the tasks, and return their steps."""
        tasks = fuse(self.tasks, self.target)
        unread = set(self.temporaries)
        for task in tasks:
            work = task.work
            unread.difference_update(loaded_buffers(work) if isinstance(work, Nest) else task.reads)
        steps: dict[Task, Sequence[Step]] = {}
        for task in tasks:
            if isinstance(task.work, Nest):
                steps[task] = self._divided(make_launch(task.work, unread))
            else:
                steps[task] = [] if task.work is None else [task.work]
        if self.target.forms_waves:
            return in_waves(steps)
        return [step for each in steps.values() for step in each]

    def _divided(self, launch: Launch) -> list[Launch]:
        if not launch.kernel.ops:
            return []
        parts = self.target.reduction_parts(launch.kernel) if can_split(launch.kernel) else 1
        return split_reduction(launch, parts) if parts > 1 else [launch]
