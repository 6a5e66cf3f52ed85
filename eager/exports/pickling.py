"""The methods of `Tensor` behind `pickle` and `copy.deepcopy`."""

from __future__ import annotations

import copy
import copyreg
from typing import Any, cast

from oarlock.eager.core import conversion
from oarlock.eager.core.tensor import Tensor, method

__tracer_trusts__ = True


@method
def __reduce_ex__(self: Tensor, protocol: object) -> tuple[object, ...]:
    state = self.numpy(), self._device.name, self.stop_gradient, vars(self)
    return cast(Any, copyreg).__newobj__, (type(self),), state


@method
def __setstate__(self: Tensor, state: Any) -> None:
    # In release 0.1's pickles a parameter is made by its constructor, and attributes follow.
    if not isinstance(state, dict):
        array, device, stop_gradient, state = state
        Tensor.__init__(self, array, place=device)
        self._stop_gradient = stop_gradient
    vars(self).update(state)


@method
def __deepcopy__(self: Tensor, memo: dict[int, object]) -> Tensor:
    # As a part of something else, such as a layer that has run, it is copied without its history.
    if not self.is_leaf and not memo:
        raise RuntimeError("Only a leaf tensor can be deep-copied. Use detach() or clone().")
    values = conversion.to_tensor(self)
    result = memo[id(self)] = type(self)._new(values._storage, values._type)
    result._stop_gradient = self.stop_gradient
    vars(result).update(copy.deepcopy(vars(self), memo))
    vars(result).pop("_name", None)
    return result
