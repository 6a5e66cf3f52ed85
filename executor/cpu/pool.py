"""The native code of the thread pool: sharing out a step's tasks, and waiting for more."""

from __future__ import annotations

import enum

from oarlock.executor.cpu.machine import Machine
from oarlock.executor.cpu.records import Frame, Record, Step
from oarlock.executor.cpu.writer import Function, Term, Variable

# Each thread has a mailbox with its share of the tasks; the caller's is the first. The pool is the
# mailboxes, after one record of the same size.
Pool = enum.IntEnum("Pool", "THREADS IS_BUSY", start=0)
Mailbox = enum.IntEnum("Mailbox", "STATE NEXT END STEP BASES IS_ASLEEP SCRATCH POOL", start=0)
State = enum.IntEnum("State", "IDLE POSTED RUNNING", start=0)
MAILBOX_WORDS, MUTEX_WORD, CONDITION_WORD = 64, 16, 32

SPINS_BEFORE_SLEEP = 2**14
SPINS_BEFORE_YIELD = 2**10


def pool_functions(machine: Machine) -> list[Function]:
    """Return ``share(frame, step)``, then ``work(mailbox)``, then what they call."""
    drain = _drain()
    return [_share(machine, drain), _work(machine, drain), drain]


def _mailbox(pool: Record, number: Term) -> Record:
    return Record(pool.pointer.offset("i64", (number + 1) * MAILBOX_WORDS))


def _pause(code: Function, machine: Machine, spins: Variable) -> None:
    """Wait a moment, and now and then let another process have the core."""
    if machine.is_x86:
        code.call("void", "llvm.x86.sse2.pause")
    else:
        # Arm's own hint takes no time, and a thread would use up its spins between two steps.
        code.call("void", "llvm.aarch64.isb", code.constant("i32", 15))
    spins.set(spins.get() + 1)
    with code.when((spins.get() & (SPINS_BEFORE_YIELD - 1)).equals(0)):
        code.call("i32", "sched_yield")


def _drain() -> Function:
    """Do the tasks of one's own mailbox, and then those that are left in the others."""
    code = Function("drain", "void", "ptr", "i64", "ptr")
    pool, (own, scratch) = Record(code.parameters[0]), code.parameters[1:]
    step, bases = (_mailbox(pool, own).get(word, "ptr") for word in (Mailbox.STEP, Mailbox.BASES))
    record = Record(step)
    kernel, grain = record.get(Step.TARGET, "ptr"), record.get(Step.GRAIN)
    threads = pool.get(Pool.THREADS).at_most(record.get(Step.THREADS))
    with code.loop(own, own + threads) as turn, code.repeat() as exit_:
        box = _mailbox(pool, (turn < threads).select(turn, turn - threads))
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
        box = _mailbox(pool, number)
        box.set(Mailbox.NEXT, (count * number + threads - 1).apply("udiv", threads))
        box.set(Mailbox.END, (count * (number + 1) + threads - 1).apply("udiv", threads))
        box.set(Mailbox.STEP, step.pointer)
        box.set(Mailbox.BASES, frame.at(Frame.BASES))
    with code.loop(1, threads) as number:
        box = _mailbox(pool, number)
        box.release(Mailbox.STATE, State.POSTED)
        with code.when(box.acquire(Mailbox.IS_ASLEEP).differs(0)):
            code.call("i32", "pthread_mutex_lock", box.at(MUTEX_WORD))
            box.release(Mailbox.IS_ASLEEP, 0)
            code.call("i32", "pthread_mutex_unlock", box.at(MUTEX_WORD))
            code.call("i32", "pthread_cond_signal", box.at(CONDITION_WORD))
    code.call("void", drain, pool.pointer, code.integer(0), frame.get(Frame.SCRATCH, "ptr"))
    spins = Variable(code.integer(0))
    with code.loop(1, threads) as number, code.repeat() as exit_:
        box = _mailbox(pool, number)
        state = box.acquire(Mailbox.STATE)
        exit_.when(state.equals(State.IDLE))
        with code.when(state.equals(State.POSTED)):
            exit_.when(box.exchange(Mailbox.STATE, State.POSTED, State.IDLE))
        _pause(code, machine, spins)
    return code
