"""Making a module public: its list of names, their pickles, and the error for any other name."""

import importlib
import inspect
import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

from oarlock.eager.core import marks
from oarlock.ir.errors import is_importing_from, is_own_module

# For the names that programs most often ask for: why not, and what to do.
_REMEDIES = {
    "paddle.audio": "Compute spectra with paddle.signal and paddle.fft.",
    "paddle.dataset": "The data sets of images are in paddle.vision.datasets.",
    "paddle.distributed.auto_parallel": "Only data parallelism is offered: see DataParallel.",
    "paddle.fluid": "Paddle 3 has none either. Use paddle.nn, paddle.static and paddle.base.",
    "paddle.jit.set_code_level": "No source is rewritten. jit.show() gives the graph and its code.",
    "paddle.jit.set_verbosity": "jit.explain() says what was captured, and what was not.",
    "paddle.sparse": "Use dense tensors or, for graphs, paddle.geometric.",
    "paddle.utils.cpp_extension": "Write the operation with tensor functions, or as a PyLayer.",
    "paddle.optim": "The optimizers are in paddle.optimizer.",
    "paddle.utils.data": "Datasets and loaders are in paddle.io.",
}
_public_modules: set[str] = set()
# Asked for a name that a public module lacks. It gives a list of what it finds: one thing, or none.
look_up: Callable[[str, str], list[Any]] = lambda module, name: []  # noqa: E731


def missing_message(name: str) -> str:
    """Return the text of the error for a dotted name that starts with ``oarlock`` or ``paddle``."""
    theirs = name.replace("oarlock", "paddle", 1)
    remedy = "".join(
        f" {text}" for key, text in _REMEDIES.items() if f"{theirs}.".startswith(f"{key}.")
    )
    # With no full stop, because Python may go on: ". Did you mean ...?"
    return f"Oarlock does not have {theirs}.{remedy} See docs/missing.md and docs/compatibility.md"


def missing_error(name: str) -> Exception:
    """Return the error that a module's ``__getattr__`` raises for a dotted name."""
    # This statement would put a message of its own in the place of an AttributeError's.
    if is_importing_from(2):
        return ModuleNotFoundError(missing_message(name), name=name)
    return AttributeError(missing_message(name))


def publish(name: str, *submodules: ModuleType, on_first_use: Collection[str] = ()) -> None:
    """Make the module of this name public. Call it as the module's last statement.

    With no ``__all__``, it offers `submodules` and its names that have no leading underscore. Its
    classes and functions take it as their ``__module__``, so pickles hold only public names.
    `on_first_use` names the submodules that are imported when they are first asked for.
    """
    namespace = vars(sys.modules[name])
    offered = [
        key
        for key, item in namespace.items()
        if key[0] != "_" and (not inspect.ismodule(item) or any(item is m for m in submodules))
    ]
    _public_modules.add(name)
    for key in namespace.setdefault("__all__", offered):
        item = namespace[key]
        is_definition = inspect.isclass(item) or inspect.isfunction(item)
        if is_definition and item.__qualname__ == key and item.__module__ not in _public_modules:
            if is_own_module(item.__module__):
                marks.change_module(item, name)

    # Not in the module's own text, where it would make type checkers accept any name.
    def find(attribute: str) -> object:
        if attribute in on_first_use:
            return importlib.import_module(f"{name}.{attribute}")
        for found in look_up(name, attribute):
            return found
        raise missing_error(f"{name}.{attribute}")

    namespace["__getattr__"] = find
    namespace.setdefault("__path__", [])  # Paddle may have a package where this is one file.
    namespace["__dir__"] = lambda: sorted({*namespace, *on_first_use})
