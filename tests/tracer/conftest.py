import pytest


@pytest.fixture
def interpreted(monkeypatch):
    """For tests of the tracer that make many graphs, which the back ends' own tests compile."""
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
