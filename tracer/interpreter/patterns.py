"""Following the patterns of a ``match`` statement."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock.tracer.interpreter import attributes, containers, operators
from oarlock.tracer.interpreter.expressions import Expressions

# ``case int(n)`` and the like match the subject itself.
_SELF_MATCHING = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)
_ABSENT = object()


def matches(frame: Expressions, pattern: ast.pattern, subject: Any) -> bool:
    """Return whether `subject` fits `pattern`, binding the names that it captures."""
    trace = frame.trace
    if isinstance(pattern, ast.MatchValue):
        return bool(
            operators.truth(
                trace, operators.binary(trace, "eq", subject, frame.value(pattern.value))
            )
        )
    if isinstance(pattern, ast.MatchSingleton):
        return bool(operators.identical(trace, subject, pattern.value))
    if isinstance(pattern, ast.MatchOr):
        return any(matches(frame, option, subject) for option in pattern.patterns)
    if isinstance(pattern, (ast.MatchAs, ast.MatchStar)):
        inner = getattr(pattern, "pattern", None)
        fits = inner is None or matches(frame, inner, subject)
        if fits and pattern.name:
            frame.store(pattern.name, subject)
        return fits
    parts = _PARTS[type(pattern)](frame, pattern, subject)
    return parts is not None and all(
        item is not _ABSENT and matches(frame, part, item) for part, item in parts
    )


_Parts = list[tuple[ast.pattern, object]] | None


def _sequence_parts(frame: Expressions, pattern: ast.MatchSequence, subject: object) -> _Parts:
    cls = attributes.type_of(subject)
    if not issubclass(cls, Sequence) or issubclass(cls, (str, bytes, bytearray)):
        return None
    items, count = list(containers.iterate(frame.trace, subject)), len(pattern.patterns)
    for star, part in enumerate(pattern.patterns):
        if isinstance(part, ast.MatchStar) and len(items) >= count - 1:
            end = len(items) - (count - star - 1)
            items[star:end] = [frame.trace.born(items[star:end])]
    return list(zip(pattern.patterns, items)) if len(items) == count else None


def _mapping_parts(frame: Expressions, pattern: ast.MatchMapping, subject: object) -> _Parts:
    if not isinstance(subject, Mapping):
        return None
    rest = frame.trace.call(dict, (subject,))
    parts = [
        (part, rest.pop(frame.value(key), _ABSENT))
        for key, part in zip(pattern.keys, pattern.patterns)
    ]
    return [*parts, (ast.MatchAs(name=pattern.rest), rest)]


def _class_parts(frame: Expressions, pattern: ast.MatchClass, subject: object) -> _Parts:
    trace, cls = frame.trace, frame.value(pattern.cls)
    if not trace.call(isinstance, (subject, cls)):
        return None
    if pattern.patterns and not hasattr(cls, "__match_args__") and issubclass(cls, _SELF_MATCHING):
        return [(pattern.patterns[0], subject)]
    names = attributes.get_attribute(trace, cls, "__match_args__") if pattern.patterns else ()
    pairs = [
        *zip(pattern.patterns, names[: len(pattern.patterns)], strict=True),
        *zip(pattern.kwd_patterns, pattern.kwd_attrs),
    ]
    return [(part, trace.call(getattr, (subject, name, _ABSENT))) for part, name in pairs]


_PARTS: dict[type, Callable[..., _Parts]] = {
    ast.MatchSequence: _sequence_parts,
    ast.MatchMapping: _mapping_parts,
    ast.MatchClass: _class_parts,
}
