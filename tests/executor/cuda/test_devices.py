"""Tensors on a GPU as users meet them, and asking for a GPU that is not there."""

import ast
import ctypes
import functools
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import oarlock as paddle
from oarlock.executor import cuda, reference
from oarlock.executor.cuda import driver


def fake_cupy(count_devices):
    runtime = SimpleNamespace(getDeviceCount=count_devices, CUDARuntimeError=OSError)
    return SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))


def no_driver():
    raise OSError("cudaErrorInsufficientDriver")


@pytest.mark.parametrize(
    ("cupy", "message", "count"),
    [
        (None, r"needs CuPy.*pip install 'oarlock\[gpu\]'", 0),
        (fake_cupy(no_driver), "needs an NVIDIA driver.*InsufficientDriver.*nvidia-smi", 0),
        (fake_cupy(lambda: 2), "no gpu:77: the driver sees 2 GPUs", 2),
    ],
)
def test_a_missing_gpu_says_what_is_missing(cupy, message, count, monkeypatch):
    before = paddle.get_device()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(RuntimeError, match=message):
        paddle.set_device("gpu:77")
    assert paddle.get_device() == before
    assert paddle.device.cuda.device_count() == count
    assert paddle.is_compiled_with_cuda() == bool(count)


def test_cupy_is_imported_only_for_a_gpu():
    code = "import sys, oarlock.executor.cuda, oarlock; oarlock.ones([2]) + 1; "
    subprocess.run([sys.executable, "-c", code + "assert 'cupy' not in sys.modules"], check=True)


def test_what_the_kernels_take_from_cupy_exists():
    cupy = pytest.importorskip("cupy", reason="needs the extra 'gpu-checks'")
    folders = [Path(package.__file__).parent for package in (cuda, reference)]
    names = set()
    for path in (path for folder in folders for path in folder.glob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute):
                names.update(
                    re.findall(r"^(?:self\.|device\.)?(?:xp|cupy)\.([\w.]+)$", ast.unparse(node))
                )
    assert len(names) > 20
    for name in names:
        functools.reduce(getattr, name.split("."), cupy)
    assert hasattr(cupy.ndarray, "_c_contiguous")


def test_the_driver_is_called_as_its_header_declares():
    pathfinder = pytest.importorskip("cuda.pathfinder", reason="needs the extra 'gpu-checks'")
    folder = pathfinder.find_nvidia_header_directory("cudart")
    if folder is None:
        pytest.skip("needs CUDA's headers, which the extra 'gpu-checks' has")
    header = Path(folder, "cuda.h").read_text()
    narrow = r"(unsigned int|int|CUdevice|CUresult|CUdevice_attribute|CUstreamCaptureMode) \w+"
    for name, types in driver.SIGNATURES.items():
        plain = name.removesuffix("_v2").removesuffix("WithFlags")
        declared = re.search(rf"CUDAAPI {plain} ?\(([^)]*)\)", header)
        sizes = [4 if re.fullmatch(narrow, each.strip()) else 8 for each in declared[1].split(",")]
        assert sizes == list(map(ctypes.sizeof, types)), name


def test_cupy_has_the_solvers_as_they_are_called():
    cupy = pytest.importorskip("cupy", reason="needs the extra 'gpu-checks'")
    # Importing this one loads cuBLAS, which the extra leaves out.
    source = Path(cupy.__file__).parents[1] / "cupyx/scipy/linalg/_solve_triangular.py"
    parameters = re.search(r"def solve_triangular\(([^)]*)\)", source.read_text())[1]
    assert {"lower", "unit_diagonal", "check_finite"} <= set(re.findall(r"\w+", parameters))
    for name, second in [("svd", "full_matrices"), ("qr", "mode"), ("solve", "b")]:
        assert [*inspect.signature(getattr(cupy.linalg, name)).parameters][1] == second
    with importlib.import_module("cupyx").errstate(linalg="raise"):
        assert importlib.import_module("cupyx").geterr()["linalg"] == "raise"


def fake_driver(monkeypatch, major, statuses):
    """Return a `Driver` over C functions that take its arguments, and the names that it calls."""
    called = []

    def function(name, types):
        def call(*args):
            called.append(name)
            if name == "cuDeviceGetName":
                ctypes.memmove(args[0], b"Tesla V100", 11)
            elif name == "cuDeviceGetAttribute":
                args[0][0] = major * (args[1] == 75)
            elif name == "cuEventElapsedTime":
                args[0][0] = 250
            elif types[0] is ctypes.POINTER(ctypes.c_void_p):
                args[0][0] = len(called)
            return statuses.get(name, 0)

        writable = [ctypes.c_void_p if each is ctypes.c_char_p else each for each in types]
        return ctypes.CFUNCTYPE(ctypes.c_int, *writable)(call)

    functions = {name: function(name, types) for name, types in driver.SIGNATURES.items()}
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(**functions))
    return driver.Driver(0), called


