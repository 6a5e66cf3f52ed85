"""Checking what a program needs: a package, a version, a working installation."""

from __future__ import annotations

import functools
import importlib
import re
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

import oarlock as paddle
from oarlock import version

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGES = {"cv2": "opencv-python", "PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Return a module, or raise an `ImportError` that says how to install it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        top = module_name.partition(".")[0]
        remedy = f"Cannot import {module_name}. Try `pip install {_PACKAGES.get(top, top)}`."
        raise ImportError(err_msg or remedy) from error


def _release(text: object) -> tuple[int, ...]:
    if not isinstance(text, str):
        raise TypeError(f"A version must be a string such as '2.6.0', not {text!r}.")
    if not re.fullmatch(r"\d+(\.\d+){0,3}", text):
        raise ValueError(f"A version must be up to four numbers, such as '2.6.0', not {text!r}.")
    return (*map(int, text.split(".")), 0, 0, 0)[:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the release of Paddle's API that Oarlock follows lies between these two."""
    present = ".".join([version.major, version.minor, version.patch, version.rc])
    low, high = _release(min_version), _release(present if max_version is None else max_version)
    if not low <= _release(present) <= high:
        wanted = (
            f"{min_version} or later" if max_version is None else f"{min_version} to {max_version}"
        )
        raise RuntimeError(
            f"This program needs PaddlePaddle {wanted}, and Oarlock follows {version.full_version}."
        )


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[_Function], _Function]:
    """Return a decorator that marks a docstring. Calls warn at level 1, and raise at 2."""
    if level not in (0, 1, 2):
        raise ValueError(f"level must be 0, 1 or 2, not {level!r}.")

    def decorate(function: _Function) -> _Function:
        name = f"{function.__module__}.{function.__name__}"
        message = f'API "{name}" is deprecated{f" since {since}" if since else ""}.'
        message += f' Use "{update_to}" instead.' * bool(update_to) + f" {reason}" * bool(reason)

        @functools.wraps(function)
        def marked(*args: object, **kwargs: object) -> object:
            if level == 2:
                raise RuntimeError(message)
            if level == 1:
                warnings.warn(message, FutureWarning, stacklevel=2)
            return function(*args, **kwargs)

        marked.__doc__ = f"Warning: {message}\n\n{function.__doc__ or ''}"
        return cast(_Function, marked)

    return decorate


def run_check() -> None:
    """Compute a gradient on each device, eagerly and converted, and raise unless it is right."""

    def gradient(x: paddle.Tensor) -> paddle.Tensor:
        return paddle.grad((x @ x).sum(), x)[0]

    for device in dict.fromkeys(["cpu", *paddle.device.get_available_device()]):
        with paddle.base.dygraph.guard(device), paddle.enable_grad():
            x = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
            for run in (gradient, paddle.jit.to_static(gradient, full_graph=True)):
                if (found := run(x).tolist()) != [[7, 11], [9, 13]]:
                    raise RuntimeError(f"{device} gave {found}. Report it, with `oarlock info`.")
        print(f"Oarlock {paddle.__version__} works on {device}, eagerly and converted.")
