"""These tests run on the GPU with ``--device gpu``, and otherwise on its emulation."""

import pytest
from emulated_gpu import EmulatedGpu

from oarlock.eager.core.places import as_device
from oarlock.executor.devices import CPU


@pytest.fixture
def gpu():
    return EmulatedGpu() if as_device(None) is CPU else as_device(None)


@pytest.fixture
def real_gpu():
    if as_device(None) is CPU:
        pytest.skip("needs a GPU: run pytest --device gpu")
    return as_device(None)
