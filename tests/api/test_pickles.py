"""Pickles of layers and tensors outlast a change of the source's layout."""

import io
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from public_names import MODULES

import oarlock as paddle

OLD = Path(__file__).parent / "files/release_0_1.pickle"


def check(stored):
    net, tensor = stored["net"], stored["tensor"]
    assert net(paddle.to_tensor([[1.0, -0.25]])).tolist() == [[0.25, 1]]
    assert net.state_dict()["0.steps"].tolist() == [7]
    assert [type(key) for key in net[0]._state_dict_hooks] == [paddle.framework.HookHandle]
    attr, place, shape, _, dtype = net[0].kept
    assert isinstance(attr.initializer, paddle.nn.initializer.Constant)
    assert (place, shape.numel(), dtype) == (paddle.CPUPlace(), 6, paddle.bfloat16)
    assert (tensor.tolist(), tensor.dtype, tensor.stop_gradient) == ([1.5], dtype, False)
    for name, item in stored["names"].items():
        assert item is pkgutil.resolve_name(name)


def test_a_pickle_of_the_first_release_loads():
    check(pickle.loads(OLD.read_bytes()))


def test_it_loads_before_oarlock_is_imported():
    code = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
    subprocess.run([sys.executable, "-c", code, OLD], check=True)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_a_new_pickle_holds_only_public_names(protocol):
    modules = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    stored = pickle.loads(OLD.read_bytes())
    del stored["names"]["oarlock.dtype"]
    check(Unpickler(io.BytesIO(pickle.dumps(stored, protocol))).load())
    assert {name for name in modules if "oarlock" in name} <= {m.__name__ for m in MODULES}
