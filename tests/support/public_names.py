"""The public modules: `oarlock`, its submodules, and the modules in their ``__all__``."""

import importlib
import inspect
import pkgutil

import oarlock


def _with_listed_modules(module):
    yield module
    for name in module.__all__:
        if inspect.ismodule(getattr(module, name)):
            yield from _with_listed_modules(getattr(module, name))


_NAMES = [each.name for each in pkgutil.iter_modules(oarlock.__path__) if each.name[0] != "_"]
_INTERNAL = {"ir", "executor", "eager", "tracer"}
MODULES = [oarlock] + [
    module
    for name in sorted({*_NAMES, "static"} - _INTERNAL)
    for module in _with_listed_modules(importlib.import_module(f"oarlock.{name}"))
]
