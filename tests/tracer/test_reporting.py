"""Refusing, explaining, and finding source."""

import importlib.util
import linecache
import sys
import time
import traceback
import types
import warnings
import zipfile
import zipimport

import numpy as np
import pytest
from modes import assert_same, tensor
from program_fuzzer import check_program

import oarlock as paddle
from oarlock import jit, nn
from oarlock.static import InputSpec

pytestmark = pytest.mark.usefixtures("interpreted")


def logged_step(net, history, x):
    loss = net(x).mean()
    history.append(float(loss) + 0 * time.time())
    return loss


def test_full_graph_names_the_line_the_cause_and_the_remedy():
    history = []
    with pytest.raises(jit.TraceError) as caught:
        jit.to_static(logged_step, full_graph=True)(nn.Linear(2, 2), history, tensor(1, 2))
    message = str(caught.value)
    assert f"test_reporting.py:{logged_step.__code__.co_firstlineno + 2}, in logged_step" in message
    assert "history.append(float(loss)" in message and "time() has no Python source" in message
    assert "full_graph=False" in message and not history


def test_a_split_warns_once_and_is_explained(capsys):
    f, net, history = jit.to_static(logged_step), nn.Linear(2, 2), []
    with pytest.warns(jit.FallbackWarning, match="is split") as caught:
        losses = [float(f(net, history, tensor(n, 2))) for n in (1, 1, 2)]
    assert len(caught) == 1 and history == losses
    jit.explain(f, net, history, tensor(1, 2))
    text = capsys.readouterr().out
    line = logged_step.__code__.co_firstlineno + 2
    assert f"is split at line {line}" in text and "time() has no Python source" in text
    assert f"the piece of lines {line - 1}-{line}: 2 trace(s)" in text and "captured whole" in text
    assert "because the shape or dtype of x changed" in text


