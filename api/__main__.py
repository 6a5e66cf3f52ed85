"""The command line: ``run`` Paddle programs, ``show`` or ``convert`` a model, or print ``info``."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import oarlock
from oarlock import _environment

if TYPE_CHECKING:
    from oarlock.jit import GraphView

_FORMATS: dict[str, Callable[[GraphView], str]] = {
    "text": str,
    "dot": lambda view: view.to_dot(),
    "svg": lambda view: view.to_svg(),
    "llvm": lambda view: view.code("cpu"),
    "cuda": lambda view: view.code("gpu"),
}


def _convert(source: Path, target: Path) -> None:
    from oarlock.ir.files import models
    from oarlock.onnx.writing import write_onnx

    if target.suffix not in (models.SUFFIX, ".onnx"):
        raise ValueError(f"The target must end in .oarlock or .onnx, and {target} does not.")
    write = write_onnx if target.suffix == ".onnx" else models.write_model
    write(target, models.read_model(models.find_model(source)))


def main(argv: Sequence[str] | None = None) -> None:
    """Do what the command line asks."""
    argv = sys.argv[1:] if argv is None else argv
    if list(argv[:1]) == ["run"]:  # The other arguments are Python's to read.
        _environment.run(argv[1:])
    parser = argparse.ArgumentParser("oarlock", description="Run PaddlePaddle programs on Oarlock.")
    parser.add_argument("--version", action="version", version=f"oarlock {oarlock.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="do what `python` does, with `paddle` standing for Oarlock")
    commands.add_parser("enable", help="make `paddle` stand for Oarlock in this environment")
    commands.add_parser("disable", help="undo `enable`")
    viewer = commands.add_parser("show", help="print or draw a saved model, or give its code")
    viewer.add_argument("file", type=Path)
    viewer.add_argument("--format", choices=list(_FORMATS), default="text")
    viewer.add_argument("--size", type=int, default=32, help="what stands for each unknown size")
    converter = commands.add_parser("convert", help="write a saved model as .oarlock or .onnx")
    converter.add_argument("source", type=Path, help="a model's file, its prefix, or its folder")
    converter.add_argument("target", type=Path, help="a name that ends in .oarlock or .onnx")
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
    elif options.command == "convert":
        try:
            _convert(options.source, options.target)
        except (ValueError, OSError, NotImplementedError, ImportError) as error:
            sys.exit(f"oarlock convert: {error}")
    else:
        try:
            print(_environment.enable() if options.command == "enable" else _environment.disable())
        except OSError as error:
            sys.exit(f"oarlock {options.command}: {error}")


if __name__ == "__main__":
    main()
