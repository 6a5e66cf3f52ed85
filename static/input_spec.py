"""`InputSpec`: what a converted function's argument must look like."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.errors import locate, user_line

__tracer_trusts__ = True


class _Default(str):
    """A default that can be told from the same text given by the caller."""


_DEFAULT_DTYPE = _Default("float32")


class InputSpec:
    """The shape and dtype of a tensor argument. A size of None or -1 may vary.

    A converted function takes any dtype if none is named. An export then takes float32.
    """

    _names_dtype = True

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: dtypes.DTypeLike = _DEFAULT_DTYPE,
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        self.shape = tuple(-1 if size is None or size == -1 else int(size) for size in shape)
        if any(size < -1 for size in self.shape):
            raise ValueError(f"A shape may hold sizes, -1 or None, not {list(shape)}.")
        self.dtype = dtypes.as_dtype(dtype)
        self._names_dtype = dtype is not _DEFAULT_DTYPE
        self.name = name
        self.stop_gradient = stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> InputSpec:
        """Return the spec that `tensor` meets exactly."""
        return cls(tensor.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray, name: str | None = None) -> InputSpec:
        """Return the spec that `ndarray` meets exactly."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Put a batch axis in front, and return this spec."""
        (size,) = batch_size if isinstance(batch_size, Sequence) else (batch_size,)
        self.shape = (size, *self.shape)
        return self

    def unbatch(self) -> InputSpec:
        """Drop the first axis, and return this spec."""
        if not self.shape:
            raise ValueError("A spec with no axes has no batch axis to drop.")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return (
            f"InputSpec(shape={self.shape}, dtype={self.dtype}, name={self.name}, "
            f"stop_gradient={self.stop_gradient})"
        )


def specified(
    spec: object, given: object, place: str = "the arguments"
) -> Iterator[tuple[InputSpec, Tensor | np.ndarray, str]]:
    """Yield each spec, the tensor for it in the like container `given`, and that one's place."""
    spec = InputSpec(spec.shape, spec.dtype) if isinstance(spec, Tensor) else spec
    if isinstance(spec, InputSpec):
        if isinstance(given, (Tensor, np.ndarray)):
            yield spec, given, place
    elif isinstance(spec, dict) and isinstance(given, dict):
        for key in spec.keys() & given.keys():
            yield from specified(spec[key], given[key], f"{place}[{key!r}]")
    elif isinstance(spec, (list, tuple)) and isinstance(given, (list, tuple)):
        for position, pair in enumerate(zip(spec, given)):
            yield from specified(*pair, f"{place}[{position}]")


def require_fit(specs: Sequence[object], arguments: Sequence[object]) -> None:
    """Raise unless each tensor among the arguments meets its spec."""
    for spec, x, place in specified(specs, arguments):
        if not _fits(spec, x):
            message = (
                f"input_spec asks for {spec.dtype.name} of shape {list(spec.shape)} in "
                f"{spec.name or place}, but got {x.dtype.name} of shape {list(x.shape)}. "
                "Pass such a tensor, or write None for a size that varies."
            )
            raise locate(ValueError(message), user_line())


def _fits(spec: InputSpec, x: Tensor | np.ndarray) -> bool:
    sizes_fit = all(wanted in (-1, size) for wanted, size in zip(spec.shape, x.shape))
    dtype_fits = not spec._names_dtype or dtypes.as_dtype(x.dtype) is spec.dtype
    return sizes_fit and x.ndim == len(spec.shape) and dtype_fits
