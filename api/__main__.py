"""The command line: ``run`` a PaddlePaddle script unedited, ``show`` a model, or print ``info``."""

from __future__ import annotations

import argparse
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import runpy
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import oarlock
from oarlock.eager import publishing

if TYPE_CHECKING:
    from oarlock.jit import GraphView

_FORMATS: dict[str, Callable[[GraphView], str]] = {
    "text": str,
    "dot": lambda view: view.to_dot(),
    "svg": lambda view: view.to_svg(),
    "llvm": lambda view: view.code("cpu"),
    "cuda": lambda view: view.code("gpu"),
}


class _PaddleAlias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes ``import paddle.x`` give the very module ``oarlock.x``."""

    def find_spec(
        self, name: str, *_: object, **__: object
    ) -> importlib.machinery.ModuleSpec | None:
        return (
            importlib.util.spec_from_loader(name, self) if name.split(".")[0] == "paddle" else None
        )

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        own = name.replace("paddle", "oarlock", 1)
        try:
            sys.modules[name] = importlib.import_module(own)
        except ModuleNotFoundError as error:
            if error.name != own:
                raise
            raise ModuleNotFoundError(publishing.message(name), name=name) from None


def run(script: Path, arguments: Sequence[str]) -> None:
    """Run `script` as the main program, with ``paddle`` standing for Oarlock."""
    sys.meta_path.insert(0, _PaddleAlias())
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        # Show the traceback from the script's first line, as Python itself would.
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


def main(argv: Sequence[str] | None = None) -> None:
    """Do what the command line asks."""
    parser = argparse.ArgumentParser("oarlock", description="Run PaddlePaddle programs on Oarlock.")
    parser.add_argument("--version", action="version", version=f"oarlock {oarlock.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    runner = commands.add_parser("run", help="run a script, with `paddle` standing for Oarlock")
    runner.add_argument("script", type=Path)
    runner.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own arguments")
    viewer = commands.add_parser("show", help="print or draw a saved model, or give its code")
    viewer.add_argument("file", type=Path)
    viewer.add_argument("--format", choices=list(_FORMATS), default="text")
    viewer.add_argument("--size", type=int, default=32, help="what stands for each unknown size")
    commands.add_parser("info", help="print versions, the processor, threads, GPUs and the cache")
    options = parser.parse_args(argv)
    if options.command == "info":
        print(importlib.import_module("oarlock._information").report())
    elif options.command == "show":
        try:
            text = _FORMATS[options.format](oarlock.jit.show(options.file, size=options.size))
        except (ValueError, OSError) as error:
            sys.exit(f"oarlock show: {error}")
        # DOT and SVG are UTF-8 whatever the terminal's encoding.
        sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))
    elif options.script.is_file():
        run(options.script, options.arguments)
    else:
        runner.error(f"there is no file {options.script}")


if __name__ == "__main__":
    main()
