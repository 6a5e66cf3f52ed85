"""Names such as ``linear_0.w_0``, numbered as Paddle numbers them so that checkpoints match."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator

from oarlock.eager.core.modes import forbid_tracing

__tracer_trusts__ = True
__all__ = ["generate", "guard", "switch"]


class UniqueNameGenerator:
    """Counts the names given out for each key."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self._counts: Counter[str] = Counter()

    def __call__(self, key: str) -> str:
        self._counts[key] += 1
        return f"{self.prefix}{key}_{self._counts[key] - 1}"


_generator = UniqueNameGenerator()


def generate(key: str) -> str:
    """Return ``key_0`` at the first call with this key, then ``key_1``, and so on."""
    forbid_tracing("Making a new name, as creating a parameter does,")
    return _generator(key)


def switch(new_generator: UniqueNameGenerator | None = None) -> UniqueNameGenerator:
    """Count with another generator, by default a fresh one, and return the one in use before."""
    global _generator
    forbid_tracing("unique_name.switch()")
    old, _generator = _generator, new_generator or UniqueNameGenerator()
    return old


@contextlib.contextmanager
def guard(new_generator: UniqueNameGenerator | str | bytes | None = None) -> Iterator[None]:
    """Count from zero inside a ``with`` block. A string is put before each name."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    old = switch(new_generator)
    try:
        yield
    finally:
        switch(old)
