"""`Tensor`: a mutable handle to a storage and to a place on the tape.

The class has only its data and the ways to read it. Each later module adds the methods that it
implements, with `method`, so this one imports none of them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from oarlock.eager.core import places, tape, view_steps
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.recorder import assign_field
from oarlock.eager.core.storage import Data, Storage, recorded_value_error
from oarlock.eager.core.view_history import refresh_history
from oarlock.executor.devices import CPU, Array, Device
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.sizes import Shape, show_shape

if TYPE_CHECKING:
    # A stub of the members that later modules add.
    from oarlock.eager.core.added_methods import AddedMethods
else:
    AddedMethods = object

__tracer_trusts__ = True

_Member = TypeVar("_Member")
_Self = TypeVar("_Self", bound="Tensor")
_name_serials = itertools.count()


class NotOneElementError(ValueError, AssertionError):
    """A tensor of several elements, or none, was used as one Python number."""


class Tensor(AddedMethods):
    """An array with a dtype, a place and a gradient. Make one with `to_tensor`.

    Most tensor functions are also methods: ``x.sum()`` is ``sum(x)``.
    """

    __slots__ = ("_storage", "_view", "_type", "_edge", "_stop_gradient", "__dict__", "__weakref__")
    _storage: Storage
    _view: view_steps.TensorView | None
    _type: TensorType
    _edge: tape.Edge | None
    _stop_gradient: bool

    # NumPy's operators leave a mixed expression to ours.
    __array_priority__ = 100
    persistable = False

    @classmethod
    def _new(
        cls: type[_Self], storage: Storage, type: TensorType, edge: tape.Edge | None = None
    ) -> _Self:
        tensor = object.__new__(cls)
        tensor._storage = storage
        tensor._view = None
        tensor._type = type
        tensor._edge = edge
        tensor._stop_gradient = edge is None
        return tensor

    def _read(self) -> Data:
        """Return the array, or graph value, for use before anything writes to it."""
        return self._storage.data if self._view is None else self._view.read(self._storage)

    def _share(self) -> Data:
        """Return the array, or graph value, to keep: no later write will change it."""
        storage = self._storage
        return storage.share(storage.data if self._view is None else self._view.read(storage))

    def _array(self, request: str) -> Array:
        """Return the array, on its device, for a request such as ``float()``."""
        if isinstance(self._storage.data, Value):
            recorder = mode.recorder
            if recorder and (known := recorder.known_array(self)) is not None:
                return known
            raise recorder.needs_data(request) if recorder else recorded_value_error()
        with ModeContext("recorder", None):
            return cast(Array, self._read())

    def _on_host(self, request: str) -> np.ndarray:
        array = self._array(request)
        # On the stream that computed it, whichever the caller has made current.
        with self._storage.device.activate():
            return CPU.put(array)

    def _history(self) -> tape.Edge | None:
        """Return where a gradient of this tensor goes, or None if it wants none."""
        view = self._view
        if view is not None and view.base is not None and view.base._edge is not view.base_edge:
            refresh_history(self, view, view.base)
        if self._stop_gradient:
            return None
        # As in Paddle, integers pass a gradient on if asked to. No optimizer should see one.
        dtype = self._type.dtype
        if not dtype.is_differentiable and (dtype.kind == "bool" or self.persistable):
            return None
        return self._edge or self._own_edge()

    def _own_edge(self) -> tape.Edge:
        """Return the edge that holds `grad` and the hooks, making a leaf if there is none."""
        if self._edge is None:
            self._edge = tape.Edge(None, 0, self._type)
        return self._edge

    @property
    def _device(self) -> Device:
        return self._storage.device

    @property
    def sizes(self) -> Shape:
        """Internal: the shape as a tuple, in which an unknown size is a `Dim`."""
        return self._type.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._type.shape)

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._type.dtype

    @property
    def place(self) -> places.Place:
        """The device that holds the data."""
        return places.place_of(self._storage.device)

    @property
    def name(self) -> str:
        """A name, generated when first asked for unless one was set."""
        if "_name" not in self.__dict__:
            self.name = f"generated_tensor_{next(_name_serials)}"
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name
        self._storage.note_name(name, self)

    @property
    def stop_gradient(self) -> bool:
        """Whether no gradient is tracked for this tensor."""
        if self._view is not None:
            self._history()
        return self._stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if bool(stop) != self.stop_gradient:
            assign_field(self, "_stop_gradient", bool(stop))

    @property
    def is_leaf(self) -> bool:
        """Whether no tracked operation made this tensor."""
        self._history()
        return self._edge is None or self._edge.is_leaf

    def numpy(self, force: bool = True) -> np.ndarray:
        """Return a copy as a NumPy array. As in Paddle, bfloat16 comes as uint16 bits."""
        array = self._on_host("numpy()").copy()
        return array.view(np.uint16) if self.dtype is dtypes.bfloat16 else array

    def item(self, *index: int) -> Any:
        """Return the only element, or the one at `index`, as a Python number."""
        if index:
            return self._on_host("item()").item(*index)
        return self._number("item()")

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers."""
        pinned = None if mode.recorder is None else mode.recorder.pinned_values(self)
        return self._on_host("tolist()").tolist() if pinned is None else pinned

    def _number(self, request: str) -> Any:
        array = self._storage.data
        if self._view is not None or isinstance(array, Value):
            array = self._array(request)
        if array.size != 1:
            raise NotOneElementError(
                f"{request} needs a tensor of one element, but the shape is "
                f"{show_shape(self.sizes)}. Reduce it first, with sum(), any() or all()."
            )
        device = self._storage.device
        return array.item() if device is CPU else device.item(array)

    def __bool__(self) -> bool:
        # As in Paddle, a negative number and NaN are false.
        number = self._number("bool()")
        return bool(number) if isinstance(number, complex) else number > 0

    def __float__(self) -> float:
        return float(self._number("float()"))

    def __int__(self) -> int:
        return int(self._number("int()"))

    def __complex__(self) -> complex:
        return complex(self._number("complex()"))

    def __index__(self) -> int:
        if self.dtype.kind not in ("int", "bool"):
            raise TypeError(f"A {self.dtype.name} tensor is no integer. Convert it with astype().")
        pinned = None if mode.recorder is None else mode.recorder.pinned_values(self)
        if pinned is not None and np.size(pinned) == 1:
            return np.array(pinned).item()
        return int(self._number("Using a tensor as a Python integer"))

    def __array__(
        self, dtype: np.dtype[Any] | type | str | None = None, copy: bool | None = None
    ) -> np.ndarray:
        if copy is False:
            raise ValueError("A tensor gives NumPy a copy. To share memory, use np.from_dlpack().")
        return self.numpy() if dtype is None else self._on_host("NumPy").astype(dtype)

    def __len__(self) -> int:
        if not self._type.shape:
            raise TypeError("A 0-d tensor has no length, and cannot be iterated over.")
        return self._type.shape[0].__index__()

    __hash__ = object.__hash__


def method(member: _Member, name: str = "") -> _Member:
    """Add a function to `Tensor`, under its own name or another; or add a property."""
    setattr(Tensor, name or cast(Any, member).__name__, member)
    return member


def attribute(read: Callable[[Tensor], object]) -> property:
    """Add a function to `Tensor` as a property that cannot be set."""
    return method(property(read), read.__name__)
