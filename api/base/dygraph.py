"""Paddle's earlier name for eager mode."""

import contextlib
from collections.abc import Iterator

from oarlock.eager.core import places
from oarlock.eager.publishing import publish
from oarlock.static.programs.program import activated

__all__ = ["guard"]


@contextlib.contextmanager
def guard(place: places.PlaceLike = None) -> Iterator[None]:
    """Run eagerly inside the block; on `place`, if one is given."""
    outer = places.get_device()
    places.set_device(place)
    try:
        with activated(None):
            yield
    finally:
        places.set_device(outer)


publish(__name__)
