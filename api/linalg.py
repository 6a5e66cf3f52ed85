"""Linear algebra: factorisations, linear systems and norms."""

from typing import Any as _Any

from oarlock.eager.functions import LINALG as _FUNCTIONS

__all__ = sorted(_FUNCTIONS)


def __getattr__(name: str) -> _Any:
    raise AttributeError(
        f"Oarlock does not have paddle.linalg.{name}. "
        "docs/compatibility.md lists what is out of scope."
    )


globals().update(_FUNCTIONS)
