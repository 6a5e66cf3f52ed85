"""Write the stubs that show editors and type checkers the names that are bound at run time.

Run it after adding a public function, a layer or a method; a test fails until you do. A stub
points at the function that a name stands for, so a changed signature needs no new stub.
"""

import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import oarlock

ROOT = Path(__file__).parent.parent
NOTICE = "# Written by .ci/write_stubs.py. Do not edit.\n# ruff: noqa\n# fmt: off\n"
HEADER = f"""{NOTICE}\
import builtins
from collections.abc import Sequence
from typing import Any, overload

from oarlock.eager.functions.helpers import ShapeLike
from oarlock.eager.places import Place, PlaceLike
from oarlock.ir.dtypes import DTypeLike
"""
IMPORT_TENSOR = "from oarlock.eager.tensor import Tensor"


class Stub:
    """The declarations of one module or class, and the imports that they need."""

    def __init__(self) -> None:
        self.imports = {IMPORT_TENSOR}
        self.lines: list[str] = []

    def declare(self, name: str, item: Any, *, is_method: bool = False) -> None:
        """Add whatever says best what `item` is."""
        if isinstance(item, property):
            self.lines += ["@property", definition(name, item.fget, is_method, item.__doc__)]
            if item.fset:
                self.lines += [f"@{name}.setter", definition(name, item.fset, is_method, None)]
        elif inspect.ismodule(item):
            self.lines.append(f"from {item.__name__.rpartition('.')[0]} import {name} as {name}")
        elif hasattr(item, "loose_position"):
            self.lines += ["@overload", definition(name, item, is_method, item.__doc__)]
            self.lines += ["@overload", definition(name, item, is_method, None, is_loose=True)]
        elif not callable(item):
            kind = "None" if item is None else self.reference(type(item))
            self.lines.append(f"{name}: {kind}")
        elif "<locals>" in (origin := inspect.unwrap(item)).__qualname__:
            self.lines.append(definition(name, item, is_method, item.__doc__))
        elif origin.__qualname__ == name and not is_method:
            self.lines.append(f"from {origin.__module__} import {name} as {name}")
        else:
            self.lines.append(f"{name} = {self.reference(origin)}")

    def reference(self, item: Any) -> str:
        """Return an expression for a function or a class, and import its module."""
        short = item.__module__.rpartition(".")[2]
        self.imports.add(f"import {item.__module__} as _{short}")
        return f"_{short}.{item.__qualname__}"

    def text(self, opening: str = "", indent: str = "") -> str:
        """Return the whole file."""
        imports = self.imports - {IMPORT_TENSOR for line in self.lines if IMPORT_TENSOR in line}
        body = "\n".join(self.lines).replace("\n", f"\n{indent}")
        return HEADER + "\n".join(sorted(imports)) + f"\n\n{opening}{indent}{body}\n"


def definition(
    name: str, function: Any, is_method: bool, doc: str | None, *, is_loose: bool = False
) -> str:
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
    if is_method:
        parameters[0] = inspect.Parameter("self", parameters[0].kind)
    # Annotations are strings, which a signature shows in quotes.
    text = re.sub(r"(: |-> )'(.*?)'", r"\1\2", str(signature.replace(parameters=parameters)))
    # The public names hide these built-ins.
    text = re.sub(r"\b(bool|int|float)\b", r"builtins.\1", text)
    return f"def {name}{text}:" + (f'\n    """{inspect.cleandoc(doc)}"""' if doc else " ...")


def module_stub(module: ModuleType, opening: Iterable[str] = ()) -> str:
    """Return the stub of a module: the `opening` lines, and each name in its ``__all__``."""
    stub = Stub()
    stub.lines += opening
    for name in sorted(module.__all__):
        stub.declare(name, getattr(module, name))
    return stub.text()


def methods_stub() -> str:
    """Return a class of the members that `Tensor` gets from other modules than its own."""
    stub = Stub()
    for name, item in sorted(vars(oarlock.Tensor).items()):
        function = item.fget if isinstance(item, property) else item
        is_public = not name.startswith("_") or name.startswith("__dlpack")
        if is_public and inspect.isfunction(function):
            if inspect.unwrap(function).__module__ != oarlock.Tensor.__module__:
                stub.declare(name, item, is_method=True)
    return stub.text("class AddedMethods:\n", " " * 4)


def top_level() -> Iterator[str]:
    """Yield the version and the public submodules, which are imported when first used."""
    yield "__version__: str"
    yield from (f"from oarlock import {name} as {name}" for name in oarlock._SUBMODULES)


def tensor_stub() -> str:
    """Return the stub of `oarlock.tensor`, which repeats other modules' names."""
    repeated = ["from oarlock import *", "from oarlock.linalg import *", "import oarlock.tensor"]
    topics = [f"{name} = oarlock.tensor" for name in oarlock.tensor._TOPICS if name != "linalg"]
    return NOTICE + "\n".join([*repeated, *topics, ""])


def stubs() -> dict[Path, str]:
    """Return the text of each stub, by its path."""
    return {
        ROOT / "api/__init__.pyi": module_stub(oarlock, top_level()),
        ROOT / "api/linalg.pyi": module_stub(oarlock.linalg),
        ROOT / "api/nn/__init__.pyi": module_stub(oarlock.nn),
        ROOT / "api/tensor.pyi": tensor_stub(),
        ROOT / "eager/added_methods.pyi": methods_stub(),
    }


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8")
