"""Events, which time a device's work, and streams.

A device does its work in the order in which it is given. So all its streams are that one stream:
waiting for another needs nothing, and a priority is a hint with no effect.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.places import PlaceLike, as_device, place_of
from oarlock.executor.devices import Device, Mark, gpu

__tracer_trusts__ = True


def _device(device: int | PlaceLike) -> Device:
    forbid_tracing("A stream or an event")
    return gpu(device) if isinstance(device, int) else as_device(device)


class Event:
    """A point in a device's work. With `enable_timing`, two of them give the time between.

    Waiting always blocks the calling thread alone, whatever `blocking` says.
    """

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("An event stays in its process. Leave out interprocess.")
        self._is_timed = enable_timing
        self._recorded: tuple[Device, Mark] | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Put the event after the work given so far to a stream, or to the default device."""
        device = _device(stream.place if stream else None)
        self._recorded = device, device.mark()

    def query(self) -> bool:
        """Return whether the work before the event is done."""
        forbid_tracing("Event.query()")
        return self._recorded is None or self._recorded[1].is_reached()

    def synchronize(self) -> None:
        """Wait until the work before the event is done."""
        forbid_tracing("Event.synchronize()")
        if self._recorded is not None:
            self._recorded[1].wait()

    def elapsed_time(self, end_event: Event) -> float:
        """Wait for both events, and return the milliseconds from this one to the other."""
        forbid_tracing("Event.elapsed_time()")
        if not (self._is_timed and end_event._is_timed):
            raise RuntimeError("These events keep no time. Make both with enable_timing=True.")
        if self._recorded is None or end_event._recorded is None:
            raise RuntimeError("An event has no time before it is recorded. Call record() on both.")
        (device, start), (other, end) = self._recorded, end_event._recorded
        if device is not other:
            raise ValueError(f"One event is on {device} and one on {other}. Record both on one.")
        return 1000 * end.seconds_since(start)


class Stream:
    """The work of one device."""

    def __init__(self, device: int | PlaceLike = None, priority: int = 2) -> None:
        if priority not in (1, 2):
            raise ValueError(f"The priority of a stream is 1 or 2, not {priority!r}.")
        self.place = place_of(_device(device))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.place == other.place

    def __hash__(self) -> int:
        return hash(repr(self.place))

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, or a new one, after the work given so far, and return it."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Have later work follow an event, which on another device takes waiting for it."""
        if event._recorded is not None and event._recorded[0] is not _device(self.place):
            event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        """Have later work follow what another stream has been given."""
        self.wait_event(stream.record_event())

    def query(self) -> bool:
        """Return whether the work given so far is done."""
        return self.record_event().query()

    def synchronize(self) -> None:
        """Wait until the work given so far is done."""
        _device(self.place).synchronize()


def current_stream(device: int | PlaceLike = None) -> Stream:
    """Return the stream of a device, or of the default one."""
    return Stream(device)


def set_stream(stream: Stream) -> Stream:
    """Return the stream that its device had before, which is the same."""
    return Stream(stream.place)


@contextlib.contextmanager
def stream_guard(stream: Stream | None = None) -> Iterator[None]:
    """Give the work of a ``with`` block to a stream, which must be the default device's."""
    if stream is not None and stream != current_stream():
        raise NotImplementedError(
            f"The stream is on {stream.place}. Call set_device() for it first."
        )
    yield
