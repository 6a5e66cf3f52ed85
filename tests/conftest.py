"""Options and fixtures of the whole suite."""

import pytest
from hypothesis import settings

from oarlock.eager.core import generator, places
from oarlock.eager.core.modes import defaults, mode

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the default device of the tests: cpu or gpu")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep compiled code out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def fresh_modes(request):
    """Start each test seeded, on the chosen device, and undo the modes that it leaves on."""
    dtype = defaults.dtype
    places.set_device(request.config.getoption("--device"))
    generator.seed(0)
    yield
    defaults.dtype = dtype
    vars(mode).clear()
