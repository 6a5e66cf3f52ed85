"""The tensor functions under their second name. The module can be called to make a tensor."""

import sys
from types import ModuleType
from typing import Any

from oarlock.eager import conversion
from oarlock.eager.functions import LINALG, PUBLIC
from oarlock.eager.missing_names import refuse_others
from oarlock.eager.places import PlaceLike
from oarlock.eager.tensor import Tensor
from oarlock.ir.dtypes import DTypeLike


class _CallableModule(ModuleType):
    def __call__(
        self,
        data: Any,
        dtype: DTypeLike | None = None,
        device: PlaceLike = None,
        requires_grad: bool = False,
    ) -> Tensor:
        return conversion.to_tensor(data, dtype, device, not requires_grad)


__all__ = sorted(LINALG | PUBLIC)

globals().update(LINALG | PUBLIC)
refuse_others(__name__)
sys.modules[__name__].__class__ = _CallableModule

# Paddle keeps these functions in a module for each topic. Here each of those is this module.
_TOPICS = "attribute creation linalg logic manipulation math random search stat".split()
__path__: list[str] = []
for _topic in _TOPICS:
    globals()[_topic] = sys.modules[f"{__name__}.{_topic}"] = sys.modules[__name__]
