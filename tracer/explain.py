"""Telling the user what was captured, what was not, and why."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from oarlock.ir.errors import SourceLine
from oarlock.tracer.cache import MOST_TRACES, Entry
from oarlock.tracer.runner import Runner


def report(runner: Runner) -> str:
    """Return the story of each trace of a function, and of its pieces and callees."""
    return "\n".join(_lines(runner))


def _lines(runner: Runner) -> Iterator[str]:
    cache = runner.cache
    yield f"{runner.name}: {len(cache.history)} trace(s)"
    for number, entry in enumerate(cache.history, 1):
        cause = f", because {entry.cause} changed" if entry.cause else ""
        if entry.capture is None:
            is_split = any(split for (_, at), split in runner.splits.items() if at == entry.stop)
            line = getattr(entry.stop.expression or entry.stop.statement, "lineno", None)
            place = "is split in two" if line is None else f"is split at line {line}"
            yield f"  trace {number}{cause}: {place if is_split else 'runs eagerly'}"
            yield textwrap.indent(str(entry.refusal), "    ")
        else:
            graph = entry.capture.executable.graph
            count = sum(1 for _ in graph.all_nodes())
            yield (
                f"  trace {number}{cause}: captured whole, {count} operation(s), "
                f"{len(graph.inputs)} input(s), {len(graph.updates)} updated in place"
            )
            yield from _sizes(entry)
    if cache.is_full:
        yield f"  No more than {MOST_TRACES} traces are made; other calls run eagerly."
    callees = list(runner.callees.converters.values())
    for part in runner.parts():
        if part.cache.history:
            role = "calls" if part in callees else "the piece of"
            yield textwrap.indent(f"{role} {report(part)}", "  ")


def _sizes(entry: Entry) -> Iterator[str]:
    if free := [path for path in entry.symbols if path not in entry.pins]:
        yield f"    for any {', '.join(free)}"
    for path, reason in entry.pins.items():
        if isinstance(reason, SourceLine):
            yield f"    {path} is pinned to its value by {reason.file}:{reason.number}"
        else:
            yield f"    {path} is pinned to its value" + ", because:" * (reason is not None)
            yield from [textwrap.indent(str(reason), "      ")] if reason else ()
