"""The public modules: `oarlock`, its submodules, and the modules in their ``__all__``."""

import importlib
import inspect

import oarlock


def _with_listed_modules(module):
    yield module
    for name in module.__all__:
        if inspect.ismodule(getattr(module, name)):
            yield from _with_listed_modules(getattr(module, name))


MODULES = [oarlock] + [
    module
    for name in oarlock._SUBMODULES
    for module in _with_listed_modules(importlib.import_module(f"oarlock.{name}"))
]
