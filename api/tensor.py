"""The tensor functions under their second name. The module can be called to make a tensor."""

import sys
from types import ModuleType
from typing import Any

from oarlock.eager.functions import LINALG, PUBLIC


class _CallableModule(ModuleType):
    def __call__(
        self, data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False
    ) -> Any:
        return PUBLIC["to_tensor"](data, dtype, device, not requires_grad)


__all__ = sorted(LINALG | PUBLIC)

globals().update(LINALG | PUBLIC)
sys.modules[__name__].__class__ = _CallableModule
