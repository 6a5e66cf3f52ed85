"""Where compiled graphs spend their time."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.executor.lowering import Kernel, Launch, Op
from oarlock.executor.lowering.schedule import block_group
from oarlock.ir.graph import symbols_in
from oarlock.ir.specialise import Sizes, substitute

# The profiles that are recording. While there is none, no clock is read.
ACTIVE: list[KernelProfile] = []


class Timing(NamedTuple):
    """A launch in one call of a graph. In a loop, `seconds` is the total of its `trips`."""

    launch: Launch
    start: float
    seconds: float
    trips: int
    thread: int
    points: int  # The positions in one trip.


class KernelProfile:
    """Within ``with KernelProfile() as profile:``, times each compiled kernel that runs."""

    def __init__(self) -> None:
        self.timings: list[Timing] = []

    def __enter__(self) -> KernelProfile:
        ACTIVE.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        ACTIVE.remove(self)

    def add_call(
        self, start: float, launches: Sequence[tuple[Launch, int, int]], sizes: Sizes
    ) -> None:
        """Note a call that began at `start`, given each launch, its nanoseconds and its trips."""
        for launch, nanoseconds, trips in launches:
            if trips:
                seconds = nanoseconds * 1e-9
                points, thread = _points(launch.kernel, sizes), threading.get_ident()
                self.timings.append(Timing(launch, start, seconds, trips, thread, points))
                start += seconds

    def table(self, unit: str = "ms", scale: float = 1e3) -> str:
        """Return a line for each distinct kernel, the slowest first. A second is `scale` units."""
        groups: dict[Kernel, list[Timing]] = defaultdict(list)
        for timing in self.timings:
            groups[timing.launch.kernel].append(timing)
        times = {kernel: sum(each.seconds for each in group) for kernel, group in groups.items()}
        total = sum(times.values()) or 1
        lines = [f"{unit:>12}   share   calls  GFLOP/s  kernel"]
        for kernel in sorted(times, key=times.__getitem__, reverse=True):
            seconds, trips = times[kernel], sum(each.trips for each in groups[kernel])
            rate, places = _rate(groups[kernel]), _places(groups[kernel])
            figures = f"{seconds * scale:12.3f} {seconds / total:7.1%} {trips:7} {rate:8.1f}"
            lines.append(f"{figures}  {_title(kernel)}  {places}".rstrip())
        return "\n".join(lines)

    def chrome_events(self) -> list[dict[str, object]]:
        """Return the events of a Chrome trace. A call's kernels lie end to end from its start."""
        events: list[dict[str, object]] = []
        for timing in self.timings:
            launch, start, seconds, trips, thread, _ = timing
            rate = round(_rate([timing]), 1)
            details = {"lines": _places([timing]), "trips": trips, "GFLOP/s": rate}
            place = {"ts": start * 1e6, "dur": seconds * 1e6, "pid": os.getpid(), "tid": thread}
            events.append({"name": _title(launch.kernel), "ph": "X", **place, "args": details})
        return events


def _rate(timings: Sequence[Timing]) -> float:
    """Return GFLOP/s: of the products and sums in a contraction, or else of every operation."""
    kernel, seconds = timings[0].launch.kernel, sum(timing.seconds for timing in timings)
    points = sum(timing.points * timing.trips for timing in timings)
    each: float = (
        2 if kernel.is_contraction else len(_arithmetic(kernel.ops[: kernel.split or None]))
    )
    each = 2 * kernel.attention.products if kernel.attention else each
    return each * points / seconds / 1e9 if seconds > 0 else 0.0


def _points(kernel: Kernel, sizes: Sizes) -> int:
    """Return the kernel's positions for these sizes; in a chain, those of a whole block."""
    points = substitute(kernel.points, sizes)
    return substitute(points, {name: block_group(name) for name in symbols_in(points)})


def _arithmetic(ops: Sequence[Op]) -> list[str]:
    return [op.name for op in ops if op.name not in ("load", "store", "constant", "index")]


def _title(kernel: Kernel) -> str:
    names = _arithmetic(kernel.ops[kernel.split * kernel.is_contraction :])
    names = ["product"] * kernel.is_contraction + list(dict.fromkeys(names))
    if kernel.attention:
        names = ["attention" if "result" in kernel.attention.roles else "attention's gradient"]
    over = f" over {list(kernel.inner)}" if kernel.inner else ""
    return f"{list(kernel.outer)}{over} {' '.join(names) or 'copy'}"


def _places(timings: Sequence[Timing]) -> str:
    lines = (line for timing in timings for line in timing.launch.lines)
    return " ".join(dict.fromkeys(f"{os.path.basename(line.file)}:{line.number}" for line in lines))