def test_tracing_is_bounded_and_the_warning_names_the_guard(monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    f = jit.to_static(lambda x, name: x * len(name))
    with pytest.warns(jit.FallbackWarning, match="name keeps changing") as caught:
        totals = [int(f(paddle.ones([]), b"a" * n)) for n in range(100)]
    assert totals == list(range(100)) and len(caught) == 1 and len(f.graphs) == 32


def test_a_traceback_shows_the_users_lines_and_none_of_ours():
    def inner(x):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine") as caught:
        jit.to_static(lambda x: inner(x), full_graph=True)(tensor(1))
    frames = traceback.extract_tb(caught.tb)
    first = 1 if sys.version_info >= (3, 11) else 2
    assert [frame.name for frame in frames[first:]] == ["<lambda>", "inner"]
    assert caught.value.__context__ is None


def test_not_to_static_and_the_switch_run_eagerly_and_quietly():
    @jit.not_to_static
    def peek(x):
        return x * float(x.sum())

    x = tensor(2)
    assert_same(jit.to_static(lambda x: peek(x))(x), peek(x))
    f = jit.to_static(lambda x: x + 1)
    jit.enable_to_static(False)
    try:
        assert_same(f(x), x + 1)
    finally:
        jit.enable_to_static(True)
    assert not f.graphs


def test_full_graph_never_runs_eagerly_in_silence():
    def catching(x):
        try:
            assert x > 0
        except AssertionError:
            return -x
        return x

    with pytest.warns(jit.FallbackWarning, match="runs eagerly"):
        assert float(jit.to_static(catching, full_graph=True)(paddle.to_tensor(-2.0))) == 2
    peek = jit.not_to_static(lambda x: abs(x))
    whole = jit.to_static(lambda x: peek(x), full_graph=True)
    assert float(whole(paddle.to_tensor(-2.0))) == 2 and whole.graphs
    f = jit.to_static(lambda x, name: x + len(name), full_graph=True)
    with pytest.raises(jit.TraceError, match="name keeps changing"):
        for count in range(40):
            assert float(f(paddle.zeros([]), "a" * count)) == count


def test_input_spec_validates():
    net = jit.to_static(nn.Linear(2, 1), input_spec=[InputSpec([None, 2], "float32", "x")])
    assert net(tensor(5, 2)).shape == [5, 1]
    for bad in (tensor(5, 3), tensor(2), tensor(5, 2, dtype="float64")):
        with pytest.raises(
            ValueError, match=r"input_spec asks for float32 of shape \[-1, 2\] in x"
        ):
            net(bad)


SOURCE = "import math\ndef f(x):\n    # é\n    return x * math.sqrt(4) if x > 0 else x - len('é')\n"


def load(path):
    spec = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


def results(f, **options):
    f = jit.to_static(f, **options)
    return [float(f(paddle.to_tensor(x))) for x in (1.0, -1.0)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_source_in_any_encoding(tmp_path, encoding, line_end):
    text = "# coding: latin-1\n" * (encoding == "latin-1") + SOURCE
    (tmp_path / "模型.py").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert results(load(tmp_path / "模型.py"), full_graph=True) == [2, -2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_source_in_an_archive(tmp_path, encoding):
    text = "# coding: latin-1\n" * (encoding == "latin-1") + SOURCE
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("saved.py", text.encode(encoding))
    spec = zipimport.zipimporter(str(tmp_path / "app.zip")).find_spec("saved")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert results(module.f, full_graph=True) == [2, -2]


def test_a_notebook_cell(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell 1>", (0, None, SOURCE.splitlines(True), "<cell 1>"))
    space = {"math": __import__("math")}
    # As a notebook does, compile the definition apart from the import.
    exec(compile(SOURCE.replace("import math", ""), "<cell 1>", "exec"), space)
    assert results(space["f"], full_graph=True) == [2, -2]


def test_missing_or_edited_source_runs_eagerly_and_says_so(tmp_path):
    path, space = tmp_path / "model.py", {}
    path.write_text(SOURCE, encoding="utf-8")
    edited = load(path)
    path.write_text(SOURCE.replace("4", "16"), encoding="utf-8")
    exec(SOURCE, space)
    for f, cause in ((edited, "source of f.. was changed"), (space["f"], "kept no source for f")):
        with pytest.warns(jit.FallbackWarning, match=cause):
            assert results(f) == [2, -2]


def test_users_text_stays_text_in_the_script():
    key = "']; raise SystemExit  # \n\udc80"
    table, holder = {key: 2.0}, nn.Layer()

    @jit.to_static(full_graph=True)
    def f(**named):
        setattr(holder, key, table[key])
        return {key: named[key] * table[key]}

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_equal(f(**{key: paddle.ones([])})[key].numpy(), 2)
    assert getattr(holder, key) == 2.0


def test_generated_programs_behave_as_they_do_eagerly():
    captured = [check_program(seed) for seed in range(40)]
    assert sum(captured) > 0.4 * len(captured)


AWKWARD = '''\
def keep(f):
    return f
class Base:
    def scale(self):
        return 2
class Model(Base):
    __shift = 1
    @keep
    @keep
    def wrapped(
        self, x
    ):
# A comment in the margin.
        text = """
in the margin"""
        return x * super().scale() + self.__shift + len(text)
    def __call__(self, x): return self.wrapped(x) + self.short(x)
    short = lambda self, x: x + self.__shift
f = Model()
'''


def test_source_whose_indentation_misleads(tmp_path):
    (tmp_path / "model.py").write_text(AWKWARD)
    f = load(tmp_path / "model.py")
    assert results(f, full_graph=True) == [f(1.0), f(-1.0)]


def test_the_traceback_of_a_split_function_has_one_frame_for_each_call():
    def inner(x):
        y = x * 2
        time.time()
        return y + paddle.ones([3])

    def outer(x):
        return inner(x + 1) * 2

    f = jit.to_static(outer)
    with pytest.warns(jit.FallbackWarning):
        f(tensor(3))
    with pytest.raises(ValueError) as caught:
        f(tensor(2))
    frames = [frame for frame in traceback.extract_tb(caught.tb)[1:] if frame.filename == __file__]
    assert [frame.line for frame in frames] == [
        "return inner(x + 1) * 2",
        "return y + paddle.ones([3])",
    ]
    assert [frame.name for frame in frames] == ["outer", "inner"]


@pytest.mark.parametrize("converted", ["nothing", "forward", "step"])
def test_a_nan_in_the_backward_pass_names_the_forward_line(converted):
    def forward(x):
        return paddle.sqrt(x * x).sum()

    def step(x):
        (jit.to_static(forward) if converted == "forward" else forward)(x).backward()

    x = paddle.to_tensor([0.0], stop_gradient=False)
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    try:
        with pytest.raises(
            FloatingPointError, match=r"(?s)gradient of sqrt.*paddle.sqrt\(x \* x\)"
        ):
            (jit.to_static(step) if converted == "step" else step)(x)
    finally:
        paddle.set_flags({"FLAGS_check_nan_inf": False})


TYPED = "def f(x):\n    y = x * 2\n    return y if x > 0 else x - 1\n"


def test_a_function_typed_at_the_prompt(monkeypatch):
    lines = ["def f(x):", "    return x", "a = 1", *TYPED.splitlines(), "f(a)"]
    history = types.SimpleNamespace(
        get_current_history_length=lambda: len(lines), get_history_item=lambda n: lines[n - 1]
    )
    monkeypatch.setitem(sys.modules, "readline", history)
    space = {}
    exec(compile(TYPED, "<stdin>", "exec"), space)
    assert results(space["f"], full_graph=True) == [2, -2]


def test_a_function_on_the_command_line(monkeypatch):
    monkeypatch.setattr(sys, "orig_argv", ["python", "-c", TYPED])
    space = {}
    exec(TYPED, space)
    assert results(space["f"], full_graph=True) == [2, -2]


def test_a_function_under_a_cell_magic():
    cell = f"get_ipython().run_cell_magic('time', '', {TYPED!r})"
    shell = types.SimpleNamespace(transform_cell=str)
    space = {"_ih": ["", cell, "f(1)"], "get_ipython": lambda: shell}
    exec(compile(TYPED, "<timed exec>", "exec"), space)
    assert results(space["f"], full_graph=True) == [2, -2]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python records no columns.")
def test_lambdas_on_one_line_that_use_the_same_names():
    pair = lambda x: paddle.abs(x) - x, lambda x: x - paddle.abs(x)
    assert [results(f, full_graph=True) for f in pair] == [[0, 2], [0, -2]]
