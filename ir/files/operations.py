"""What a file's nodes must satisfy beyond the shape rules, which trust Oarlock's own callers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.ir import primitives as p
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Dim

# The only exception classes that a file can name. A subclass is saved as its nearest base.
ERRORS = (
    *(ValueError, TypeError, IndexError, KeyError, AssertionError, RuntimeError),
    *(ZeroDivisionError, OverflowError, ArithmeticError, Exception),
)

# The functions of `scipy.special` that a file can name, with their numbers of operands.
SPECIAL_FUNCTIONS = {
    **dict.fromkeys(["erfinv", "gammaln", "psi", "i0e", "i1e"], 1),
    **dict.fromkeys(["zeta", "gammainc", "gammaincc", "gammaincinv"], 2),
    "betainc": 3,
}

# The composites that a file can name, with their options.
COMPOSITES = dict.fromkeys(["attention", "attention_gradient"], ["has_mask", "is_causal"])


def check_use(primitive: Primitive, types: Sequence[TensorType], attributes: Attributes) -> None:
    """Raise `ValueError` unless kernels can rely on these operands and attributes."""
    extra = len(types) - primitive.operand_count
    if extra < 0 or (extra and not primitive.is_variadic):
        raise ValueError(f"It cannot take {len(types)} operand(s).")
    if attributes.keys() != primitive.attributes:
        raise ValueError(f"It needs the attributes {sorted(primitive.attributes)}.")
    for name, item in attributes.items():
        if not _is_allowed(primitive, types, attributes, name, item):
            raise ValueError(f"Its {name} cannot be {str(item)[:100]}.")


def _is_allowed(
    primitive: Primitive, types: Sequence[TensorType], attributes: Attributes, name: str, item: Any
) -> bool:
    rank = len(types[0].shape) if types else 0
    match name:
        case "axis":
            return 0 <= item < rank
        case "axes":
            is_in_order = primitive is p.transpose or list(item) == sorted(set(item))
            return is_in_order and all(0 <= axis < rank for axis in item)
        case "steps":
            return all(item)
        case "groups":
            return item > 0
        case "size" | "length" | "carried" | "sequences":
            return isinstance(item, Dim) or item >= 0
        case "padding":
            sizes = [size for pair in item for size in pair if isinstance(size, int)]
            return len(item) == rank - 2 > 0 and min(sizes, default=0) >= 0
        case "combine":
            return item in ("set", "add", "multiply", "max", "min")
        case "function":
            return SPECIAL_FUNCTIONS.get(item) == len(types)
        case "name":
            return item in COMPOSITES
        case "options":
            return [key for key, _ in item] == COMPOSITES.get(attributes["name"])
        case "body":
            return len(item.outputs) >= attributes.get("carried", 1)
        case "new_sizes" if not all(isinstance(size, Dim) and size.name for size in item):
            return False
        case "new_sizes" if primitive.subgraphs:
            return all(
                any(size in shape for shape in attributes.get("shapes", ())) for size in item
            )
        case "new_sizes":
            return len(item) == 1 and rank == (primitive is p.nonzero)
    return True
