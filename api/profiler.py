"""Where a step spends its time: each kernel and each eager operation, with the user's lines."""

from __future__ import annotations

import contextlib
import enum
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.eager.core.modes import defaults, forbid_tracing
from oarlock.eager.core.plans import forget_plans
from oarlock.eager.publishing import publish
from oarlock.executor.devices import CPU
from oarlock.executor.profiling import KernelProfile
from oarlock.executor.reference.table import debugging
from oarlock.ir.errors import user_line

__all__ = [
    "Profiler",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "export_chrome_tracing",
    "make_scheduler",
]

_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_recording: list[Profiler] = []


class ProfilerTarget(enum.Enum):
    """A kind of device."""

    CPU = 0
    GPU = 1


class ProfilerState(enum.Enum):
    """What a scheduler asks for in one step. `RECORD_AND_RETURN` ends a run of recorded steps."""

    CLOSED = 0
    READY = 1
    RECORD = 2
    RECORD_AND_RETURN = 3


_Scheduler = Callable[[int], ProfilerState]


class _Span(NamedTuple):
    name: str
    start: float
    seconds: float
    thread: int


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> _Scheduler:
    """Return a scheduler that, after `skip_first` steps, goes through the three phases in turn.

    It does so `repeat` times, or for ever if that is 0.
    """
    if record < 1 or min(closed, ready, repeat, skip_first) < 0:
        raise ValueError("A scheduler needs record >= 1, and no negative number of steps.")

    def state(step: int) -> ProfilerState:
        cycle, place = divmod(step - skip_first, closed + ready + record)
        if cycle < 0 or 0 < repeat <= cycle or place < closed:
            return ProfilerState.CLOSED
        if place < closed + ready:
            return ProfilerState.READY
        is_last = place == closed + ready + record - 1
        return ProfilerState.RECORD_AND_RETURN if is_last else ProfilerState.RECORD

    return state


def export_chrome_tracing(
    dir_name: str | os.PathLike[str], worker_name: str | None = None
) -> Callable[[Profiler], None]:
    """Return an `on_trace_ready` that writes each run of recorded steps to a file in a folder."""

    def export(profiler: Profiler) -> None:
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        profiler.export(Path(dir_name, f"{worker}_{time.time_ns()}.json"))

    return export


