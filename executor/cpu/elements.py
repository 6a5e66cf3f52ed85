"""How each dtype is held in memory and in registers, and conversions between dtypes.

In registers a bool is an i1, and float16 and bfloat16 are float32. They are rounded with integer
operations, because LLVM's own conversions call functions that the process may lack.
"""

from __future__ import annotations

from oarlock.executor.cpu.writer import BYTES, Term
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType

_FLOATS = {4: "float", 8: "double"}


def memory_element(dtype: DType) -> str:
    """Return the LLVM type of an element in memory."""
    is_float = dtype.kind == "float" and not dtype.is_narrow
    return _FLOATS[dtype.itemsize] if is_float else f"i{8 * dtype.itemsize}"


def register_element(dtype: DType) -> str:
    """Return the LLVM type of an element in a register."""
    return "i1" if dtype.kind == "bool" else "float" if dtype.is_narrow else memory_element(dtype)


def is_unsigned(dtype: DType) -> bool:
    """Return whether the integers of this dtype have no sign."""
    return dtype is dtypes.uint8 or dtype is dtypes.bool_


def from_memory(stored: Term, dtype: DType) -> Term:
    """Return an element of memory as it is held in a register."""
    if dtype is dtypes.bool_:
        return stored.differs(0)
    if not dtype.is_narrow:
        return stored
    bits = stored.convert("zext", "i32")
    if dtype is dtypes.bfloat16:
        return (bits << 16).convert("bitcast", "float")
    size = (bits & 0x7FFF) << 13
    # No step has a subnormal float32, which a processor may have been told to take for zero.
    small = ((size + (113 << 23)).convert("bitcast", "float") - 2.0**-14).convert("bitcast", "i32")
    finite = (size < 1 << 23).select(small, size + (112 << 23))
    size = (size >= 0x7C00 << 13).select(size | 0x7F800000, finite)
    return (size | ((bits & 0x8000) << 16)).convert("bitcast", "float")


def to_memory(value: Term, dtype: DType) -> Term:
    """Return the element of memory nearest to `value`."""
    if dtype is dtypes.bool_:
        return value.convert("zext", "i8")
    if not dtype.is_narrow:
        return value
    bits = value.convert("bitcast", "i32")
    if dtype is dtypes.bfloat16:
        nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return value.is_nan().select(0x7FC0, nearest).convert("trunc", "i16")
    size = bits & 0x7FFFFFFF
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    # Adding 0.5 leaves just the bits of a subnormal float16, rounded.
    subnormal = (value.intrinsic("fabs") + 0.5).convert("bitcast", "i32") - (126 << 23)
    finite = (size < 113 << 23).select(subnormal, normal.at_most(0x7C00))
    return (value.is_nan().select(0x7E00, finite) | ((bits >> 16) & 0x8000)).convert("trunc", "i16")


def rounded(value: Term, dtype: DType) -> Term:
    """Return `value` rounded to `dtype`, if that is narrower than its register."""
    return from_memory(to_memory(value, dtype), dtype) if dtype.is_narrow else value


def cast(value: Term, source: DType, target: DType) -> Term:
    """Return what the `cast` primitive gives, but not yet rounded to a narrow float."""
    element = register_element(target)
    if element == value.element and (source.kind == "float" or source.kind == target.kind):
        return value
    if target is dtypes.bool_:
        return value.differs(0)
    grows = BYTES[element] > BYTES[value.element] or source is dtypes.bool_
    if source.kind != "float":
        if target.kind == "float":
            return value.convert("uitofp" if is_unsigned(source) else "sitofp", element)
        return value.convert(
            ("zext" if is_unsigned(source) else "sext") if grows else "trunc", element
        )
    if target.kind == "float":
        return value.convert("fpext" if grows else "fptrunc", element)
    whole = (value.intrinsic("fabs") < 2.0**63).select(value, 0.0).convert("fptosi", "i64")
    whole = (value >= 2.0**63).select(2**63 - 1, (value <= -(2.0**63)).select(-(2**63), whole))
    return cast(whole, dtypes.int64, target)
