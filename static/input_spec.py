"""`InputSpec`: what a converted function's argument must look like."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.errors import locate, user_line

__tracer_trusts__ = True


class InputSpec:
    """The shape and dtype of a tensor argument. A size of None or -1 may vary."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: dtypes.DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        self.shape = tuple(-1 if size is None or size == -1 else int(size) for size in shape)
        if any(size < -1 for size in self.shape):
            raise ValueError(f"A shape may hold sizes, -1 or None, not {list(shape)}.")
        self.dtype = dtypes.as_dtype(dtype)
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
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return (
            f"InputSpec(shape={self.shape}, dtype={self.dtype}, name={self.name}, "
            f"stop_gradient={self.stop_gradient})"
        )


def require_fit(spec: object, given: object, place: str) -> None:
    """Raise unless each tensor in `given`, at `place`, meets its spec in the like container."""
    spec = InputSpec(spec.shape, spec.dtype) if isinstance(spec, Tensor) else spec
    if isinstance(spec, InputSpec):
        if isinstance(given, (Tensor, np.ndarray)) and not _fits(spec, given):
            message = (
                f"input_spec asks for {spec.dtype.name} of shape {list(spec.shape)} in "
                f"{spec.name or place}, but got {given.dtype.name} of shape {list(given.shape)}. "
                "Pass such a tensor, or write None for a size that varies."
            )
            raise locate(ValueError(message), user_line())
    elif isinstance(spec, dict) and isinstance(given, dict):
        for key in spec.keys() & given.keys():
            require_fit(spec[key], given[key], f"{place}[{key!r}]")
    elif isinstance(spec, (list, tuple)) and isinstance(given, (list, tuple)):
        for position, pair in enumerate(zip(spec, given)):
            require_fit(*pair, f"{place}[{position}]")


def _fits(spec: InputSpec, x: Tensor | np.ndarray) -> bool:
    sizes_fit = all(wanted in (-1, size) for wanted, size in zip(spec.shape, x.shape))
    return sizes_fit and x.ndim == len(spec.shape) and dtypes.as_dtype(x.dtype) is spec.dtype
