"""The native code that every graph shares: it checks a call's arrays, and walks a table of steps.

A table, not code for each graph, keeps compile time to that of the distinct kernels.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import functools
from collections.abc import Iterator

from oarlock.executor.cpu.body import SCRATCH_BYTES, THREAD_BYTES
from oarlock.executor.cpu.machine import Code, Machine, host
from oarlock.executor.cpu.pool import Pool, pool_functions
from oarlock.executor.cpu.records import Expected, Frame, Kind, Move, Record, Status, Step, add_time
from oarlock.executor.cpu.writer import Function, Term, Variable, module_text
from oarlock.executor.lowering import ARENA, FIRST_INPUT

# The words of a NumPy array that follow the object's header.
_Array = enum.IntEnum("_Array", "DATA RANK SHAPE STRIDES BASE DTYPE FLAGS", start=0)
_HEADER_BYTES = object.__basicsize__

CYCLES_BETWEEN_SIGNAL_CHECKS = 10**8


def _walk(share: Function) -> Function:
    """Run the table, without the GIL, and return a `Status`."""
    code = Function("walk", "i64", "ptr", "ptr", "i1")
    frame, (thread_state, has_pool) = Record(code.parameters[0]), code.parameters[1:]
    table, bases = frame.get(Frame.TABLE, "ptr"), frame.at(Frame.BASES)
    place, budget = Variable(code.integer(0)), Variable(code.integer(CYCLES_BETWEEN_SIGNAL_CHECKS))

    def leave_when(test: Term, status: int) -> None:
        with code.when(test):
            code.leave(code.integer(status))

    @contextlib.contextmanager
    def moves(begin: Record) -> Iterator[tuple[Record, Term]]:
        end = table.offset("i64", begin.get(Step.NEXT)).convert("ptrtoint", "i64")
        with code.loop(
            begin.at(Step.POINTERS).convert("ptrtoint", "i64"), end, 8 * Move.WORDS
        ) as at:
            move = Record(at.convert("inttoptr", "ptr"))
            yield move, bases.offset("i64", move.get(Move.CURSOR))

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
                # Python 3.10 exports no call with one argument, and variadic ones differ on a Mac.
                args = code.call("ptr", "PyTuple_New", code.integer(1))
                address = code.call("ptr", "PyLong_FromVoidPtr", bases)
                code.call("i32", "PyTuple_SetItem", args, code.integer(0), address)
                result = code.call("ptr", "PyObject_CallObject", callback, args)
                code.call("void", "Py_DecRef", args)
                code.call("void", "Py_DecRef", result)
                code.call("ptr", "PyEval_SaveThread")
                leave_when(result.equals(0), Status.RAISED)
            with code.when(kind.equals(Kind.BEGIN)):
                bases.offset("i64", step.get(Step.TARGET)).store(count)
                with moves(step) as (move, cursor):
                    base = bases.offset("i64", move.get(Move.BASE)).load("i64")
                    cursor.store(base + move.get(Move.OFFSET))
            with code.when(kind.equals(Kind.ADVANCE)):
                begin = Record(table.offset("i64", count))
                with moves(begin) as (move, cursor):
                    cursor.store(cursor.load("i64") + move.get(Move.ADVANCE))
                counter = bases.offset("i64", begin.get(Step.TARGET))
                counter.store(left := counter.load("i64") - 1)
                place.set((left > 0).select(place.get(), step.get(Step.TARGET)))
            with code.when(kind.equals(Kind.REPEAT)):
                budget.set(budget.get() - step.get(Step.COST))
                with code.when(budget.get() < 0):
                    budget.set(code.integer(CYCLES_BETWEEN_SIGNAL_CHECKS))
                    code.call("void", "PyEval_RestoreThread", thread_state)
                    outcome = code.call("i32", "PyErr_CheckSignals")
                    code.call("ptr", "PyEval_SaveThread")
                    leave_when(outcome.differs(0), Status.RAISED)
    return code


def _enter(walk: Function) -> Function:
    """Take the start of a frame, working memory, the inputs, the outputs and a `Receipt`.

    The memory is a thread's scratch space followed by the arena. The caller holds the GIL.
    """
    code = Function("enter", "i64", "ptr", "ptr", "ptr", "ptr", "ptr")
    start, memory, inputs, outputs, receipt = code.parameters
    length = Record(start).get(Frame.BASE_COUNT) + Frame.BASES
    frame = Record(code.value("ptr", 1, f"alloca i64, {length}"))
    with code.loop(0, Frame.BASES + FIRST_INPUT) as word:
        frame.pointer.offset("i64", word).store(start.offset("i64", word).load("i64"))
    frame.set(Frame.SCRATCH, memory)
    memory.offset("i8", SCRATCH_BYTES).store(code.integer(0))
    frame.set(Frame.BASES + ARENA, memory.offset("i8", THREAD_BYTES))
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
    share, *others = pool_functions(machine)
    walk = _walk(share)
    return module_text([share, *others, walk, _enter(walk)])


@functools.cache
def runtime() -> dict[str, int]:
    """Return the addresses of ``enter`` and ``work``, by name."""
    # Not optimised: a process's first step waits for this code, and the others spend little in it.
    code = Code(runtime_source(host()), ["enter", "work"], host(), level=0)
    # Never freed: the pool's threads run on while Python shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code.addresses
