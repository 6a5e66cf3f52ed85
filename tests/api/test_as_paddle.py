"""`import paddle` giving Oarlock: in one process, under `oarlock run`, and in an environment."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import oarlock


def python(*arguments, command=sys.executable, **options):
    return subprocess.run([command, *arguments], capture_output=True, text=True, **options)


def test_install_as_paddle(tmp_path):
    code = """
import importlib.util, oarlock
oarlock.install_as_paddle(); oarlock.install_as_paddle()
import paddle, paddle.nn.functional as F, paddle.amp.auto_cast, paddle.static.nn
from paddle.nn.layer.conv import Conv2D
from paddle.amp.auto_cast import decorate
assert F is oarlock.nn.functional and Conv2D is oarlock.nn.Conv2D and paddle.ones is oarlock.ones
assert callable(paddle.amp.auto_cast) and decorate is paddle.amp.decorate
assert importlib.util.find_spec("paddle") and importlib.util.find_spec("paddle.absent") is None
lazy = paddle.jit.to_static(lambda x: paddle.linalg.norm(x), full_graph=True)
assert float(lazy(paddle.ones([4]))) == 2
print(paddle.__version__, paddle.version.full_version, oarlock.__version__)
from paddle.nn import Absent
"""
    (tmp_path / "cell.py").write_text(code)
    done = python(tmp_path / "cell.py")
    assert done.stdout == f"3.3.1 3.3.1 {oarlock.__version__}\n", done.stderr
    assert "Oarlock does not have paddle.nn.Absent" in done.stderr


def test_a_paddle_that_is_imported_is_not_replaced(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", os)
    with pytest.raises(RuntimeError, match="imported already.*Restart"):
        oarlock.install_as_paddle()


def test_run_takes_what_python_takes_and_reaches_children(tmp_path):
    (tmp_path / "tool.py").write_text(
        "import multiprocessing, subprocess, sys, paddle\n"
        "def total(n): return int(paddle.arange(n).sum())\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        print(sys.argv[1:], pool.map(total, [4]), flush=True)\n"
        "    code = 'import paddle; raise SystemExit(paddle.ones([7]).size)'\n"
        "    sys.exit(subprocess.call([sys.executable, '-c', code]))\n"
    )
    done = python("-m", "oarlock", "run", "-m", "tool", "-c", cwd=tmp_path)
    assert (done.stdout, done.returncode) == ("['-c'] [6]\n", 7), done.stderr
    code = "import sys, paddle; print(sys.argv, paddle.__version__)"
    assert python("-m", "oarlock", "run", "-c", code, "a").stdout == "['-c', 'a'] 3.3.1\n"


def test_enable_and_disable(tmp_path):
    venv.create(tmp_path / "env")
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    lines = [f"import site; site.addsitedir({folder!r})" for folder in site.getsitepackages()]
    (packages / "outer.pth").write_text("\n".join(lines))

    def there(*arguments):
        return python(*arguments, command=tmp_path / "env/bin/python", cwd=tmp_path)

    other = Path(packages, "paddle/__init__.py")
    other.parent.mkdir()
    other.write_text("")
    refused = there("-m", "oarlock", "enable")
    assert refused.returncode == 1 and f"Another paddle is installed, at {other}" in refused.stderr
    assert not (packages / "paddle.py").exists()
    other.unlink()

    assert there("-m", "oarlock", "enable").returncode == 0
    assert there("-c", "import paddle.nn; print(paddle.nn.__name__)").stdout == "oarlock.nn\n"
    assert "Removed" in there("-m", "oarlock", "disable").stdout
    assert not (packages / "paddle.py").exists()


def test_version(capsys):
    version = oarlock.version
    assert ".".join([version.major, version.minor, version.patch]) == version.full_version
    assert (version.cuda() != "False") == oarlock.is_compiled_with_cuda()
    assert version.cudnn() == "False"
    version.show()
    assert f"oarlock: {oarlock.__version__}" in capsys.readouterr().out
