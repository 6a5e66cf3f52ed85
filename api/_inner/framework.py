"""Paddle's private questions about modes and types, and hints to its own machinery."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import oarlock as paddle
from oarlock import Tensor as Value, Tensor as Variable
from oarlock._inner import import_only
from oarlock.eager.core import places
from oarlock.ir.dtypes import DTypeLike, as_dtype as convert_np_dtype_to_dtype_
from oarlock.nn import Parameter, Parameter as EagerParamBase

__all__ = [
    "EagerParamBase", "LayerHelper",
    "Parameter", "Value", "Variable",
    "_current_expected_place", "_current_expected_place_",
    "_no_check_dy2st_diff", "_stride_in_no_check_dy2st_diff", "check_dtype", "check_type",
    "check_variable_and_dtype", "convert_dtype", "convert_np_dtype_to_dtype_",
    "in_declarative_mode",
    "in_dygraph_mode", "in_dynamic_or_pir_mode", "in_pir_mode", "in_to_static_mode", "use_pir_api",
]  # fmt: skip


class LayerHelper:
    """Projects make one before they ask which mode they are in. Using it raises."""

    def __init__(self, layer_type: str, **kwargs: object) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs

    def __getattr__(self, name: str) -> Any:
        return getattr(import_only.stand_in("common_ops_import.LayerHelper"), name)


def use_pir_api() -> bool:
    """Return True: of Paddle's two kinds of program, Oarlock's behaves as the newer."""
    return True


in_dynamic_or_pir_mode = use_pir_api


def in_dygraph_mode() -> bool:
    """Return `in_dynamic_mode`."""
    return paddle.in_dynamic_mode()


def in_pir_mode() -> bool:
    """Return whether a `Program` is being built."""
    return not in_dygraph_mode()


def in_declarative_mode() -> bool:
    """Return False: a converted function takes the path that the eager one does."""
    return False


in_to_static_mode = in_declarative_mode


def _current_expected_place() -> places.Place:
    return places.place_of(places.as_device(None))


_current_expected_place_ = _current_expected_place


def _no_check_dy2st_diff() -> contextlib.nullcontext[None]:
    """Return a context that does nothing: views behave alike eagerly and converted."""
    return contextlib.nullcontext()


_stride_in_no_check_dy2st_diff = _no_check_dy2st_diff


def convert_dtype(dtype: DTypeLike) -> str:
    """Return the name of the dtype of a tensor's array: for bfloat16, "uint16"."""
    found = convert_np_dtype_to_dtype_(dtype)
    return "uint16" if found is paddle.bfloat16 else found.name


def check_type(
    input: object,
    input_name: str,
    expected_type: type | tuple[type, ...],
    op_name: str,
    extra_message: str = "",
) -> None:
    """In static mode, raise unless `input` is of the expected type."""
    if in_pir_mode() and not isinstance(input, expected_type):
        raise TypeError(
            f"{input_name} of {op_name} must be {expected_type}, not {type(input)}. {extra_message}"
        )


def check_dtype(
    input_dtype: Any,
    input_name: str,
    expected_dtype: Sequence[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    """In static mode, raise unless the dtype is one of those expected."""
    if in_pir_mode() and convert_dtype(input_dtype) not in expected_dtype:
        raise TypeError(
            f"{input_name} of {op_name} must be of {expected_dtype}, not {input_dtype}. "
            + extra_message
        )


def check_variable_and_dtype(
    input: Any, input_name: str, expected_dtype: Sequence[str], op_name: str
) -> None:
    """In static mode, raise unless `input` is a tensor of one of the expected dtypes."""
    check_type(input, input_name, Variable, op_name)
    check_dtype(getattr(input, "dtype", None), input_name, expected_dtype, op_name)
