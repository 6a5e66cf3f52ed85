"""Control flow on tensors, and layers as functions. All of it also works in eager mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock.eager.core import basic, conversion, numbers, trees
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.recorder import call_user_code, in_dynamic_mode
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import map_leaves
from oarlock.eager.exports import functions
from oarlock.eager.layers import unique_name
from oarlock.eager.layers.parameter import as_attr, new_parameter
from oarlock.eager.nn_ops import activations
from oarlock.eager.ops import arithmetic
from oarlock.eager.publishing import publish
from oarlock.ir.sizes import numel
from oarlock.static.control_flow.branching import as_condition, branch
from oarlock.static.control_flow.looping import loop

__tracer_trusts__ = True
__all__ = ["case", "cond", "fc", "switch_case", "while_loop"]

_Arm = Callable[[], Any]


def _as_tensors(result: object) -> Any:
    """Turn the numbers that a branch or a loop decided into the tensors that users can fetch."""
    if not any(isinstance(item, numbers.GraphNumber) for item in trees.leaves(result)):
        return result
    return map_leaves(
        lambda x: conversion.as_tensor(x) if isinstance(x, numbers.GraphNumber) else x, result
    )


def _first_that_holds(pairs: Sequence[tuple[Tensor, _Arm | None]], default: _Arm | None) -> Any:
    def run(arm: _Arm | None) -> Any:
        return None if arm is None else call_user_code(arm)

    for arm in (*(arm for _, arm in pairs), default):
        if arm is not None and not callable(arm):
            raise TypeError(
                f"A branch must be a function of no arguments, not {type(arm).__name__}."
            )
    if not pairs:
        return run(default)
    (test, arm), *rest = pairs
    otherwise = functools.partial(_first_that_holds, rest, default)
    return branch(as_condition(test), functools.partial(run, arm), otherwise)


def cond(
    pred: Tensor,
    true_fn: _Arm | None = None,
    false_fn: _Arm | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """Return ``true_fn()`` if the one element of `pred` is true, else ``false_fn()``.

    Only that function's operations run. Both must give the same structure and dtypes.
    """
    return _as_tensors(_first_that_holds([(pred, true_fn)], false_fn))


def case(
    pred_fn_pairs: Sequence[tuple[Tensor, _Arm]],
    default: _Arm | None = None,
    name: str | None = None,
) -> Any:
    """Call the function of the first true condition; if none is, `default` or else the last."""
    pairs = list(pred_fn_pairs)
    if not pairs:
        raise ValueError("case() needs at least one (condition, function) pair.")
    if default is None:
        default = pairs.pop()[1]
    return _as_tensors(_first_that_holds(pairs, default))


def switch_case(
    branch_index: Tensor,
    branch_fns: Mapping[int, _Arm] | Sequence[_Arm | tuple[int, _Arm]],
    default: _Arm | None = None,
    name: str | None = None,
) -> Any:
    """Call the function that has this index; if none has, `default` or else that of the largest."""
    if branch_index.dtype.kind != "int":
        raise TypeError(f"branch_index must hold an integer, not {branch_index.dtype.name}.")
    if isinstance(branch_fns, Mapping):
        pairs = list(branch_fns.items())
    else:
        pairs = [
            item if isinstance(item, tuple) else (i, item) for i, item in enumerate(branch_fns)
        ]
    if len(dict(pairs)) != len(pairs):
        raise ValueError("Two functions of switch_case() have the same index.")
    return case([(branch_index == i, arm) for i, arm in sorted(dict(pairs).items())], default)


def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """Replace `loop_vars` by ``body(*loop_vars)`` while ``cond(*loop_vars)``, and return them.

    Each must keep its shape and dtype. `is_test` is a hint: nothing is kept for gradients anyway.
    """
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        raise ArgumentError("loop_vars must be a list or a tuple of at least one variable.")

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        # In new containers, which the body may write to.
        result = call_user_code(body, *trees.map_leaves(lambda leaf: leaf, state))
        result = tuple(result) if isinstance(result, (list, tuple)) else (result,)
        if len(result) != len(state):
            raise ValueError(f"body must return {len(state)} loop variables, not {len(result)}.")
        if not in_dynamic_mode() and len(trees.leaves(result)) != len(trees.leaves(state)):
            raise ValueError("body must not add to a list or a dict of loop_vars, or take from it.")
        return result

    final = loop(lambda state: as_condition(call_user_code(cond, *state)), step, tuple(loop_vars))
    return _as_tensors(list(final))


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: object = None,
    bias_attr: object = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Return a new fully connected layer's output; for several inputs, the sum of their products.

    The axes of each input from `num_flatten_dims` on are flattened into its features.
    """
    inputs = [x] if isinstance(x, Tensor) else list(x)
    attrs = weight_attr if isinstance(weight_attr, (list, tuple)) else [weight_attr] * len(inputs)
    owner, products = name or unique_name.generate("fc"), []
    for each, attr in zip(inputs, attrs, strict=True):
        features = int(numel(each.sizes[num_flatten_dims:]))
        weight = new_parameter(owner, [features, size], each.dtype, as_attr(attr), False, None)
        rows = basic.reshape(each, (*each.sizes[:num_flatten_dims], features))
        products.append(arithmetic.matmul(rows, weight))
    result = functools.reduce(arithmetic.add, products)
    if bias_attr is not False:
        result = result + new_parameter(owner, [size], result.dtype, as_attr(bias_attr), True, None)
    if activation is None:
        return result
    function = getattr(activations, activation, None) or getattr(functions, activation, None)
    if function is None:
        raise ValueError(f"There is no activation {activation!r}. Try 'relu', 'tanh' or 'softmax'.")
    return function(result)


publish(__name__)
