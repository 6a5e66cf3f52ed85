"""Writing the part of the script that builds, after each run, the objects that outlive the call."""

from __future__ import annotations

import functools
import types
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from oarlock.eager.autodiff.py_layer import PyLayerContext
from oarlock.eager.core import numbers
from oarlock.eager.core.marks import is_trusted
from oarlock.eager.core.tape import MaybeGradient
from oarlock.eager.core.tensor import Tensor
from oarlock.static.control_flow.branching import settled
from oarlock.static.control_flow.structures import builtin_base, is_builtin_type
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import containers, library_calls
from oarlock.tracer.replay.escaping_tensors import EscapingTensors
from oarlock.tracer.replay.recipes import Recipes
from oarlock.tracer.state import trust
from oarlock.tracer.state.access import MEMBERS, cell_content
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import Later
from oarlock.tracer.state.rows import UNKNOWN_LENGTH, Rows
from oarlock.tracer.state.trace import Trace

_PLAIN_LIBRARY_TYPES = (numbers.Size, PyLayerContext)
_FUNCTION_FIELDS = (
    "__name__",
    "__qualname__",
    "__doc__",
    "__module__",
    "__defaults__",
    "__kwdefaults__",
    "__annotations__",
)


class EscapingObjects:
    """Gives, for a value of the trace, the script's expression for its counterpart."""

    def __init__(self, trace: Trace, escaping: EscapingTensors) -> None:
        self._trace, self._script, self._escaping = trace, trace.script, escaping
        # With the object itself, so that its id stays its own.
        self._built: dict[int, tuple[str, object]] = {}
        # The ids of the containers that one which was built may be in eager mode.
        self._chosen: set[int] = set()
        self._recipes = Recipes(trace, escaping, self.express)

    def express(self, item: object) -> str:
        """Return an expression for `item`. One object of the trace is one object after a run."""
        item, script = settled(self._trace, item), self._script
        if id(item) in self._built:
            return self._built[id(item)][0]
        if known := self._trace.guards.find(item):
            return known.variable
        if isinstance(item, library_calls.TracedCallback):
            return self.express(item.function)
        if isinstance(item, InputNumber):
            return item.variable
        if isinstance(item, numbers.LateNumber):
            return self._escaping.number(item)
        if isinstance(item, Later):
            return self._recipes.write(item)
        if isinstance(item, Rows):
            raise self._trace.refusal(*UNKNOWN_LENGTH)
        if _is_constant(item):
            return script.constant(item)
        if isinstance(item, MaybeGradient):
            return f"({self.express(item.value)} if {self.express(item.present)} else None)"
        if isinstance(item, (tuple, slice, types.MethodType, functools.partial, frozenset)):
            return self._name(item, self._immutable(item))
        if isinstance(item, np.ndarray) and item.flags.writeable and not item.dtype.hasobject:
            arrays = [x for _, x in self._built.values() if isinstance(x, np.ndarray)]
            if not any(np.may_share_memory(item, other) for other in arrays):
                return self._name(item, f"{script.constant(item.copy('K'))}.copy('K')")
        if isinstance(item, types.CellType):
            name = self._name(item, f"{script.constant(types.CellType)}()")
            if cell_content(item) is not MISSING:
                script.do(f"{name}.cell_contents = {self.express(item.cell_contents)}")
            return name
        return self._mutable(item)

    def _name(self, item: object, expression: str) -> str:
        # Expressing the parts of a cycle may have come round to `item` already.
        if id(item) not in self._built:
            self._built[id(item)] = self._script.let(expression), item
        return self._built[id(item)][0]

    def _all(self, items: Iterable[object]) -> str:
        return "".join(f"{self.express(item)}, " for item in items)

    def _immutable(self, item: Any) -> str:
        cls = self._script.constant(type(item))
        if isinstance(item, tuple):
            return (
                f"({self._all(item)})"
                if type(item) is tuple
                else f"tuple.__new__({cls}, ({self._all(item)}))"
            )
        if isinstance(item, frozenset):
            return f"{cls}([{self._all(item)}])"
        if isinstance(item, slice):
            return f"slice({self._all([item.start, item.stop, item.step])})"
        if isinstance(item, types.MethodType):
            return f"{self.express(item.__func__)}.__get__({self.express(item.__self__)})"
        return f"{cls}({self._all([item.func, *item.args])}**{self.express(item.keywords)})"

    def _mutable(self, item: object) -> str:
        script, base = self._script, builtin_base(item)
        maker = script.constant(base)
        self._require_one_name(item)
        if isinstance(item, Tensor):
            # Not through a variable of its own: the name may turn out to be another tensor's.
            name = self._escaping.tensor(item)
            self._built[id(item)] = name, item
        elif isinstance(item, types.FunctionType):
            given = (
                f"{self._all([item.__globals__])}None, None, ({self._all(item.__closure__ or ())})"
            )
            name = self._name(item, f"{maker}({script.constant(item.__code__)}, {given})")
            for field in _FUNCTION_FIELDS:
                script.do(f"{name}.{field} = {self.express(getattr(item, field))}")
        elif (
            base in (object, types.SimpleNamespace, *containers.TYPES)
            and not is_trusted(type(item))
            or type(item) in _PLAIN_LIBRARY_TYPES
        ):
            name = self._name(item, f"{maker}.__new__({script.constant(type(item))})")
            self._fill(name, item, base)
        else:
            raise self._trace.refusal(
                f"{trust.describe(item).capitalize()} that the function makes outlives the call, "
                "and cannot be made again from a graph's results.",
                "Return tensors, numbers and containers of them.",
            )
        for key, content in getattr(item, "__dict__", {}).items():
            script.do(f"{name}.__dict__[{script.constant(key)}] = {self.express(content)}")
        return name

    def _require_one_name(self, item: object) -> None:
        group = set(map(id, self._trace.frozen.get(id(item), ())))
        if not group.isdisjoint(self._chosen):
            raise self._trace.refusal(
                f"{trust.describe(item).capitalize()} outlives the call along with another, and a "
                "tensor decides whether they are one object.",
                "Return a copy of one.",
            )
        self._chosen |= group

    def _fill(self, name: str, item: Any, base: Any) -> None:
        script, maker = self._script, self._script.constant(base)
        if isinstance(item, defaultdict):
            script.do(f"{name}.default_factory = {self.express(item.default_factory)}")
        if isinstance(item, dict):
            for key, content in base.items(item):
                script.do(f"{maker}.__setitem__({name}, {self._all([key, content])})")
        elif isinstance(item, trust.SEQUENCES):
            limit = f", {item.maxlen}" if isinstance(item, deque) else ""
            script.do(f"{maker}.__init__({name}, [{self._all(base.__iter__(item))}]{limit})")
        classes = [cls for cls in type(item).__mro__ if not is_builtin_type(cls)]
        for member in (member for cls in classes for member in vars(cls).values()):
            is_slot = isinstance(member, types.MemberDescriptorType)
            if is_slot and (content := MEMBERS.get(item, member)) is not MISSING:
                script.do(script.call(member.__set__, name, self.express(content)))


def _is_constant(item: object) -> bool:
    if isinstance(item, types.BuiltinMethodType):
        return not isinstance(item.__self__, (np.ndarray, *containers.TYPES))
    return trust.is_value(item) or isinstance(item, trust.SINGLETONS) or trust.is_own(item)
