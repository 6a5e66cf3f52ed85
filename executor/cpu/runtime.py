"""The native code that every graph shares: it walks a table of steps, and runs the thread pool.

A table, not code for each graph, keeps compile time to that of the distinct kernels. Records are
arrays of 64-bit words, and the enumerations below name the words.
"""

from __future__ import annotations

import ctypes
import enum
import functools
import time

from oarlock.executor.cpu.machine import Code, Machine, host
from oarlock.executor.cpu.writer import Function, Term, Variable, module_text
from oarlock.executor.lowering import FIRST_INPUT

# A step is followed by a base's number and an offset for each of its pointers.
Step = enum.IntEnum(
    "Step", "KIND NEXT TARGET COUNT GRAIN THREADS NANOSECONDS TRIPS POINTERS", start=0
)
# LAUNCH calls TARGET for COUNT tasks, which up to THREADS threads take GRAIN at a time. BRANCH
# goes to TARGET if its bool is false. CALLBACK calls the Python function number COUNT. REPEAT ends
# a loop's trip, which cost COUNT cycles.
Kind = enum.IntEnum("Kind", "LAUNCH BRANCH CALLBACK REPEAT GUARD END", start=0)
# The state of one call, followed by the bases. EXPECTED points to the `Expected` of each input.
# POOL is null for a graph too small for threads.
Frame = enum.IntEnum(
    "Frame",
    "TABLE POOL SCRATCH CALLBACKS ARRAY_TYPE INPUTS OUTPUTS EXPECTED IS_TIMED FAILED BASES",
    start=0,
)
Expected = enum.IntEnum("Expected", "DTYPE FLAGS SIZE WORDS", start=0)
Status = enum.IntEnum("Status", "DONE FAILED UNFIT RAISED", start=0)
# Each thread has a mailbox with its share of the tasks; the caller's is the first. The pool is the
# mailboxes, after one record of the same size.
Pool = enum.IntEnum("Pool", "THREADS IS_BUSY", start=0)
Mailbox = enum.IntEnum("Mailbox", "STATE NEXT END STEP BASES IS_ASLEEP SCRATCH POOL", start=0)
State = enum.IntEnum("State", "IDLE POSTED RUNNING", start=0)
MAILBOX_WORDS, MUTEX_WORD, CONDITION_WORD = 64, 16, 32

# The words of a NumPy array that follow the object's header.
_Array = enum.IntEnum("_Array", "DATA RANK SHAPE STRIDES BASE DTYPE FLAGS", start=0)
_HEADER_BYTES = object.__basicsize__

SPINS_BEFORE_SLEEP = 2**14
SPINS_BEFORE_YIELD = 2**10
CYCLES_BETWEEN_SIGNAL_CHECKS = 10**8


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

    def mailbox(self, number: Term) -> Record:
        """Return a thread's mailbox, given that this is the pool."""
        return Record(self.pointer.offset("i64", (number + 1) * MAILBOX_WORDS))


def _pause(code: Function, machine: Machine, spins: Variable) -> None:
    """Wait a moment, and now and then let another process have the core."""
    if machine.is_x86:
        code.call("void", "llvm.x86.sse2.pause")
    spins.set(spins.get() + 1)
    with code.when((spins.get() & (SPINS_BEFORE_YIELD - 1)).equals(0)):
        code.call("i32", "sched_yield")


def _drain() -> Function:
    """Do the tasks of one's own mailbox, and then those that are left in the others."""
    code = Function("drain", "void", "ptr", "i64", "ptr")
    pool, (own, scratch) = Record(code.parameters[0]), code.parameters[1:]
    step, bases = (pool.mailbox(own).get(word, "ptr") for word in (Mailbox.STEP, Mailbox.BASES))
    record = Record(step)
    kernel, grain = record.get(Step.TARGET, "ptr"), record.get(Step.GRAIN)
    threads = pool.get(Pool.THREADS).at_most(record.get(Step.THREADS))
    with code.loop(own, own + threads) as turn, code.repeat() as exit_:
        box = pool.mailbox((turn < threads).select(turn, turn - threads))
        exit_.when(box.acquire(Mailbox.NEXT) >= box.get(Mailbox.END))
        begin = code.value("i64", 1, f"atomicrmw add {box.at(Mailbox.NEXT)}, {grain} monotonic")
        exit_.when(begin >= box.get(Mailbox.END))
        end = (begin + grain).at_most(box.get(Mailbox.END))
        code.call("void", kernel, bases, record.at(Step.POINTERS), begin, end, scratch)
    return code


