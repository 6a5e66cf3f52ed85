"""A mark decides whether the tracer trusts code; the name of its module does not."""

import importlib.util
import sys

import oarlock as paddle
from oarlock.eager.core.marks import is_trusted

SOURCE = """
class Settings:
    factor = 2


def scaled(x):
    return x * Settings.factor
"""


def load(name, source, folder, monkeypatch):
    (folder / "module.py").write_text(source, "utf-8")
    spec = importlib.util.spec_from_file_location(name, folder / "module.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, name, module)
    spec.loader.exec_module(module)
    return module


def test_an_unmarked_module_is_guarded_wherever_it_lives(tmp_path, monkeypatch):
    module = load("oarlock.eager.moved", SOURCE, tmp_path, monkeypatch)
    scaled, x = paddle.jit.to_static(module.scaled, full_graph=True), paddle.ones([])
    assert float(scaled(x)) == 2
    module.Settings.factor = 3
    assert float(scaled(x)) == 3


def test_a_marked_module_is_trusted_wherever_it_lives(tmp_path, monkeypatch):
    module = load("elsewhere", f"__tracer_trusts__ = True\n{SOURCE}", tmp_path, monkeypatch)
    assert is_trusted(module.scaled) and is_trusted(module.Settings)


def test_layers_are_followed_and_tensors_trusted():
    class Own(paddle.Tensor):
        pass

    assert is_trusted(paddle.Tensor) and is_trusted(paddle.nn.Parameter) and is_trusted(paddle.sum)
    assert not any(
        map(is_trusted, [Own, paddle.nn.Layer, paddle.nn.Linear.forward, paddle.no_grad])
    )
