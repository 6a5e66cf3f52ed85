"""Descriptions of how a tensor lies over ranks. Projects make them as default arguments.

They are only values: Oarlock has none of the functions that take them.
"""

from dataclasses import dataclass

__all__ = ["Replicate", "Shard"]


@dataclass(frozen=True)
class Replicate:
    """Each rank has all of the tensor."""


@dataclass(frozen=True)
class Shard:
    """Each rank has a part of the tensor along `dim`."""

    dim: int
