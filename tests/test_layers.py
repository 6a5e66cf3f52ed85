"""Imports go one way between folders, and heavy libraries are imported when needed."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import networkx
import pytest

ROOT = Path(__file__).parent.parent
# Each imports only from those before it. A layer's own files come after its subfolders.
FOLDERS = """
    ir executor
    eager/core eager/ops eager/autodiff eager/nn_ops eager/layers eager/exports eager
    static/recording static/transforms static/control_flow static/composites
    static/functional static/programs static
    tracer/state tracer/interpreter tracer/replay tracer/splits tracer
    api
""".split()
TENSOR_FIELDS = "storage view type edge stop_gradient new read share array history own_edge device"


def module_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["oarlock", *parts]).replace(".api", "", 1).removesuffix(".__init__")


PATHS = {module_of(path): path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")}
TREES = {name: ast.parse(path.read_text("utf-8")) for name, path in PATHS.items()}


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in PATHS else node.module


def rank(module):
    path = PATHS[module]
    return next(i for i, folder in enumerate(FOLDERS) if path.is_relative_to(ROOT / folder))


def test_the_check_sees_imports_inside_functions():
    tree = ast.parse("def f():\n    from oarlock import nn, seed\n    import oarlock.ir.graph")
    assert set(imports(ast.walk(tree))) == {"oarlock.nn", "oarlock", "oarlock.ir.graph"}
    assert rank("oarlock.eager.core.tape") < rank("oarlock.eager.settings") < rank("oarlock.nn")


def test_imports_go_one_way():
    pairs = [(name, other) for name, tree in TREES.items() for other in imports(ast.walk(tree))]
    assert [(a, b) for a, b in pairs if b in PATHS and rank(b) > rank(a)] == []
    assert [(a, b) for a, b in pairs if b.partition(".")[0] in ("torch", "jax", "paddle")] == []


@pytest.mark.parametrize("layer", ["eager", "static", "tracer"])
def test_each_subfolder_has_a_place_and_states_its_job(layer):
    for path in (ROOT / layer).glob("*/__init__.py"):
        assert f"{layer}/{path.parent.name}" in FOLDERS
        assert ast.get_docstring(TREES[module_of(path)])


def test_no_circle_at_load_time_has_more_than_two_modules():
    edges = [(a, b) for a, tree in TREES.items() for b in imports(tree.body)]
    graph = networkx.from_edgelist(edges, networkx.DiGraph)
    assert [part for part in networkx.strongly_connected_components(graph) if len(part) > 2] == []


def test_only_eager_uses_the_fields_of_a_tensor():
    field = re.compile(rf"(?<!self)(?<!cls)\._({'|'.join(TENSOR_FIELDS.split())})\b")
    above = [name for name in PATHS if rank(name) > FOLDERS.index("eager")]
    assert field.search("f'{name}._storage.data'")
    assert [name for name in above if field.search(PATHS[name].read_text("utf-8"))] == []


def test_importing_loads_no_heavy_library():
    heavy = ["networkx", "llvmlite", "cupy", "scipy", "ml_dtypes", "opt_einsum", "onnx", "mpi4py"]
    code = f"import sys, oarlock.nn, oarlock.jit; print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
