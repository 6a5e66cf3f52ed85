"""Guards: each read of what existed before the call becomes a test that a later call must pass.

For ``x * config["scale"]``, where the scale is 0.5, the guards on `config` are in effect::

    type(config) is dict
    type(config["scale"]) is float and config["scale"] == 0.5

Once a trace has seen another scale, only its type is guarded, and it is an input of the graph.
"""

from __future__ import annotations

import gc
import itertools
import types
from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from oarlock.eager.core import numbers
from oarlock.eager.core.tensor import Tensor
from oarlock.static.control_flow.structures import is_builtin_type
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.state import trust
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import changing_text, pinned

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace

_T = TypeVar("_T")

# Beyond these, checking the content at each call would cost more than it is worth.
MOST_ARRAY_BYTES = 1 << 16
MOST_ITEMS = 10_000
_MOST_COMPARED_IN_PAIRS = 12
# A string with two values is likely a mode; with more, a name or a time.
_MOST_FIXED_TEXTS = 2


@dataclass
class Source:
    """An outside object, and how the guard script reaches its counterpart in a later call."""

    real: Any
    variable: str
    path: str  # The same, in the user's words.
    is_constant: bool = False
    is_computed: bool = False  # By the guards, from something that changes.


class Guards:
    """The outside objects that a trace has met. All others are the trace's own."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._script = trace, trace.script
        # By the id of the object, and also by that of a tensor's stand-in.
        self._known: dict[int, Source] = {}
        self._results: dict[str, Any] = {}
        self._told_apart: set[type] = set()
        self._texts: dict[str, str] = {}

    def find(self, item: object) -> Source | None:
        """Return what is known of `item`, or None if the trace made it."""
        known = self._known.get(id(item))
        # Classes and modules are never made by a trace, however it came by them.
        if known is None and isinstance(item, (type, types.ModuleType)):
            return self._known[id(self.constant(item, item.__name__))]
        return known

    def constant(self, item: _T, path: str) -> _T:
        """Note an outside object that is the same in every call, and return it."""
        name = self._script.constant(item)
        known = self._known.setdefault(id(item), Source(item, name, path, is_constant=True))
        if known.variable != name:
            self._script.require(f"{known.variable} is {name}", known.path)
        return item

    def read(self, expression: str, real: object, path: str, *, is_changing: bool = False) -> Any:
        """Guard `expression`, which now gives `real`, and return what traced code sees for it."""
        if expression not in self._results:
            self._results[expression] = self._read(expression, real, path, is_changing)
        return self._results[expression]

    def computed(self, expression: str, real: object, path: str) -> object:
        """Like `read`, for pure work on things that change, whose result is new each time."""
        is_new = id(real) not in self._known
        found = self.read(self._script.compute(expression, path), real, path, is_changing=True)
        if is_new and id(real) in self._known:
            self._known[id(real)].is_computed = True
        return found

    def is_changing(self, array: np.ndarray) -> bool:
        """Return whether the content of an outside array is better not guarded."""
        known = self._known[id(array)]
        if known.is_computed or array.nbytes > MOST_ARRAY_BYTES:
            return True
        return self._trace.policy.has_changed(f"the content of {known.path}", array.tobytes())

    def _read(self, expression: str, real: Any, path: str, is_changing: bool) -> Any:
        script = self._script
        if trust.is_value(real):
            is_number = numbers.number_kind(real) in ("int", "float")
            if is_number and (self._trace.policy.has_changed(path, real) or is_changing):
                variable = script.fetch(expression, path)
                script.require(f"type({variable}) is {script.constant(type(real))}", path)
                return InputNumber(self._trace, real, variable, path)
            if type(real) is str and self._keeps_changing(path, real):
                variable = script.fetch(expression, path)
                script.require(f"type({variable}) is str", path)
                return changing_text(self._trace, real, variable, path)
            self.guard_value(expression, real, path)
            return real
        if type(real) is tuple and not real:
            script.require(f"{expression} is {script.constant(real)}", path)
            return real
        is_bound = isinstance(real, types.BuiltinMethodType) and _has_receiver(real)
        if not is_bound and (isinstance(real, trust.SINGLETONS) or trust.is_own(real)):
            script.require(f"{expression} is {script.constant(real)}", path)
            return real if real is MISSING else self.constant(real, path)
        if id(real) in self._known:
            script.require(f"{expression} is {self._known[id(real)].variable}", path)
            return self._trace.tensors.stand_in(real) if isinstance(real, Tensor) else real
        variable = script.fetch(expression, path)
        if not isinstance(real, types.CellType):
            script.require(f"type({variable}) is {script.constant(type(real))}", path)
        if isinstance(real, tuple):
            self._require_plain_tuple(variable, real, path)
            return tuple.__new__(type(real), self.read_items(variable, real, path))
        if isinstance(real, slice):
            return slice(*(self._field(variable, real, n, path) for n in ("start", "stop", "step")))
        if isinstance(real, types.MethodType):
            parts = (self._field(variable, real, name, path) for name in ("__func__", "__self__"))
            return types.MethodType(*parts)
        if is_bound:
            name = pinned(self._field(variable, real, "__name__", path))
            method = getattr(type(real.__self__), name)
            return types.MethodType(method, self._field(variable, real, "__self__", path))
        known = self._known[id(real)] = Source(real, variable, path)
        if isinstance(real, Tensor):
            real = self._trace.tensors.stand_in(real)
            self._known[id(real)] = known
        return real

    def _keeps_changing(self, path: str, text: str) -> bool:
        # Within one trace, several closures may have a variable of the same name.
        first = self._texts.setdefault(path, text)
        return self._trace.policy.count_values(f"the text of {path}", first) > _MOST_FIXED_TEXTS

    def _require_plain_tuple(self, variable: str, real: tuple[Any, ...], path: str) -> None:
        """The trace works on a copy of the items, so they must be all that there is to it."""
        if hasattr(real, "__dict__"):
            self._script.require(f"{'' if vars(real) else 'not '}{variable}.__dict__", path)
        if getattr(real, "__dict__", None) or trust.overridden(real, trust.READERS):
            raise self._trace.refusal(
                f"{path} is a tuple with attributes, or with its own way of giving items.",
                "Pass a plain or a named tuple.",
            )

    def _field(self, variable: str, real: object, name: str, path: str) -> Any:
        shown = "self" if name == "__self__" and "." not in path else f"{path}.{name}"
        return self.read(f"{variable}.{name}", getattr(real, name), shown)

    def read_items(self, variable: str, real: Any, path: str) -> list[Any]:
        """Guard the length and each item of a tuple or a list."""
        if len(real) > MOST_ITEMS:
            raise self._trace.refusal(
                f"All of {path} is read, and it has over {MOST_ITEMS} items.", "Make it a tensor."
            )
        self._trace.will_pin(f"len({path})")
        self._script.require(f"len({variable}) == {len(real)}", f"len({path})")
        return [self.read(f"{variable}[{i}]", item, f"{path}[{i}]") for i, item in enumerate(real)]

    def length(self, known: Source) -> Any:
        """Return the length of an outside container."""
        expression, path, length = f"len({known.variable})", f"len({known.path})", len(known.real)
        if self._trace.policy.has_changed(path, length):
            return self.read(expression, length, path)
        is_empty = not length and is_builtin_type(type(known.real))
        self._script.require(
            f"not {known.variable}" if is_empty else f"{expression} == {length}", path
        )
        return length

    def namespace(self, owner: Source) -> dict[str, object]:
        """Return the ``__dict__`` of an outside instance or module, as an outside dict."""
        real = owner.real.__dict__
        if isinstance(owner.real, types.ModuleType):
            return self.constant(real, owner.path)
        expression = f"{owner.variable}.__dict__"
        if id(real) not in self._known:
            self._known[id(real)] = Source(
                real, self._script.fetch(expression, owner.path), owner.path
            )
            self._results[expression] = real
        return self.read(expression, real, owner.path)

    def behind_proxy(self, item: object) -> OrderedDict[object, object] | None:
        """Return the ordered dict that an outside read-only proxy shows, as a signature's does."""
        known = self._known.get(id(item)) if type(item) is types.MappingProxyType else None
        # A class's proxy shows a plain dict, whose changes are kept aside in another way.
        if known is None or type(mapping := gc.get_referents(item)[0]) is not OrderedDict:
            return None
        expression = f"{self._script.call(gc.get_referents, known.variable)}[0]"
        return self.read(expression, mapping, known.path)

    def guard_value(self, expression: str, value: object, path: str) -> None:
        """Guard that `expression` gives `value`. 1 is not 1.0 and 0.0 not -0.0, but NaN is NaN."""
        script, name = self._script, self._script.constant(value)
        if value is None or isinstance(value, (bool, trust.DType)):
            script.require(f"{expression} is {name}", path)
            return
        variable = script.fetch(expression, path)
        is_odd = isinstance(value, (float, complex, np.inexact)) and (not value or value != value)
        equal = f"repr({variable}) == repr({name})" if is_odd else f"{variable} == {name}"
        same_type = f"type({variable}) is {script.constant(type(value))}"
        shortcut = "" if type(value) is str else f"{variable} is {name} or "
        script.require(f"{shortcut}{same_type} and {equal}", path)

    def array_copy(self, known: Source) -> np.ndarray:
        """Return a read-only copy of an outside array, and guard all of its content."""
        array, variable = known.real, known.variable
        if type(array) not in (np.ndarray, np.memmap):
            raise self._trace.refusal(
                f"{known.path} is {trust.describe(array)}, which holds more than its elements.",
                "Pass a plain array.",
            )
        if array.nbytes > MOST_ARRAY_BYTES or array.dtype.hasobject:
            raise self._trace.refusal(
                f"NumPy computes with {known.path}, which is too large to check at each call.",
                "Convert it with to_tensor(), and compute with the tensor.",
            )
        self._trace.will_pin(known.path)
        content = self._script.constant((array.shape, array.dtype, array.tobytes()))
        found = f"({variable}.shape, {variable}.dtype, {variable}.tobytes())"
        self._script.require(f"{found} == {content}", known.path)
        copy = array.copy()
        copy.flags.writeable = False
        return copy

    @property
    def has_arrays(self) -> bool:
        """Whether the trace has met an outside NumPy array."""
        return any(isinstance(known.real, np.ndarray) for known in self._known.values())

    def tell_apart(self, item: object) -> None:
        """Note that it matters that `item` is none of the other outside objects of its type."""
        known = self._known.get(id(item))
        if known is not None:
            self._told_apart.add(type(known.real))

    def guard_distinctness(self) -> None:
        """Guard that objects which were distinct, where that matters, are so again."""
        groups: dict[type, dict[str, None]] = {cls: {} for cls in self._told_apart}
        for known in self._known.values():
            if type(known.real) in groups and not isinstance(known.real, trust.SINGLETONS):
                groups[type(known.real)][known.variable] = None
        for cls, group in groups.items():
            if len(group) > _MOST_COMPARED_IN_PAIRS:
                condition = f"len(set(map(id, ({', '.join(group)})))) == {len(group)}"
            else:
                pairs = itertools.combinations(group, 2)
                condition = " and ".join(f"{a} is not {b}" for a, b in pairs)
            if condition:
                self._script.require(condition, f"which {cls.__name__} objects are the same")


def _has_receiver(method: types.BuiltinMethodType) -> bool:
    receiver = method.__self__
    is_free = receiver is None or isinstance(receiver, (types.ModuleType, type))
    return not is_free and hasattr(type(receiver), method.__name__)
