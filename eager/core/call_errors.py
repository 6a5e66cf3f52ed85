"""Saying what went wrong in a call of a tensor function or of one of Oarlock's layers.

Nothing is checked ahead of the call, so a right one pays nothing: the error that a wrong one ran
into is looked at afterwards.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock.eager.core import numbers
from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import locate, user_line
from oarlock.ir.sizes import show_shape

__tracer_trusts__ = True

# What a wrong argument leads to.
MISTAKES = (ValueError, TypeError, IndexError, AttributeError)
# A shape rule's complaints about dtypes. Each starts with the name of a primitive or, once it has
# passed through a function that another one calls, with the name of that function.
_WRONG_KIND = re.compile(r"^\S+ (?:takes [a-z ]+, but got|does not support) (\w+)[a-z ]*\.", re.M)
_MIXED_DTYPES = re.compile(r"^\S+(?= needs operands of one dtype)", re.M)


class ArgumentError(ValueError, TypeError, AssertionError):
    """A wrong argument, for which Paddle's exception class depends on the function or the mode."""


class NotATensorError(TypeError, ValueError, AttributeError):
    """Something else was given where a tensor, or a list of them, belongs."""


def explain_call(
    error: Exception,
    name: str,
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> Exception:
    """Return the error to raise for a call that failed with `error`. It names the user's line."""
    signature = inspect.signature(function)
    for parameter, value in {**dict(zip(signature.parameters, args)), **kwargs}.items():
        found = signature.parameters.get(parameter)
        wants_one = found and found.annotation == "Tensor" and found.kind != found.VAR_POSITIONAL
        if wants_one and _is_mistaken_for_tensor(value, error):
            remedy = (
                "If it holds several results, pass one of them."
                if isinstance(value, tuple)
                else "Convert it with to_tensor()."
            )
            error = NotATensorError(
                f"{name} takes a Tensor as `{parameter}`, not {_describe(value)}. {remedy}"
            )
            break
    return _in_the_name_of(name, locate(error, user_line()))


def _in_the_name_of(name: str, error: Exception) -> Exception:
    """Make a complaint about dtypes name what the user called, and not one of its steps."""
    # An error at another line comes from a call in the user's callback, and names that call.
    is_this_call = getattr(error, "line", None) == user_line()
    if is_this_call and len(error.args) == 1 and isinstance(error.args[0], str):
        # The step's list of kinds is left out: another step may take fewer.
        text = _WRONG_KIND.sub(rf"{name} does not support \1 tensors.", error.args[0])
        error.args = (_MIXED_DTYPES.sub(name, text),)
    return error


def _is_mistaken_for_tensor(value: object, error: Exception) -> bool:
    # Many functions take a number too, and then fail for another reason.
    is_number = numbers.number_kind(value) is not None
    return not isinstance(value, Tensor) and (not is_number or isinstance(error, AttributeError))


def explain_layer_call(
    error: Exception,
    name: str,
    settings: str,
    forward: Callable[..., Any],
    inputs: Sequence[object],
    kwargs: Mapping[str, object],
) -> Exception:
    """Like `explain_call`, and add the layer and what it was given."""
    forbid_tracing("Explaining an error")
    error = explain_call(error, name, forward, inputs, kwargs)
    # Of nested layers, the outermost says most: the LSTM, and not its cell.
    if settings and len(error.args) == 1 and not isinstance(error, NotATensorError):
        cause = vars(error).setdefault("message_without_layer", error.args[0])
        given = " and ".join(_describe(x) for x in (*inputs, *kwargs.values()) if x is not None)
        error.args = (f"{cause}\n{name}({settings}) was called with {given}.",)
    return _in_the_name_of(name, error)


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype.name} of shape {show_shape(value.sizes)}"
    return "None" if value is None else f"this {type(value).__name__}"
