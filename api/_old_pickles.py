"""Loading the pickles of release 0.1, which name classes by the inner modules that held them.

`pickle` imports each module that a file names, and offers no hook to rename one. So an importer of
last resort answers for those names. Later pickles hold only public names, and never come here.
"""

from __future__ import annotations

import importlib
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from oarlock.eager.core.tensor import Tensor

# That release's inner modules, by the public one that has their names, beside `oarlock` itself.
_MOVED = {
    "": """eager.functional eager.generator eager.interchange eager.lazy_parameters eager.modes
        eager.numbers eager.printing eager.recorder eager.tensor""",
    ".autograd": "eager.autograd eager.derivatives eager.py_layer",
    ".base.core": "eager.places",
    ".framework": "eager.layer_members",
    ".jit": "tracer.converted",
    ".metric": "eager.functional.ranking",
    ".nn": "eager.layer eager.parameter",
    ".nn.initializer": "eager.initializers",
    ".static": """static.differentiation static.execution static.printing static.program
        static.saving static.scope""",
    ".utils.unique_name": "eager.unique_name",
}
_HOMES = {f"oarlock.{old}": f"oarlock{new}" for new, olds in _MOVED.items() for old in olds.split()}


def _unpickle(kind: type[Tensor], *state: Any) -> Tensor:
    tensor: Any = kind.__new__(kind)
    tensor.__setstate__((*state, {}))
    return tensor


class _Importer(Loader):
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        for home in map(importlib.import_module, ("oarlock", _HOMES[module.__name__])):
            vars(module).update({name: getattr(home, name) for name in home.__all__})
        vars(module)["_unpickle"] = _unpickle


def install() -> None:
    """Let `pickle` find the names of release 0.1."""
    sys.meta_path.append(_Importer())
