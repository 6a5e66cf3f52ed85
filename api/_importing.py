"""Importing Oarlock under Paddle's name, and finding names and modules when first asked for."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from oarlock.eager import publishing
from oarlock.eager.core.modes import ModeContext

__tracer_trusts__ = True


def install_as_paddle() -> None:
    """Make ``import paddle`` give Oarlock, in this process. Call it before any such import.

    ``paddle.nn`` is then the very module ``oarlock.nn``, and so on. ``paddle.__version__`` gives
    the release of PaddlePaddle whose API Oarlock follows.
    """
    present = sys.modules.get("paddle")
    if present is not None:
        if getattr(present, "__loader__", None) is _as_paddle:
            return
        raise RuntimeError(
            "PaddlePaddle has been imported already, and its objects cannot be replaced. "
            "Restart Python, and call oarlock.install_as_paddle() before `import paddle`."
        )
    from oarlock import version

    # A module of its own, because its version is not Oarlock's.
    paddle = ModuleType("oarlock")
    vars(paddle).update(
        vars(sys.modules["oarlock"]),
        __version__=version.full_version,
        __git_commit__=version.commit,
        __loader__=_as_paddle,
        __spec__=ModuleSpec("paddle", None, is_package=True),
        __getattr__=_from_oarlock,
    )
    sys.modules["paddle"] = paddle
    if _as_paddle not in sys.meta_path:
        sys.meta_path.insert(0, _as_paddle)
    # Importing one of these would put the module in the place of the function of its name.
    for path in _inner().SHADOWED:
        sys.modules[f"paddle.{path}"] = _inner().module(path)


def _from_oarlock(name: str) -> object:
    try:
        found = getattr(sys.modules["oarlock"], name)
    except AttributeError as error:
        if str(error) != publishing.missing_message(f"oarlock.{name}"):
            raise
        raise publishing.missing_error(f"oarlock.{name}") from None
    setattr(sys.modules["paddle"], name, found)
    return found


def _inner() -> ModuleType:
    return importlib.import_module("oarlock._inner")


def _exists(name: str) -> bool:
    """Return whether a module of Oarlock's, whose parent is loaded, can be imported."""
    if name in sys.modules or _inner().has_module(name.partition(".")[2]):
        return True
    folders = vars(sys.modules[name.rpartition(".")[0]]).get("__path__")
    return bool(folders and PathFinder.find_spec(name, folders))


def _look_up(module: str, name: str) -> list[object]:
    """Return a list of the submodule or the private name of Paddle's, or an empty one."""
    if name.startswith("__") or not name.isidentifier():
        return []
    with ModeContext("recorder", None):
        found = _inner().member(module.partition(".")[2], name)
        if not found and _exists(f"{module}.{name}"):
            found = [importlib.import_module(f"{module}.{name}")]
    if found:
        setattr(sys.modules[module], name, found[0])
    return found


class _Finder:
    """Gives, for a name under `package`, a module of Oarlock's or one of the inner paths."""

    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # ``python -m`` needs the code of a __main__, which the usual finder gives.
        if not name.startswith(self._prefix) or name.endswith(".__main__"):
            return None
        if _exists(f"oarlock.{name.removeprefix(self._prefix)}"):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if sys._getframe(2).f_globals.get("__name__") == "importlib.util":
            return None  # A program that only asks expects no exception.
        raise ModuleNotFoundError(publishing.missing_message(name), name=name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name, path = module.__name__, module.__name__.removeprefix(self._prefix)
        is_own = self is _inner_paths
        found = _inner().module(path) if is_own else importlib.import_module(f"oarlock.{path}")
        sys.modules[name] = found


_as_paddle, _inner_paths = _Finder("paddle"), _Finder("oarlock")


def install() -> None:
    """Have Python ask here for whatever it does not find in Oarlock."""
    sys.meta_path.append(_inner_paths)
    publishing.look_up = _look_up
