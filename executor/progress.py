"""Saying on a terminal that a long wait is a compilation, so that it does not look like a hang."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
import time
from collections.abc import Iterator

PATIENCE_SECONDS = 3.0
# Compilations closer together than this are one wait, as those of a first eager step are.
LONGEST_GAP_SECONDS = 1.0


class Notice:
    """Prints one line for each long wait."""

    def __init__(self) -> None:
        self._began, self._ended, self._is_said = 0.0, -math.inf, False

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Mark a compilation. A timer prints the line, so that it comes during the wait."""
        now = time.monotonic()
        if now - self._ended > LONGEST_GAP_SECONDS:
            self._began, self._is_said = now, False
        timer = None
        # Programs put all sorts of things in its place, such as loggers that can only write.
        if not self._is_said and getattr(sys.stderr, "isatty", lambda: False)():
            timer = threading.Timer(self._began + PATIENCE_SECONDS - now, self._say)
            timer.start()
        try:
            yield
        finally:
            self._ended = time.monotonic()
            if timer:
                timer.cancel()
                timer.join()

    def _say(self) -> None:
        self._is_said = True
        print("Oarlock is compiling. Later calls reuse the code.", file=sys.stderr, flush=True)


notice = Notice()
