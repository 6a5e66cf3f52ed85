"""Fixtures of the back ends' tests."""

import pytest
from guard_pages import GuardedGraph

from oarlock.executor import executable


@pytest.fixture
def compiled(monkeypatch):
    """The graphs that the test compiled, which run beside guard pages."""
    made = []

    def compile_graph(graph, *_):
        made.append(GuardedGraph(graph, threads=2))
        return made[-1]

    monkeypatch.setattr(executable, "compile_graph", compile_graph)
    monkeypatch.delenv("OARLOCK_COMPILE", raising=False)
    return made