def _work(machine: Machine, drain: Function) -> Function:
    """The life of a pool thread. A missed wake-up is harmless: the caller then does its share."""
    code = Function("work", "ptr", "ptr")
    box = Record(code.parameters[0])
    pool = box.get(Mailbox.POOL, "ptr")
    distance = box.pointer.convert("ptrtoint", "i64") - pool.convert("ptrtoint", "i64")
    own = distance.apply("udiv", 8 * MAILBOX_WORDS) - 1
    spins = Variable(code.integer(0))
    with code.repeat():
        _pause(code, machine, spins)
        is_posted = box.acquire(Mailbox.STATE).equals(State.POSTED)
        with (
            code.when(is_posted),
            code.when(box.exchange(Mailbox.STATE, State.POSTED, State.RUNNING)),
        ):
            code.call("void", drain, pool, own, box.get(Mailbox.SCRATCH, "ptr"))
            box.release(Mailbox.STATE, State.IDLE)
            spins.set(code.integer(0))
        with code.when(spins.get() > SPINS_BEFORE_SLEEP):
            code.call("i32", "pthread_mutex_lock", box.at(MUTEX_WORD))
            box.release(Mailbox.IS_ASLEEP, 1)
            code.call("i32", "pthread_cond_wait", box.at(CONDITION_WORD), box.at(MUTEX_WORD))
            code.call("i32", "pthread_mutex_unlock", box.at(MUTEX_WORD))
            spins.set(code.integer(0))
    return code


def _share(machine: Machine, drain: Function) -> Function:
    """Run a step on its threads. The caller waits only for tasks that another thread has begun."""
    code = Function("share", "void", "ptr", "ptr")
    frame, step = map(Record, code.parameters)
    pool = Record(frame.get(Frame.POOL, "ptr"))
    threads, count = pool.get(Pool.THREADS).at_most(step.get(Step.THREADS)), step.get(Step.COUNT)
    with code.loop(0, threads) as number:
        box = pool.mailbox(number)
        box.set(Mailbox.NEXT, (count * number + threads - 1).apply("udiv", threads))
        box.set(Mailbox.END, (count * (number + 1) + threads - 1).apply("udiv", threads))
        box.set(Mailbox.STEP, step.pointer)
        box.set(Mailbox.BASES, frame.at(Frame.BASES))
    with code.loop(1, threads) as number:
        box = pool.mailbox(number)
        box.release(Mailbox.STATE, State.POSTED)
        with code.when(box.acquire(Mailbox.IS_ASLEEP).differs(0)):
            code.call("i32", "pthread_mutex_lock", box.at(MUTEX_WORD))
            box.release(Mailbox.IS_ASLEEP, 0)
            code.call("i32", "pthread_mutex_unlock", box.at(MUTEX_WORD))
            code.call("i32", "pthread_cond_signal", box.at(CONDITION_WORD))
    code.call("void", drain, pool.pointer, code.integer(0), frame.get(Frame.SCRATCH, "ptr"))
    spins = Variable(code.integer(0))
    with code.loop(1, threads) as number, code.repeat() as exit_:
        box = pool.mailbox(number)
        state = box.acquire(Mailbox.STATE)
        exit_.when(state.equals(State.IDLE))
        with code.when(state.equals(State.POSTED)):
            exit_.when(box.exchange(Mailbox.STATE, State.POSTED, State.IDLE))
        _pause(code, machine, spins)
    return code


def add_time(frame: Record, total: Term, sign: int) -> None:
    """If the call is timed, add the clock's nanoseconds to `total`, or take them from it."""
    code = total.code
    with code.when(frame.get(Frame.IS_TIMED).differs(0)):
        now = Record(code.allocate("[2 x i64]"))
        code.call("i32", "clock_gettime", code.constant("i32", time.CLOCK_MONOTONIC), now.pointer)
        nanoseconds = (now.get(0) * 10**9 + now.get(1)) * sign
        code.value("i64", 1, f"atomicrmw add {total}, {nanoseconds} monotonic")


