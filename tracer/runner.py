"""Making one call: through a trace that fits, through a new one, or eagerly."""

from __future__ import annotations

import functools
import inspect
import itertools
import types
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from oarlock.eager.core import handles
from oarlock.eager.core.modes import mode
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.ir.errors import TraceError, is_own_module, locate, user_line
from oarlock.ir.graph import TensorType
from oarlock.static.input_spec import InputSpec, specified
from oarlock.tracer.cache import MOST_TRACES, Entry, Interrupted, TraceCache
from oarlock.tracer.fallback import intercepting
from oarlock.tracer.interpreter import calls
from oarlock.tracer.state import signals, trust
from oarlock.tracer.state.script import Miss
from oarlock.tracer.state.trace import Args, Kwargs

_MOST_CALLEES = 1024
_RARE_WAYS = (
    "Look for an exception that it catches, a variable whose type a tensor decides, or results "
    "that share memory."
)


class FallbackWarning(UserWarning):
    """A converted function runs eagerly."""


class _Switch:
    is_on = True


switch = _Switch()


class Runner:
    """Calls functions through one cache of traces, or else eagerly."""

    def __init__(self, name: str, *, full_graph: bool, is_automatic: bool = False) -> None:
        self.name, self.full_graph = name, full_graph
        self.cache = TraceCache()
        # The runners of what this function calls while it runs eagerly, by code or by layer.
        self.callees: weakref.WeakKeyDictionary[Any, Runner] = weakref.WeakKeyDictionary()
        # What the arguments of the latest trace were like, for an export that is given no specs.
        self.latest_specs: list[Any] | None = None
        # The same, with -1 for each size that has differed between traces.
        self.changing_specs: list[Any] | None = None
        self.input_spec: Sequence[Any] = ()
        self._has_warned = is_automatic

    def run(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """Return ``function(*args, **kwargs)``."""
        cache, cause = self.cache, None
        for entry in cache.entries:
            outcome = entry.replay(function, args, kwargs)
            if type(outcome) is Miss and outcome.changed is not None:
                cause = cause or outcome.changed
            elif type(outcome) is Miss or entry.capture is None:
                return self._run_eagerly(entry, function, args, kwargs)
            else:
                if cause is not None:
                    cache.promote(entry)
                return outcome
        if cache.is_full:
            reason = f"it was traced {MOST_TRACES} times, because {cause} keeps changing."
            if self.full_graph:
                message = f"{self.name} is not traced again: {reason}"
                message += f" Keep that fixed, or make it a tensor.\n{self._remedy}"
                raise locate(TraceError(message), user_line())
            self._warn(reason)
            return function(*args, **kwargs)
        if cache.is_hopeless and not self.full_graph:
            return self._run_eagerly(cache.entries[0], function, args, kwargs)
        self.latest_specs = _specs_of(args, kwargs)
        if specs := self.latest_specs:
            earlier = self.changing_specs if len(self.changing_specs or ()) == len(specs) else None
            self.changing_specs = list(map(_widened, earlier or specs, specs))
        with signals.relayed():
            entry = cache.trace(
                function,
                args,
                kwargs,
                cause,
                self._open_axes(function, args, kwargs),
                self.full_graph,
            )
        if isinstance(entry.refusal, Interrupted):
            # If the eager call raises too, there is nothing to remember.
            result = function(*args, **kwargs)
            cache.add(entry)
            self._warn(str(entry.refusal))
            return result
        cache.add(entry)
        if entry.capture:
            with signals.relayed():  # The first run compiles, and forgives errors of its cache.
                result = entry.replay(function, args, kwargs)
            if type(result) is not Miss:
                return result
        return self._run_eagerly(entry, function, args, kwargs)

    def _open_axes(self, function: Any, args: Args, kwargs: Kwargs) -> dict[int, list[int]]:
        """Return the axes that `input_spec` leaves open, by the id of each argument."""
        pairs = (
            specified(self.input_spec, spec_arguments(function, args, kwargs))
            if self.input_spec
            else ()
        )
        return {
            id(x): [i for i, size in enumerate(spec.shape) if size == -1] for spec, x, _ in pairs
        }

    def _run_eagerly(self, entry: Entry, function: Any, args: Args, kwargs: Kwargs) -> Any:
        refusal = entry.refusal
        if refusal is None:
            # A check failed. The eager call raises the error, after the effects that precede it.
            result = function(*args, **kwargs)
            if self.full_graph:
                self._warn(f"with these values, it takes a way that its graph lacks. {_RARE_WAYS}")
            return result
        if self.full_graph and not isinstance(refusal, Interrupted):
            raise type(refusal)(f"{refusal}\n{self._remedy}")
        if not isinstance(refusal, trust.RunEagerly):
            self._warn(str(refusal))
        return intercepting(function, self._intercept)(*args, **kwargs)

    @property
    def _remedy(self) -> str:
        return f"Or pass full_graph=False, to let {self.name} run eagerly."

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"{self.name} runs eagerly (jit.explain tells more):\n{reason}"
            line = user_line()
            warnings.warn_explicit(message, FallbackWarning, *(line[:2] if line else ("", 0)))

    def _intercept(self, callee: Any) -> Any:
        """Return `callee`, made to run captured if it is a layer or a function of tensors."""
        function = callee.__func__ if isinstance(callee, types.MethodType) else callee
        if isinstance(callee, Layer):
            key: Any = callee
        elif trust.is_user_function(function) and function.__code__ not in calls.EAGER_CODE:
            key, module = function.__code__, function.__globals__.get("__name__", "")
            if inspect.isgeneratorfunction(function) or not (
                trust.is_users_module(module) or is_own_module(module)
            ):
                return callee
            if (
                isinstance(getattr(callee, "__self__", None), Layer)
                and function.__name__ == "forward"
            ):
                key = callee.__self__
        else:
            return callee
        if type(key).__hash__ is None or (
            key not in self.callees and len(self.callees) >= _MOST_CALLEES
        ):
            return callee
        if key not in self.callees:
            self.callees[key] = Runner(
                trust.describe(function), full_graph=False, is_automatic=True
            )
        return functools.partial(self.callees[key]._run_callee, callee)

    def _run_callee(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        # An optimizer's step has no tensor among its arguments, but is worth capturing.
        is_step = getattr(callee, "__name__", "") == "step"
        is_worthwhile = is_step or any(_tensor_types((args, kwargs)))
        if is_worthwhile and mode.recorder is None and switch.is_on:
            return self.run(callee, args, kwargs)
        return callee(*args, **kwargs)


def spec_arguments(function: Any, args: Args, kwargs: Kwargs) -> Args:
    """Return the arguments of a call as `input_spec` lists them."""
    if kwargs:
        args = inspect.signature(function).bind(*args, **kwargs).args
    return args[1:] if args and isinstance(args[0], Layer) else args


def _widened(old: Any, new: Any) -> Any:
    if not (isinstance(old, InputSpec) and isinstance(new, InputSpec)):
        return new
    shape = [a if a == b else -1 for a, b in zip(old.shape, new.shape)]
    return InputSpec(shape, new.dtype) if len(old.shape) == len(new.shape) else new


def _specs_of(args: Args, kwargs: Kwargs) -> list[Any] | None:
    args = args[1:] if args and isinstance(args[0], Layer) else args
    if kwargs or not all(isinstance(item, Tensor) or trust.is_value(item) for item in args):
        return None
    return [InputSpec(x.shape, x.dtype) if isinstance(x, Tensor) else x for x in args]


def _tensor_types(item: object, depth: int = 3) -> Iterator[TensorType]:
    """Yield the types of those tensors in nested containers that are quick to find."""
    if isinstance(item, Tensor):
        yield handles.type_of(item)
    elif isinstance(item, (list, tuple, dict)) and depth:
        base = trust.builtin_base(item)  # A subclass may count how often it is read.
        parts = dict.values(item) if isinstance(item, dict) else base.__iter__(item)
        for part in itertools.islice(parts, 16):
            yield from _tensor_types(part, depth - 1)
