"""These tests run on the GPU with ``--device gpu``, and otherwise on its emulation."""

import os

import pytest
from emulated_gpu import EmulatedGpu, check_compiles

from oarlock.eager.core.places import as_device
from oarlock.executor.devices import CPU, settings


@pytest.fixture
def gpu():
    """With ``OARLOCK_TEST_NVRTC=1``, every kernel that the emulation ran is compiled afterwards."""
    device = EmulatedGpu() if as_device(None) is CPU else as_device(None)
    yield device
    if os.environ.get("OARLOCK_TEST_NVRTC") and getattr(device.driver, "sources", ()):
        check_compiles(device.driver.sources)


@pytest.fixture(autouse=True)
def same_flags(monkeypatch):
    monkeypatch.setattr(settings, "numerics", settings.numerics)


@pytest.fixture
def real_gpu():
    if as_device(None) is CPU:
        pytest.skip("needs a GPU: run pytest --device gpu")
    return as_device(None)