def _walk(share: Function) -> Function:
    """Run the table, without the GIL, and return a `Status`."""
    code = Function("walk", "i64", "ptr", "ptr", "i1")
    frame, (thread_state, has_pool) = Record(code.parameters[0]), code.parameters[1:]
    table, bases = frame.get(Frame.TABLE, "ptr"), frame.at(Frame.BASES)
    place, budget = Variable(code.integer(0)), Variable(code.integer(CYCLES_BETWEEN_SIGNAL_CHECKS))

    def leave_when(test: Term, status: int) -> None:
        with code.when(test):
            code.leave(code.integer(status))

    with code.repeat():
        step = Record(table.offset("i64", place.get()))
        kind, count = step.get(Step.KIND), step.get(Step.COUNT)
        place.set(step.get(Step.NEXT))
        with code.when(kind.equals(Kind.LAUNCH)):
            add_time(frame, step.at(Step.NANOSECONDS), -1)
            is_shared = has_pool & (step.get(Step.THREADS) > 1)
            with code.when(is_shared):
                code.call("void", share, frame.pointer, step.pointer)
            with code.when(~is_shared):
                rest = (code.integer(0), count, frame.get(Frame.SCRATCH, "ptr"))
                code.call(
                    "void", step.get(Step.TARGET, "ptr"), bases, step.at(Step.POINTERS), *rest
                )
            add_time(frame, step.at(Step.NANOSECONDS), 1)
            with code.when(frame.get(Frame.IS_TIMED).differs(0)):
                step.set(Step.TRIPS, step.get(Step.TRIPS) + 1)
        with code.when(kind.differs(Kind.LAUNCH)):
            leave_when(frame.acquire(Frame.FAILED).differs(0), Status.FAILED)
            leave_when(kind.equals(Kind.END), Status.DONE)
            with code.when(kind.equals(Kind.BRANCH)):
                base = bases.offset("ptr", step.get(Step.POINTERS)).load("ptr")
                test = base.offset("i8", step.get(Step.POINTERS + 1)).load("i8")
                place.set(test.equals(0).select(step.get(Step.TARGET), place.get()))
            with code.when(kind.equals(Kind.CALLBACK)):
                code.call("void", "PyEval_RestoreThread", thread_state)
                callback = code.call(
                    "ptr", "PyList_GetItem", frame.get(Frame.CALLBACKS, "ptr"), count
                )
                result = code.call("ptr", "PyObject_CallNoArgs", callback)
                code.call("void", "Py_DecRef", result)
                code.call("ptr", "PyEval_SaveThread")
                leave_when(result.equals(0), Status.RAISED)
            with code.when(kind.equals(Kind.REPEAT)):
                budget.set(budget.get() - count)
                with code.when(budget.get() < 0):
                    budget.set(code.integer(CYCLES_BETWEEN_SIGNAL_CHECKS))
                    code.call("void", "PyEval_RestoreThread", thread_state)
                    outcome = code.call("i32", "PyErr_CheckSignals")
                    code.call("ptr", "PyEval_SaveThread")
                    leave_when(outcome.differs(0), Status.RAISED)
    return code


def _enter(walk: Function) -> Function:
    """Take a frame, the lists of inputs and outputs, and a `Receipt`. The caller holds the GIL."""
    code = Function("enter", "i64", "ptr", "ptr", "ptr", "ptr")
    frame, (inputs, outputs, receipt) = Record(code.parameters[0]), code.parameters[1:]
    count = frame.get(Frame.INPUTS)
    first = frame.at(Frame.BASES + FIRST_INPUT)

    def require(test: Term) -> None:
        with code.when(~test):
            code.leave(code.integer(Status.UNFIT))

    require(code.call("i64", "PyList_Size", inputs).equals(count))
    with code.loop(0, count) as number:
        item = code.call("ptr", "PyList_GetItem", inputs, number)
        item_type = item.offset("i8", _HEADER_BYTES - 8).load("i64")
        require(item_type.equals(frame.get(Frame.ARRAY_TYPE)))
        array = Record(item.offset("i8", _HEADER_BYTES))
        expected = Record(frame.get(Frame.EXPECTED, "ptr").offset("i64", number * Expected.WORDS))
        require(array.get(_Array.DTYPE).equals(expected.get(Expected.DTYPE)))
        flags = expected.get(Expected.FLAGS)
        require((array.get(_Array.FLAGS, "i32").convert("zext", "i64") & flags).equals(flags))
        size = Variable(code.integer(1))
        with code.loop(0, array.get(_Array.RANK, "i32").convert("sext", "i64")) as axis:
            size.set(size.get() * array.get(_Array.SHAPE, "ptr").offset("i64", axis).load("i64"))
        require(size.get().equals(expected.get(Expected.SIZE)))
        first.offset("ptr", number).store(array.get(_Array.DATA, "ptr"))
    with code.loop(0, frame.get(Frame.OUTPUTS)) as number:
        item = code.call("ptr", "PyList_GetItem", outputs, number)
        first.offset("ptr", count + number).store(item.offset("i8", _HEADER_BYTES).load("ptr"))
    frame.set(Frame.FAILED, 0)
    thread_state = code.call("ptr", "PyEval_SaveThread")
    # While another call has the pool, this one runs on its own thread.
    pool, has_pool = Record(frame.get(Frame.POOL, "ptr")), Variable(code.constant("i1", False))
    with code.when(pool.pointer.differs(0)):
        has_pool.set(pool.exchange(Pool.IS_BUSY, 0, 1))
    status = code.call("i64", walk, frame.pointer, thread_state, has_pool.get())
    with code.when(has_pool.get()):
        pool.release(Pool.IS_BUSY, 0)
    code.call("void", "PyEval_RestoreThread", thread_state)
    with code.when(status.equals(Status.DONE)):
        code.call("i32", "PyList_Append", receipt, outputs)
    code.leave(status)
    return code


def runtime_source(machine: Machine) -> str:
    """Return the IR of the runtime."""
    drain = _drain()
    share = _share(machine, drain)
    walk = _walk(share)
    return module_text([drain, _work(machine, drain), share, walk, _enter(walk)])


@functools.cache
def runtime() -> dict[str, int]:
    """Return the addresses of ``enter`` and ``work``, by name."""
    # Not optimised: a process's first step waits for this code, and the others spend little in it.
    code = Code(runtime_source(host()), ["enter", "work"], host(), level=0)
    # Never freed: the pool's threads run on while Python shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code.addresses
