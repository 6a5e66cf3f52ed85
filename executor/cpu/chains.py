"""The native code that takes each block of a chain through its links."""

from __future__ import annotations

import enum

from oarlock.executor.cpu.body import SCRATCH_BYTES
from oarlock.executor.cpu.records import Frame, Record, add_time
from oarlock.executor.cpu.writer import Function, Variable
from oarlock.executor.lowering import ARENA, LOCAL

# A chain's step holds this, then the links, then a null TARGET. ROOM is a place in the arena.
Head = enum.IntEnum("Head", "MOST_SLOTS UNITS GROUP ROOM LOCAL_BYTES LINKS", start=0)
# A link is followed by a base's number, an offset and two advances for each of its slots. It has
# TASKS in a whole block, and LAST_TASKS in the last.
Link = enum.IntEnum("Link", "TARGET TASKS LAST_TASKS ACROSS SLOTS NANOSECONDS POINTERS", start=0)


def chain_function() -> Function:
    """Return a function with a kernel's parameters, whose tasks are the blocks of any chain."""
    code = Function("chain", "void", "ptr", "ptr", "i64", "i64", "ptr")
    bases, words, begin, end, scratch = code.parameters
    frame = Record(bases.offset("i64", -Frame.BASES))
    head = Record(words)
    units = code.value("ptr", 1, f"alloca [2 x i64], {head.get(Head.MOST_SLOTS) + 1}")
    arguments, group = units.offset("i64", 1), head.get(Head.GROUP)
    thread = scratch.offset("i8", SCRATCH_BYTES).load("i64")
    local = head.get(Head.ROOM) + thread * head.get(Head.LOCAL_BYTES)
    with code.loop(begin, end) as block:
        left = head.get(Head.UNITS) - block * group
        units.store(left.at_most(group))
        place = Variable(head.at(Head.LINKS))
        with code.repeat() as exit_:
            link = Record(place.get())
            exit_.when(link.get(Link.TARGET).equals(0))
            slots, width = link.get(Link.SLOTS), link.get(Link.ACROSS)
            row, column = block.apply("udiv", width), block.apply("urem", width)
            with code.loop(0, slots) as slot:
                pointer = Record(link.at(Link.POINTERS).offset("i64", slot * 4))
                base, offset, down, across = map(pointer.get, range(4))
                is_local = base.equals(LOCAL)
                argument = Record(arguments.offset("i64", slot * 2))
                argument.set(0, is_local.select(ARENA, base))
                argument.set(1, offset + is_local.select(local, row * down + column * across))
            add_time(frame, link.at(Link.NANOSECONDS), -1)
            tasks = (
                code.integer(0),
                (left < group).select(link.get(Link.LAST_TASKS), link.get(Link.TASKS)),
            )
            code.call("void", link.get(Link.TARGET, "ptr"), bases, arguments, *tasks, scratch)
            add_time(frame, link.at(Link.NANOSECONDS), 1)
            place.set(link.at(Link.POINTERS).offset("i64", slots * 4))
    return code
