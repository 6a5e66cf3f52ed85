"""The public modules: `oarlock`, its submodules, and the modules in their ``__all__``."""

import importlib
import inspect
from pathlib import Path

import oarlock

API = Path(__file__).parents[2] / "api"


def _with_listed_modules(module):
    yield module
    for name in module.__all__:
        if inspect.ismodule(getattr(module, name)):
            yield from _with_listed_modules(getattr(module, name))


MODULES = [oarlock] + [
    module
    for name in ["static", *(path.stem for path in sorted(API.glob("[!_]*")) if path.stem != "py")]
    for module in _with_listed_modules(importlib.import_module(f"oarlock.{name}"))
]