class Profiler:
    """Times compiled kernels and eager operations, in a ``with`` block.

    `scheduler` is a range ``(first, end)`` of the steps that `step` counts, or a function from
    `make_scheduler`. With `timer_only`, only whole steps are timed. Kernels are timed on
    the device that runs them, which `targets`, if given, must name if it is the default one.
    Shapes and GFLOP/s are always shown, whatever `record_shapes` and `with_flops` say.
    """

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: _Scheduler | tuple[int, int] | None = None,
        on_trace_ready: Callable[[Profiler], None] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        with_flops: bool = False,
    ) -> None:
        if profile_memory:
            raise NotImplementedError("The profiler measures time. Leave out profile_memory.")
        self._targets = set(ProfilerTarget if targets is None else targets)
        if isinstance(scheduler, (tuple, list)):
            first, end = scheduler
            scheduler = make_scheduler(closed=first, ready=0, record=end - first, repeat=1)
        self._scheduler = scheduler or (lambda step: ProfilerState.RECORD)
        self._on_trace_ready = on_trace_ready
        self._timer_only = timer_only
        self._kernels = KernelProfile()
        self._spans: list[_Span] = []
        self._window = contextlib.ExitStack()
        self._step, self._step_start = 0, 0.0
        # The steps, their seconds and their samples, since `step_info` last told of them.
        self._steps, self._seconds, self._samples = 0, 0.0, 0

    def __enter__(self) -> Profiler:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begin the first step."""
        forbid_tracing("Starting a profiler")
        target = ProfilerTarget.CPU if defaults.device is CPU else ProfilerTarget.GPU
        if target not in self._targets and not self._timer_only:
            raise NotImplementedError(f"The kernels run on {defaults.device}. Add {target}.")
        self._begin_step()

    def stop(self) -> None:
        """Stop recording."""
        self._close_window()

    def step(self, num_samples: int | None = None) -> None:
        """End one step, of so many samples, and begin the next."""
        forbid_tracing("Profiler.step()")
        defaults.device.synchronize()
        span = _span("step", self._step_start)
        self._steps += 1
        self._seconds += span.seconds
        self._samples += num_samples or 0
        if self in _recording:
            self._spans.append(span)
        if self._scheduler(self._step) is ProfilerState.RECORD_AND_RETURN:
            self._close_window()
        self._step += 1
        self._begin_step()

    def _begin_step(self) -> None:
        wanted = (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN)
        if self._timer_only or self._scheduler(self._step) not in wanted:
            self._close_window()
        elif self not in _recording:
            self._kernels, self._spans = self._window.enter_context(KernelProfile()), []
            _recording.append(self)
            _watch_operations()
        self._step_start = time.perf_counter()

    def _close_window(self) -> None:
        if self in _recording:
            _recording.remove(self)
            _watch_operations()
            self._window.close()
            if self._on_trace_ready is not None:
                self._on_trace_ready(self)

    def step_info(self, unit: str | None = None) -> str:
        """Return the mean time of a step, and the rate, since this was last called."""
        steps, seconds, samples = self._steps, self._seconds, self._samples
        self._steps, self._seconds, self._samples = 0, 0.0, 0
        if not seconds:
            return ""
        count, what = (samples, unit or "samples") if samples else (steps, "steps")
        return f"batch_cost: {seconds / steps:.5f} s ips: {count / seconds:.3f} {what}/s"

    def table(self, time_unit: str = "ms") -> str:
        """Return the latest recorded steps: each kernel, the slowest first, then the events.

        The events include the eager operations. Those that ran as kernels are in both parts.
        """
        if time_unit not in _UNITS:
            raise ValueError(f"time_unit must be one of {list(_UNITS)}, not {time_unit!r}.")
        scale = _UNITS[time_unit]
        lines = [self._kernels.table(time_unit, scale)]
        if not self._kernels.timings:
            lines = ["No compiled kernel ran."]
        if self._spans:
            lines.append(f"\n{time_unit:>12}   calls  event")
        by_name: dict[str, list[float]] = {}
        for span in self._spans:
            by_name.setdefault(span.name, []).append(span.seconds)
        for name, times in sorted(by_name.items(), key=lambda pair: -sum(pair[1])):
            lines.append(f"{sum(times) * scale:12.3f} {len(times):7}  {name}")
        return "\n".join(lines)

    def summary(self, *, time_unit: str = "ms") -> None:
        """Print `table`."""
        print(self.table(time_unit))

    def export(self, path: str | os.PathLike[str], format: str = "json") -> None:
        """Write the latest recorded steps as a Chrome trace, which Perfetto also opens."""
        if format != "json":
            raise NotImplementedError(f"The only format is 'json', not {format!r}.")
        spans = [
            {"name": name, "ph": "X", "ts": start * 1e6, "dur": seconds * 1e6}
            | {"pid": os.getpid(), "tid": thread}
            for name, start, seconds, thread in self._spans
        ]
        events: list[Any] = [*spans, *self._kernels.chrome_events()]
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


class RecordEvent(contextlib.ContextDecorator):
    """Names a stretch of Python for the profiler: a ``with`` block, or a decorated function.

    Put it around a converted function. Inside one, it splits that function.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._starts: list[float] = []

    def __enter__(self) -> RecordEvent:
        self.begin()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def begin(self) -> None:
        """Note the time."""
        forbid_tracing("RecordEvent")
        self._starts.append(time.perf_counter())

    def end(self) -> None:
        """Tell each profiler that is recording of the time since `begin`."""
        if not self._starts:
            raise RuntimeError(f"The event {self._name!r} has not begun. Call begin() first.")
        span = _span(self._name, self._starts.pop())
        for profiler in _recording:
            profiler._spans.append(span)


def _watch_operations() -> None:
    debugging.on_operation = _note_operation if _recording else None
    forget_plans()


def _note_operation(name: str, start: float) -> None:
    span, line = _span(name, start), user_line()
    place = f"  {os.path.basename(line.file)}:{line.number}" if line else ""
    for profiler in _recording:
        profiler._spans.append(span._replace(name=name + place))


def _span(name: str, start: float) -> _Span:
    return _Span(name, start, time.perf_counter() - start, threading.get_ident())


publish(__name__)
