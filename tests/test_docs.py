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
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_code_in_the_manual_runs(page, tmp_path):
    if page.stem == "distributed":
        pytest.importorskip("mpi4py", reason="needs the extra 'mpi'")
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    subprocess.run([sys.executable, "-W", "error", "page.py"], cwd=tmp_path, check=True)


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./]+\.md)#?([\w-]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / file).read_text("utf-8"))
        anchors = [re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings]
        assert not anchor or anchor in anchors
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text("utf-8")


def test_the_example_learns_alike_both_ways():
    train = runpy.run_path(str(ROOT / "examples/train.py"))["train"]
    (eager, _), (converted, _) = train(lambda step: step), train(paddle.jit.to_static)
    np.testing.assert_allclose(converted[:20], eager[:20], rtol=1e-4)
    assert converted[-1] < 0.1 * converted[0]


@pytest.mark.parametrize("name", ["architecture.md", "to_static.md"])
def test_the_output_shown_is_that_of_the_first_example(name, tmp_path):
    text = (ROOT / "docs" / name).read_text("utf-8")
    (tmp_path / "page.py").write_text(re.findall(r"```python\n(.*?)```", text, re.S)[0], "utf-8")
    printed = subprocess.check_output([sys.executable, "page.py"], cwd=tmp_path, text=True)
    shown = "".join(re.findall(r"```text\n(.*?)```", text, re.S)).splitlines()
    assert shown
    assert [line for line in shown if line not in printed.splitlines()] == []
