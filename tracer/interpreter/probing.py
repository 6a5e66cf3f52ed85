"""Finding out whether a pure call can wait until the graph has run.

By then the graph has changed its tensors, so the call must not raise; and the trace goes on with
its type and shape, so those must not depend on the data. The call is therefore tried with each
unknown at 1, 0, -1, its extremes and NaN. ``round(x, 3)`` passes; ``math.log(x)``, ``a[a > 0]`` and
``"%d" % x`` do not.

What depends on changing sizes, numbers or outside arrays cannot be tried in advance. That call is
*rehearsed* among the guards, with ones for the data.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import dispatch, numbers
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import CPU
from oarlock.ir.sizes import Dim, Size, is_known
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import NEEDS_VALUE, Later, Snapshot, replaced
from oarlock.tracer.state.trace import Args, Kwargs, Trace

_TEXTS = ("1", "", "{%", "a b", "-1", "\u00e9")
_FLOATS = (1.0, 0.0, -1.0, math.nan, math.inf, 1e308)


def quietly(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Call `function` on real tensors, with no warning from NumPy about made-up data."""
    with ModeContext("recorder", None), np.errstate(all="ignore"):
        return function(*args, **kwargs)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view through which a call that changes its argument raises instead."""
    view = array.view()
    view.flags.writeable = False
    return view


def example(trace: Trace, function: Callable[..., object], args: Args, kwargs: Kwargs) -> Any:
    """Return the result of a call, with ones for the data."""
    return _attempt(trace, function, (args, kwargs), itertools.repeat(0), holds_numbers=True)


def is_total(
    trace: Trace,
    function: Callable[..., object],
    args: Args,
    kwargs: Kwargs,
    *,
    holds_numbers: bool,
) -> bool:
    """Return whether any data gives a result of one form. Changing numbers count, unless held."""
    count = len(_FLOATS)
    together = (itertools.repeat(case) for case in range(count))
    apart = (itertools.cycle([case, (case + 1) % count]) for case in range(count))
    forms = set()
    with contextlib.suppress(Exception):
        for cases in itertools.chain(together, apart):
            forms.add(_form(_attempt(trace, function, (args, kwargs), cases, holds_numbers)))
            if len(forms) > 1 or None in forms:
                return False
        return True
    return False


def _form(result: object) -> object:
    if type(result) in (str, bool, int, float, complex):
        return type(result)
    if type(result) in (np.ndarray, list) or isinstance(result, np.generic):
        array = np.asarray(result)
        return (type(result), array.dtype, array.shape) if array.dtype.kind in "biufc" else None
    return None


def _attempt(
    trace: Trace,
    function: Callable[..., object],
    given: object,
    cases: Iterator[int],
    holds_numbers: bool,
) -> object:
    def probe(item: object) -> object:
        if isinstance(item, InputNumber):
            return item.value if holds_numbers else _like(item.value, next(cases))
        if isinstance(item, numbers.LateNumber):
            return _like(item.python_type(1), next(cases))
        if isinstance(item, Later):
            return _like(item.example, next(cases))
        if isinstance(item, Snapshot):
            shape = [_example_size(trace, size) for size in item.tensor.sizes]
            return _tensor(shape, item.tensor.dtype.numpy, next(cases))
        return read_only(item) if isinstance(item, np.ndarray) else item

    args, kwargs = quietly(replaced, given, probe)
    return quietly(function, *args, **kwargs)


def _example_size(trace: Trace, size: Size) -> int:
    if not isinstance(size, Dim):
        return size
    return trace.sizes.example(size) if trace.sizes.knows(size) else 2


def _filled(shape: Sequence[int], dtype: np.dtype, case: int) -> np.ndarray:
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        value: Any = (1, 0, max(low, -1), low, high, 2)[case]
    else:
        value = _FLOATS[case]
    return np.broadcast_to(np.asarray(value).astype(dtype), shape)


def _tensor(shape: Sequence[int], dtype: np.dtype, case: int = 0) -> Tensor:
    return dispatch.from_array(_filled(shape, dtype, case), CPU, shared=True)


def _like(sample: Any, case: int) -> object:
    if isinstance(sample, str):
        return _TEXTS[case]
    array = _filled(np.shape(sample), np.asarray(sample).dtype, case)
    if isinstance(sample, (np.ndarray, np.generic)):
        return array if isinstance(sample, np.ndarray) else array[()]
    return array.tolist()


def varies(trace: Trace, item: object) -> bool:
    """Return whether an argument may differ, in more than the graph's data, from call to call."""
    if isinstance(item, Snapshot):
        return not is_known(item.tensor.sizes)
    if isinstance(item, np.ndarray):
        return trace.is_outside(item)
    return isinstance(item, Later) and item.varies


def rehearse(trace: Trace, item: Later) -> str:
    """Make the call among the guards, and guard its type. Return the variable for its result."""
    script, subject = trace.script, "the sizes of a value that Python computes from a tensor"

    def write(part: object) -> str:
        if isinstance(part, Later):
            return rehearse(trace, part) if part.varies else script.constant(part.example)
        if isinstance(part, InputNumber):
            return part.variable
        if isinstance(part, numbers.LateNumber):
            return script.constant(part.python_type(1))
        if isinstance(part, Snapshot):
            sizes = part.tensor.sizes
            if not all(trace.sizes.knows(size) for size in sizes if isinstance(size, Dim)):
                raise trace.needs_data(NEEDS_VALUE)
            shape = f"[{', '.join(map(trace.sizes.expression, sizes))}]"
            return script.call(_tensor, shape, script.constant(part.tensor.dtype.numpy))
        known = trace.guards.find(part)
        return known.variable if known else script.container(part, write) or script.constant(part)

    call = script.application(quietly, (item.function, *item.args), item.kwargs, write)
    variable, sample = script.fetch(call, subject), item.example
    script.require(f"type({variable}) is {script.constant(type(sample))}", subject)
    if isinstance(sample, np.ndarray):
        layout = script.constant((sample.dtype, sample.ndim))
        script.require(f"({variable}.dtype, {variable}.ndim) == {layout}", subject)
    return variable
