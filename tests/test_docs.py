"""The manual's complete examples, and the main example, run."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle

ROOT = Path(__file__).parent.parent
PAGES = [
    "README.md",
    "docs/to_static.md",
    "docs/static.md",
    "docs/distributed.md",
    "docs/formats.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_code_in_the_manual_runs(page, tmp_path, monkeypatch):
    if "distributed" in page:
        pytest.importorskip("mpi4py", reason="needs the extra 'mpi'")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text("\n".join(blocks), "utf-8")
    subprocess.run([sys.executable, "-W", "error", "page.py"], check=True)


def test_the_example_learns_alike_both_ways():
    train = runpy.run_path(str(ROOT / "examples/train.py"))["train"]
    (eager, _), (converted, _) = train(lambda step: step), train(paddle.jit.to_static)
    np.testing.assert_allclose(converted[:20], eager[:20], rtol=1e-4)
    assert converted[-1] < 0.1 * converted[0]
