"""Write the stub that shows editors and type checkers the members that modules add to `Tensor`.

Run it after adding a method; a test fails until you do. The stub points at the function that a
name stands for, so a changed signature needs no new stub.
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import oarlock

PATH = Path(__file__).parent.parent / "eager/core/added_methods.pyi"
HEADER = """\
# Written by .ci/write_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code=override
import builtins
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

from oarlock.eager.autodiff.interface import GradientHookHandle
from oarlock.eager.core.numbers import Size
from oarlock.eager.core.places import Place, PlaceLike
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.helpers import ShapeLike
from oarlock.ir.dtypes import DTypeLike
"""


def declarations(name: str, item: Any, imports: set[str]) -> Iterator[str]:
    """Yield whatever says best what a member is."""
    if isinstance(item, property):
        yield from ("@property", definition(name, item.fget, item.__doc__))
        if item.fset:
            yield from (f"@{name}.setter", definition(name, item.fset, None))
    elif hasattr(item, "loose_position"):
        yield from ("@overload", definition(name, item, item.__doc__))
        yield from ("@overload", definition(name, item, None, is_loose=True))
    elif "<locals>" in (origin := inspect.unwrap(item)).__qualname__ or name.startswith("__"):
        yield definition(name, item, item.__doc__)
    else:
        module = origin.__globals__["__name__"]
        short = module.rpartition(".")[2]
        imports.add(f"import {module} as _{short}")
        yield f"{name} = _{short}.{origin.__qualname__}"


def definition(name: str, function: Any, doc: str | None, *, is_loose: bool = False) -> str:
    """Return a ``def`` with the signature of `function`, or with its sizes given one by one."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    if is_loose:
        sizes = parameters[function.loose_position]
        parameters[function.loose_position :] = [
            sizes.replace(kind=sizes.VAR_POSITIONAL, default=sizes.empty, annotation="int"),
            *(
                each if each.kind is each.VAR_KEYWORD else each.replace(kind=each.KEYWORD_ONLY)
                for each in parameters[function.loose_position + 1 :]
            ),
        ]
    parameters[0] = inspect.Parameter("self", parameters[0].kind)
    # Annotations are strings, which a signature shows in quotes.
    text = re.sub(r"(: |-> )'(.*?)'", r"\1\2", str(signature.replace(parameters=parameters)))
    # The public names hide these built-ins.
    text = re.sub(r"\b(bool|int|float)\b", r"builtins.\1", text)
    return f"def {name}{text}:" + (f'\n    """{inspect.cleandoc(doc)}"""' if doc else " ...")


def stub() -> str:
    """Return the text of the stub."""
    imports: set[str] = set()
    lines = []
    for name, item in sorted(vars(oarlock.Tensor).items()):
        function = item.fget if isinstance(item, property) else item
        if inspect.isfunction(function) and not function.__qualname__.startswith("Tensor."):
            lines += declarations(name, item, imports)
    body = "\n".join(lines).replace("\n", "\n    ")
    return HEADER + "\n".join(sorted(imports)) + f"\n\nclass AddedMethods:\n    {body}\n"


if __name__ == "__main__":
    PATH.write_text(stub(), encoding="utf-8")
