"""One launch for many kernels: each takes a range of the blocks."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from oarlock.executor.cuda.attention import render_attention
from oarlock.executor.cuda.body import Rendered
from oarlock.executor.cuda.contraction import is_tiled, render_contraction
from oarlock.executor.cuda.loops import render_loops
from oarlock.executor.lowering import (
    FIRST_INPUT,
    Kernel,
    Launch,
    Pointer,
    Repeat,
    Schedule,
    Wave,
    all_steps,
)
from oarlock.executor.lowering.externs import ALIGNMENT
from oarlock.ir.assumptions import count_of
from oarlock.ir.sizes import Dim, Size, exact_quotient

# A launch's arguments may fill 4 KiB.
MOST_WORDS = 511
# A bound on the distinct kernels of a launch keeps its source quick to compile.
MOST_KERNELS = 16

_PARAMETERS = "i64* table, const i64* words, unsigned block, char* shared, bool is_guarded"


class Call(NamedTuple):
    """A launch of the function ``run`` in `source`."""

    source: str
    blocks: Size
    arguments: list[Pointer | Size]
    launches: list[Launch]

    def words(self, table: int, encode: Callable[[Pointer | Size], int]) -> bytes:
        """Return the function's argument."""
        return struct.pack(f"{len(self.arguments) + 1}q", table, *map(encode, self.arguments))


class _Group(NamedTuple):
    """Launches of one kernel. If guarded, they store nothing once a check has failed."""

    rendered: Rendered
    is_guarded: bool
    launches: list[Launch]


def render(kernel: Kernel, aligned: Container[int]) -> Rendered:
    """Return a kernel as CUDA C, specialised to those of its sizes that are known."""
    if kernel.attention:
        return render_attention(kernel)
    return render_contraction(kernel) if is_tiled(kernel) else render_loops(kernel, False, aligned)


def calls_of(schedule: Schedule) -> dict[Wave, list[Call]]:
    """Return the launches that run each of the schedule's waves. Its bases must be aligned."""
    can_fail = any(kernel.can_fail for kernel in schedule.kernels)
    guarded = {FIRST_INPUT + position for position in schedule.updated if can_fail}
    steps, render_once = list(all_steps(schedule.steps)), functools.cache(render)
    cursors = {each.base: each for s in steps if isinstance(s, Repeat) for each in s.cursors}

    def is_aligned(pointer: Pointer) -> bool:
        base, offset = pointer.locate()
        cursor = cursors.get(base)
        moves = (offset, cursor.advance) if cursor else (offset,)
        is_even = all(exact_quotient(move, ALIGNMENT) is not None for move in moves)
        return is_even and (cursor is None or is_aligned(cursor.start))

    def rendered(launch: Launch) -> Rendered:
        slots = (slot for slot, pointer in enumerate(launch.pointers) if is_aligned(pointer))
        return render_once(launch.kernel, frozenset(slots))

    waves = [step for step in steps if isinstance(step, Wave)]
    return {wave: list(_wave_calls(wave.launches, rendered, guarded)) for wave in waves}


def generic_call(launch: Launch) -> Call:
    """Return a call whose source serves other sizes and strides too."""
    return _call([_Group(render_loops(launch.kernel, is_generic=True), False, [launch])])


def _wave_calls(
    launches: Sequence[Launch],
    rendered: Callable[[Launch], Rendered],
    guarded_bases: Container[int],
) -> Iterator[Call]:
    """Yield as few calls as will do for launches that do not depend on each other."""
    groups: dict[tuple[Rendered, bool], _Group] = {}
    words = 0
    # Blocks start in order, so the slowest go first.
    for launch in sorted(launches, key=_slowness, reverse=True):
        is_guarded = any(pointer.locate()[0] in guarded_bases for pointer in launch.stored)
        own = rendered(launch)
        key = own, is_guarded
        is_full = len(groups) == MOST_KERNELS and key not in groups
        needed = len(launch.pointers) + len(own.numbers) + isinstance(own.blocks, Dim)
        if groups and (is_full or words + needed > MOST_WORDS):
            yield _call(list(groups.values()))
            groups, words = {}, 0
        groups.setdefault(key, _Group(own, is_guarded, [])).launches.append(launch)
        words += needed
    yield _call(list(groups.values()))


def _slowness(launch: Launch) -> tuple[bool, int]:
    return launch.kernel.is_contraction, count_of(launch.kernel.inner)


def _call(groups: Sequence[_Group]) -> Call:
    functions, cases = [], []
    arguments: list[Pointer | Size] = []
    for number, (rendered, is_guarded, launches) in enumerate(groups):
        functions.append(f"DEVICE void kernel{number}({_PARAMETERS}) {{\n{rendered.text}\n}}")
        each = str(rendered.blocks)
        if isinstance(rendered.blocks, Dim):
            arguments.append(rendered.blocks)
            each = f"unsigned(words.at[{len(arguments)}])"
        words, block = f"words.at + {1 + len(arguments)}", "block"
        if len(launches) > 1:
            words += f" + block / {each} * {len(launches[0].pointers) + len(rendered.numbers)}"
            block += f" % {each}"
        call = f"kernel{number}(table, {words}, {block}, shared, {int(is_guarded)});"
        blocks = f"{each} * {len(launches)}"
        is_last = number == len(groups) - 1
        cases += (
            [call] if is_last else [f"if (block < {blocks}) return {call}", f"block -= {blocks};"]
        )
        for launch in launches:
            arguments += [*launch.pointers, *rendered.numbers]
    lines = [
        'extern "C" __global__ void __launch_bounds__(THREADS)',
        f"run(const __grid_constant__ Words<{1 + len(arguments)}> words) {{",
        f"SHARED char shared[{max(1, *(group.rendered.shared_bytes for group in groups))}];",
        "i64* const table = (i64*)words.at[0];",
        "unsigned block = blockIdx.x;",
        *cases,
    ]
    source = "\n".join([*functions, "\n  ".join(lines), "}\n"])
    total = sum(group.rendered.blocks * len(group.launches) for group in groups)
    return Call(source, total, arguments, [each for group in groups for each in group.launches])
