"""The tensor functions under their second name. The module can be called to make a tensor."""

# ruff: noqa: F403, F405
import sys as _sys
import types as _types

import oarlock.tensor as _self
from oarlock.eager.exports.functions import *
from oarlock.eager.exports.linalg import *
from oarlock.eager.ops.creation import tensor as _tensor
from oarlock.eager.publishing import publish as _publish


class _CallableModule(_types.ModuleType):
    __call__ = staticmethod(_tensor)


_self.__class__ = _CallableModule
_publish(__name__)

# Paddle keeps these functions in a module for each topic. Here each of those is this module.
attribute = creation = linalg = logic = manipulation = math = random = search = stat = _self
__path__: list[str] = []
for _topic in [name for name, item in globals().items() if item is _self and name[0] != "_"]:
    _sys.modules[f"{__name__}.{_topic}"] = _self