def test_a_card_that_is_too_old_is_named(monkeypatch):
    with pytest.raises(
        RuntimeError, match="the Tesla V100, has compute capability 7.0.*newer card"
    ):
        fake_driver(monkeypatch, 7, {})


def test_the_driver_logs_each_start_and_times_events(monkeypatch):
    statuses, log, kernel = {"cuEventQuery": 600}, [], driver.Handle(ctypes.c_void_p(8))
    gpu, called = fake_driver(monkeypatch, 9, statuses)
    replay = gpu.record(lambda stream: gpu.launch(kernel, 3, bytes(16), stream, []))
    assert called[-4:-1] == ["cuStreamBeginCapture_v2", "cuLaunchKernelEx", "cuStreamEndCapture"]
    replay(log)
    statuses["cuLaunchKernelEx"] = 2
    with pytest.raises(MemoryError):
        gpu.launch(kernel, 3, bytes(16), 0, log)
    assert log == [0, 2]
    first, second = gpu.event(), gpu.event()
    gpu.wait_for(first)
    assert not gpu.has_happened(second) and gpu.seconds_between(first, second) == 0.25


def test_tensors_move_and_gradients_follow(real_gpu):
    x = paddle.to_tensor([1.0, 2.0], place="cpu", stop_gradient=False)
    y = x.cuda() * 3
    assert y.place == paddle.CUDAPlace(0) and y.cpu().place == paddle.CPUPlace()
    (y * y).sum().backward()
    paddle.device.synchronize()
    assert x.grad.place.is_cpu_place() and x.grad.tolist() == [18, 36]
    with pytest.raises(ValueError, match="on cpu and another on gpu:0"):
        x + y


def test_a_seed_gives_the_draws_of_the_cpu(real_gpu):
    draws = []
    for device in ("gpu", "cpu"):
        paddle.set_device(device)
        paddle.seed(5)
        draws.append([paddle.rand([300]).tolist(), paddle.randperm(50).tolist()])
    assert draws[0] == draws[1]


def test_memory_is_shared_with_cupy(real_gpu):
    cupy, x = real_gpu.xp, paddle.zeros([3])
    cupy.from_dlpack(x)[0], cupy.asarray(x)[1] = 1, 2
    array = cupy.zeros(2, "f4")
    paddle.from_dlpack(array)[1] = 5
    paddle.from_dlpack(paddle.to_dlpack(x))[2] = 3
    assert (x.tolist(), array.tolist()) == ([1, 2, 3], [0, 5])


def test_a_number_is_read_anew_after_a_write(real_gpu):
    total, x = paddle.jit.to_static(lambda x: x.sum(), full_graph=True), paddle.ones([5])
    for write in (lambda y: y.reshape([1]).add_(x[:1]), lambda y: real_gpu.xp.asarray(y).fill(6)):
        result = total(x)
        assert float(result) == 5
        write(result)
        assert float(result) == 6


def test_a_stream_of_the_callers_does_not_reorder_work(real_gpu):
    with real_gpu.xp.cuda.Stream(non_blocking=True):
        x = paddle.ones([2000, 2000])
        assert paddle.concat([x @ x, x])[1999].numpy().tolist() == [2000] * 2000


@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static], ids=["eager", "compiled"])
def test_running_out_of_memory_changes_nothing(convert, real_gpu):
    weight = paddle.ones([4])

    def step(x):
        too_large = x.reshape([-1, 1]) * x
        weight.add_(too_large[0, :4])
        return too_large

    with pytest.raises(MemoryError):
        convert(step)(paddle.ones([2**20]))
    assert weight.tolist() == [1] * 4


@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static], ids=["eager", "compiled"])
def test_more_elements_than_32_bits_count(convert, real_gpu):
    x = paddle.ones([2**15, 2**16 + 1], "int8")
    x[-1, -1] = 5
    doubled, largest = convert(lambda x: (x + x, x.max(axis=1)))(x)
    assert (doubled[-1, -2:].tolist(), largest[-2:].tolist()) == ([2, 10], [1, 5])


def test_asking_about_the_gpu(real_gpu):
    gpus, before = paddle.device.cuda, paddle.device.cuda.memory_allocated()
    x = paddle.ones([2**20])
    assert gpus.memory_reserved() >= gpus.memory_allocated() > before + x.size
    assert gpus.get_device_properties().total_memory > before
    assert gpus.get_device_name() and gpus.get_device_capability(0) >= (7, 5)
    gpus.empty_cache()
    np.testing.assert_array_equal(x[:2].numpy(), [1, 1])
