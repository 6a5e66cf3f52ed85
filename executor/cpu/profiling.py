"""Where compiled graphs spend their time."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.executor.lowering import Kernel, Launch

# The profiles that are recording. While there is none, no clock is read.
ACTIVE: list[KernelProfile] = []


class Timing(NamedTuple):
    """A launch in one call of a graph. In a loop, `seconds` is the total of its `trips`."""

    launch: Launch
    start: float
    seconds: float
    trips: int
    thread: int


class KernelProfile:
    """Within ``with KernelProfile() as profile:``, times each kernel that runs on the CPU."""

    def __init__(self) -> None:
        self.timings: list[Timing] = []

    def __enter__(self) -> KernelProfile:
        ACTIVE.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        ACTIVE.remove(self)

    def add_call(self, start: float, launches: Sequence[tuple[Launch, int, int]]) -> None:
        """Note a call that began at `start`, given each launch, its nanoseconds and its trips."""
        for launch, nanoseconds, trips in launches:
            if trips:
                seconds = nanoseconds * 1e-9
                self.timings.append(Timing(launch, start, seconds, trips, threading.get_ident()))
                start += seconds

    def table(self) -> str:
        """Return a line for each distinct kernel, the slowest first."""
        groups: dict[Kernel, list[Timing]] = defaultdict(list)
        for timing in self.timings:
            groups[timing.launch.kernel].append(timing)
        times = {kernel: sum(each.seconds for each in group) for kernel, group in groups.items()}
        total = sum(times.values()) or 1
        lines = ["      ms   share   calls  GFLOP/s  kernel"]
        for kernel in sorted(times, key=times.__getitem__, reverse=True):
            seconds, trips = times[kernel], sum(each.trips for each in groups[kernel])
            flops = 2 * kernel.points * trips * kernel.is_contraction
            rate = f"{flops / seconds / 1e9:.1f}" if flops and seconds > 0 else ""
            places = _places(groups[kernel][0].launch)
            figures = f"{seconds * 1e3:8.3f} {seconds / total:7.1%} {trips:7} {rate:>8}"
            lines.append(f"{figures}  {_title(kernel)}  {places}".rstrip())
        return "\n".join(lines)

    def chrome_trace(self) -> dict[str, Any]:
        """Return a Chrome trace's JSON. A call's kernels are laid end to end from its start."""
        events = [
            {"name": _title(launch.kernel), "ph": "X", "ts": start * 1e6, "dur": seconds * 1e6}
            | {
                "pid": os.getpid(),
                "tid": thread,
                "args": {"lines": _places(launch), "trips": trips},
            }
            for launch, start, seconds, trips, thread in self.timings
        ]
        return {"traceEvents": events}


def _title(kernel: Kernel) -> str:
    ops = kernel.ops[kernel.split * kernel.is_contraction :]
    names = [op.name for op in ops if op.name not in ("load", "store", "constant", "index")]
    names = ["product"] * kernel.is_contraction + list(dict.fromkeys(names))
    over = f" over {list(kernel.inner)}" if kernel.inner else ""
    return f"{list(kernel.outer)}{over} {' '.join(names) or 'copy'}"


def _places(launch: Launch) -> str:
    return " ".join(f"{os.path.basename(line.file)}:{line.number}" for line in launch.lines)
