"""Each layer imports only from those above it, and heavy libraries are imported when needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["ir", "executor", "eager", "static", "tracer", "api"]


def imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layers_used(source):
    parts = [[*name.split("."), ""] for name in imported_names(source)]
    return {part[1] if part[1] in LAYERS else "api" for part in parts if part[0] == "oarlock"}


def test_the_check_sees_imports_inside_functions():
    source = "def f():\n    from oarlock import nn, static\n    import oarlock.ir.graph"
    assert layers_used(source) == {"api", "static", "ir"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    files = list((ROOT / layer).rglob("*.py"))
    assert files
    for path in files:
        source = path.read_text(encoding="utf-8")
        assert layers_used(source) <= set(LAYERS[: LAYERS.index(layer) + 1]), path
        libraries = {name.partition(".")[0] for name in imported_names(source)}
        assert libraries.isdisjoint(["torch", "jax", "paddle"]), path


def test_importing_loads_no_heavy_library():
    heavy = ["networkx", "llvmlite", "cupy", "scipy", "ml_dtypes", "opt_einsum", "onnx", "mpi4py"]
    code = f"import sys, oarlock.nn, oarlock.jit; print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
