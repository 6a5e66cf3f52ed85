"""What Python and the native code share: arrays of 64-bit words, and the names of the words."""

from __future__ import annotations

import enum
import time

from oarlock.executor.cpu.writer import Term

# A step is followed by a base's number and an offset for each of its pointers.
Step = enum.IntEnum(
    "Step", "KIND NEXT TARGET COUNT COST GRAIN THREADS NANOSECONDS TRIPS POINTERS", start=0
)
# LAUNCH calls TARGET for COUNT tasks, which up to THREADS threads take GRAIN at a time. BRANCH
# goes to TARGET if its bool is false. CALLBACK calls the Python function number COUNT. REPEAT ends
# a loop's trip. COST is in cycles.
# BEGIN starts a loop of COUNT trips, counted in base TARGET, and is followed by a `Move` for each
# cursor. ADVANCE moves those of the BEGIN at COUNT, and goes to TARGET after the last trip.
Kind = enum.IntEnum("Kind", "LAUNCH BRANCH CALLBACK REPEAT GUARD END BEGIN ADVANCE", start=0)
Move = enum.IntEnum("Move", "CURSOR BASE OFFSET ADVANCE WORDS", start=0)
# The state of one call, followed by its BASE_COUNT bases. EXPECTED points to the `Expected` of each
# input, and SIZES to the values of the symbols. POOL is null for a call too small for threads.
Frame = enum.IntEnum(
    "Frame",
    "TABLE POOL SCRATCH CALLBACKS ARRAY_TYPE INPUTS OUTPUTS BASE_COUNT EXPECTED IS_TIMED SIZES "
    "FAILED BASES",
    start=0,
)
Expected = enum.IntEnum("Expected", "DTYPE FLAGS SIZE WORDS", start=0)
Status = enum.IntEnum("Status", "DONE FAILED UNFIT RAISED", start=0)


class Record:
    """An array of 64-bit words."""

    def __init__(self, pointer: Term) -> None:
        self.pointer, self._code = pointer, pointer.code

    def at(self, word: int) -> Term:
        """Return a pointer to a word."""
        return self.pointer.offset("i64", int(word))

    def get(self, word: int, element: str = "i64") -> Term:
        """Return a word."""
        return self.at(word).load(element)

    def set(self, word: int, value: Term | int) -> None:
        """Write a word."""
        self.at(word).store(self._code.integer(value))

    def acquire(self, word: int) -> Term:
        """Return a word that another thread may write."""
        return self._code.value("i64", 1, f"load atomic i64, {self.at(word)} acquire, align 8")

    def release(self, word: int, value: int) -> None:
        """Write a word that another thread may read."""
        self._code.emit(f"store atomic i64 {int(value)}, {self.at(word)} release, align 8")

    def exchange(self, word: int, old: int, new: int) -> Term:
        """Replace `old` with `new` atomically, and return whether it was there."""
        text = f"cmpxchg {self.at(word)}, i64 {int(old)}, i64 {int(new)} acq_rel acquire"
        pair = self._code.value("{i64, i1}", 1, text)
        return self._code.value("i1", 1, f"extractvalue {pair}, 1")


def add_time(frame: Record, total: Term, sign: int) -> None:
    """If the call is timed, add the clock's nanoseconds to `total`, or take them from it."""
    code = total.code
    with code.when(frame.get(Frame.IS_TIMED).differs(0)):
        now = Record(code.allocate("[2 x i64]"))
        code.call("i32", "clock_gettime", code.constant("i32", time.CLOCK_MONOTONIC), now.pointer)
        nanoseconds = (now.get(0) * 10**9 + now.get(1)) * sign
        code.value("i64", 1, f"atomicrmw add {total}, {nanoseconds} monotonic")
