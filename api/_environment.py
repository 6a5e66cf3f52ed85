"""Making ``paddle`` mean Oarlock for one command and its children, or for an environment."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NoReturn

_STAND_IN = Path(__file__).parent / "_stand_in" / "paddle.py"
# Any release's stand-in holds this, and no file of PaddlePaddle's does.
_MARK = b"oarlock.install_as_paddle()"


def run(arguments: Sequence[str]) -> NoReturn:
    """Become ``python *arguments``, with the stand-in first on the path that children inherit."""
    folders = [str(_STAND_IN.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    command = [sys.executable, *arguments]
    if os.name == "nt":  # There, exec returns to the shell before the program ends.
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


def _place() -> Path:
    return Path(sysconfig.get_path("purelib"), _STAND_IN.name)


def enable() -> str:
    """Put the stand-in among this environment's packages, and return what was done."""
    here = ("", os.getcwd())
    for folder in [str(_place().parent), *(entry for entry in sys.path if entry not in here)]:
        spec = PathFinder.find_spec("paddle", [folder])
        if spec and spec.origin and _MARK not in Path(spec.origin).read_bytes():
            raise FileExistsError(
                f"Another paddle is installed, at {spec.origin}, and is left as it is. "
                "Use `oarlock run`, or an environment without it."
            )
    _place().write_bytes(_STAND_IN.read_bytes())
    return f"`import paddle` now gives Oarlock, through {_place()}. `oarlock disable` undoes it."


def disable() -> str:
    """Take the stand-in out of this environment, and return what was done."""
    if not _place().is_file() or _MARK not in _place().read_bytes():
        return "Oarlock does not stand for paddle in this environment. Nothing was changed."
    _place().unlink()
    return f"Removed {_place()}."
