"""The places where Python, or IPython, keeps what was typed and is in no file."""

from __future__ import annotations

import ast
import contextlib
import linecache
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

# How far back in a prompt's history a definition is looked for.
_MOST_LINES = 2000


def typed_texts(code: CodeType, namespace: dict[str, object]) -> Iterator[str]:
    """Yield texts that may have been compiled to `code`. The caller must check each."""
    # From Python 3.13, the prompt keeps each input.
    if find := getattr(linecache, "_getlines_from_code", None):
        yield "".join(find(code))
    if code.co_filename == "<string>":
        yield from (text for text in sys.orig_argv[1:] if "\n" in text or "lambda" in text)
    elif code.co_filename == "<stdin>":
        yield from _from_readline(code)
    else:
        yield from _from_magics(namespace)


def _from_readline(code: CodeType) -> Iterator[str]:
    """Yield the blocks of the history, the latest first, in which `code` could start."""
    readline = sys.modules.get("readline")
    count = readline.get_current_history_length() if readline else 0
    numbers = range(max(count - _MOST_LINES, 0) + 1, count + 1)
    lines = [readline.get_history_item(number) or "" for number in numbers] if readline else []
    word = "lambda" if code.co_name == "<lambda>" else f"def {code.co_name}"
    for start in reversed(range(len(lines) - code.co_firstlineno + 1)):
        first = start + code.co_firstlineno - 1
        header = next((i for i in range(first, len(lines)) if lines[i].lstrip()[:1] != "@"), first)
        if word in lines[header]:
            ends = (i for i in range(header + 1, len(lines)) if lines[i][:1] not in " \t)]}#")
            yield "\n".join(lines[start : next(ends, len(lines))]) + "\n"


def _from_magics(namespace: dict[str, Any]) -> Iterator[str]:
    """Yield the bodies of IPython's cell magics, such as ``%%time``, the latest first."""
    history, shell = namespace.get("_ih"), namespace.get("get_ipython")
    for cell in reversed(history) if isinstance(history, list) and callable(shell) else ():
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse(cell)) if "run_cell_magic" in cell else ():
                if (
                    isinstance(node, ast.Call)
                    and getattr(node.func, "attr", "") == "run_cell_magic"
                ):
                    body = getattr(node.args[-1], "value", None)
                    if isinstance(body, str):
                        yield shell().transform_cell(body)  # type: ignore[misc]
