"""`Tensor`: a mutable handle to a storage and to a place on the tape."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from oarlock.eager.marks import takes_changing_numbers
from oarlock.eager.modes import mode
from oarlock.eager.recorder import assign_field
from oarlock.eager.storage import Storage
from oarlock.executor.devices import CPU, Array, Device
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.sizes import Shape, is_known, numel, show_shape

if TYPE_CHECKING:
    # A stub of the methods that `eager.methods` adds.
    from oarlock.eager.added_methods import AddedMethods
else:
    AddedMethods = object

__tracer_trusts__ = True

_Self = TypeVar("_Self", bound="Tensor")
_Operator = Callable[["Tensor", Any], "Tensor"]
_name_serials = itertools.count()


def _operator(name: str, *, reflected: bool = False) -> _Operator:
    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, Tensor) and not operands.is_operand(other):
            return NotImplemented
        function = getattr(arithmetic, name)
        return function(other, self) if reflected else function(self, other)

    return method


def _operators(name: str) -> tuple[_Operator, _Operator]:
    return _operator(name), _operator(name, reflected=True)


class Tensor(AddedMethods):
    """An array with a dtype, a place and a gradient. Make one with `to_tensor`.

    Most tensor functions are also methods: ``x.sum()`` is ``sum(x)``.
    """

    __slots__ = ("_storage", "_view", "_type", "_edge", "_stop_gradient", "__dict__", "__weakref__")
    _storage: Storage
    _view: views.View | None
    _type: TensorType
    _edge: tape.Edge | None
    _stop_gradient: bool

    # NumPy's operators leave a mixed expression to ours.
    __array_priority__ = 100
    persistable = False

    def __init__(self, data: Any = (), dtype: Any = None, place: Any = None) -> None:
        new = conversion.to_tensor(data, dtype, place)
        self._storage, self._view, self._type = new._storage, new._view, new._type
        self._edge, self._stop_gradient = None, True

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

    def _read(self) -> Array:
        """Return the array, or graph value, for use before anything writes to it."""
        return self._storage.data if self._view is None else self._view.read(self._storage)

    def _share(self) -> Array:
        """Return the array, or graph value, to keep: no later write will change it."""
        storage = self._storage
        return storage.share(storage.data if self._view is None else self._view.read(storage))

    def _array(self, request: str) -> Array:
        """Return the array, on its device, for a request such as ``float()``."""
        if isinstance(self._storage.data, Value):
            recorder = mode.recorder
            raise recorder.needs_data(request) if recorder else dispatch.recorded_value_error()
        with modes.ModeContext("recorder", None):
            return self._read()

    def _history(self) -> tape.Edge | None:
        """Return where a gradient of this tensor goes, or None if it wants none."""
        view = self._view
        if view is not None and view.base is not None and view.base._edge is not view.base_edge:
            views.refresh_history(self, view, view.base)
        if self._stop_gradient or not self._type.dtype.is_differentiable:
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
    def shape(self) -> numbers.Size:
        """The size of each axis. One that is unknown until a program runs shows as -1."""
        shape = self._type.shape
        return numbers.Size(shape if is_known(shape) else map(numbers.show_size, shape))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._type.shape)

    @property
    def size(self) -> Any:
        """The number of elements. As in Paddle, ``size(axis)`` and ``size()`` give the shape."""
        shape = self._type.shape
        return numbers.ElementCount(shape) if is_known(shape) else numbers.show_size(numel(shape))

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

    @property
    def grad(self) -> Tensor | None:
        """What `backward` has accumulated, or None."""
        return autograd.read_gradient(self)

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        autograd.write_gradient(self, gradient)

    def backward(self, grad_tensor: Tensor | None = None, retain_graph: bool = False) -> None:
        """Add the gradient of this tensor to the `grad` of each leaf that it depends on."""
        autograd.backward([self], [grad_tensor], retain_graph)

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Make `grad`, if there is one, zero; or None."""
        autograd.clear_gradient(self, set_to_zero)

    clear_gradient = clear_grad

    def retain_grads(self) -> None:
        """Have `backward` fill `grad` even though this tensor is no leaf."""
        self._history()
        assign_field(self._own_edge(), "retains", True)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> autograd.HookHandle:
        """Call ``hook(grad)`` in each backward pass; a tensor that it returns replaces `grad`."""
        return autograd.HookHandle(self, hook)

    def detach(self) -> Tensor:
        """Return a tensor with the same memory and no history."""
        return views.alias(self)

    def clone(self) -> Tensor:
        """Return a copy, through which gradients flow."""
        return basic.copy(self)

    def set_value(self, value: Any) -> None:
        """Replace the values by those of an array or tensor of the same shape and dtype."""
        conversion.set_value(self, value)

    def astype(self, dtype: dtypes.DTypeLike) -> Tensor:
        """Return a copy converted to `dtype`."""
        result = basic.cast(self, dtypes.as_dtype(dtype))
        return basic.copy(self) if result is self else result

    def numpy(self) -> np.ndarray:
        """Return a copy as a NumPy array. As in Paddle, bfloat16 comes as uint16 bits."""
        array = CPU.put(self._array("numpy()")).copy()
        return array.view(np.uint16) if self.dtype is dtypes.bfloat16 else array

    def item(self, *index: int) -> Any:
        """Return the only element, or the one at `index`, as a Python number."""
        if index:
            return CPU.put(self._array("item()")).item(*index)
        return self._number("item()")

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers."""
        return CPU.put(self._array("tolist()")).tolist()

    def _number(self, request: str) -> Any:
        array = self._storage.data
        if self._view is not None or isinstance(array, Value):
            array = self._array(request)
        if array.size != 1:
            raise conversion.NotOneElementError(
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
        return int(self._number("Using a tensor as a Python integer"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.numpy() if dtype is None else CPU.put(self._array("NumPy")).astype(dtype)

    def __len__(self) -> int:
        if not self._type.shape:
            raise TypeError("A 0-d tensor has no length, and cannot be iterated over.")
        return self._type.shape[0].__index__()

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Tensor:
        return indexing.get_item(self, index)

    @takes_changing_numbers
    def __setitem__(self, index: Any, value: Any) -> None:
        indexing.set_item(self, index, value)

    def __format__(self, spec: str) -> str:
        return format(self._number("format()"), spec) if spec or not self.ndim else repr(self)

    def __repr__(self) -> str:
        return printing.describe(self)

    # There is no __iadd__ or its like: as in Paddle, ``x += y`` makes a new tensor.
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("shift_left")
    __rshift__, __rrshift__ = _operators("shift_right")
    __lt__, __gt__ = _operators("less_than")
    __le__, __ge__ = _operators("less_equal")
    __eq__: Any = _operator("equal")
    __ne__: Any = _operator("not_equal")
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return arithmetic.neg(self)

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return arithmetic.abs(self)

    def __invert__(self) -> Tensor:
        return arithmetic.bitwise_not(self)


# These build on `Tensor`, and its methods call them.
from oarlock.eager import (  # noqa: E402
    arithmetic,
    autograd,
    basic,
    conversion,
    dispatch,
    indexing,
    modes,
    numbers,
    operands,
    places,
    printing,
    tape,
    views,
)
