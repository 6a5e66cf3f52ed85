"""The command line: ``oarlock run script.py`` runs a script written for PaddlePaddle, unedited."""

from __future__ import annotations

import argparse
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import runpy
import sys
import types
from collections.abc import Sequence
from pathlib import Path

import oarlock
from oarlock import _missing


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
            raise ModuleNotFoundError(_missing.message(name), name=name) from None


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
    options = parser.parse_args(argv)
    if not options.script.is_file():
        runner.error(f"there is no file {options.script}")
    run(options.script, options.arguments)


if __name__ == "__main__":
    main()
