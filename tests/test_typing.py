"""Editors and type checkers see every public name, with its real signature."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from public_names import MODULES

ROOT = Path(__file__).parent.parent


def test_the_stub_is_current():
    writer = runpy.run_path(str(ROOT / ".ci/write_stubs.py"))
    assert writer["PATH"].read_text("utf-8") == writer["stub"](), "Run: python .ci/write_stubs.py"


def test_a_users_program_is_checked(tmp_path):
    pytest.importorskip("mypy", reason="needs the extra 'dev'")
    # Laid out as it installs: type checkers do not follow an editable install of this project.
    package = tmp_path / "site/oarlock"
    package.mkdir(parents=True)
    layers = [ROOT / name for name in ("ir", "executor", "eager", "static", "tracer")]
    for path in [*(ROOT / "api").iterdir(), *layers]:
        (package / path.name).symlink_to(path)
    names = [f"{module.__name__}.{name}" for module in MODULES for name in module.__all__]
    names += [f"oarlock.Tensor.{name}" for name in dir(MODULES[0].Tensor) if name[0] != "_"]
    (tmp_path / "every_name.py").write_text("\n".join(["import oarlock", *names]), "utf-8")
    programs = [ROOT / "tests/support/typed_program.py", "every_name.py"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={os.devnull}", *programs],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(package.parent)},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
