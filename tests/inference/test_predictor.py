"""`inference`: the predictor, its settings, and the passes that freeze a model."""

import collections
import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from emulated_gpu import EmulatedGpu
from paddle_exports import FILES, RUNNABLE, assert_same, runs, unpack

import oarlock as paddle
from oarlock import inference, nn
from oarlock.eager.core import places
from oarlock.executor.cpu.threads import thread_count
from oarlock.inference import Config, DataType, PlaceType, PrecisionType, create_predictor
from oarlock.static import InputSpec


def configured(*names):
    config = Config(*names)
    if paddle.get_device() != "cpu":
        config.enable_use_gpu(100, 0)
    return config


def predict(predictor, inputs):
    for name, array in zip(predictor.get_input_names(), inputs, strict=True):
        handle = predictor.get_input_handle(name)
        handle.reshape(array.shape)
        handle.copy_from_cpu(array)
    assert predictor.run()
    return [predictor.get_output_handle(x).copy_to_cpu() for x in predictor.get_output_names()]


def executable(predictor):
    return predictor._loaded.model.executable


@pytest.mark.parametrize("name", [name for name in RUNNABLE if name.startswith("json")])
def test_a_predictor_gives_paddles_results(name, tmp_path):
    file = unpack(name, tmp_path)
    predictor = create_predictor(configured(file, file.with_suffix(".pdiparams")))
    for inputs, wanted in runs(file):
        assert_same(predict(predictor, inputs), wanted)


def test_one_compilation_serves_every_image_size(tmp_path):
    file = unpack("pdmodel/segmenter", tmp_path)
    predictor, layer = create_predictor(configured(file)), paddle.jit.load(file)
    for height, width in [(24, 16), (8, 36), (40, 40), (64, 12)]:
        x = paddle.randn([1, 3, height, width])
        assert_same(predictor.run([x])[:1], [layer(x)[0].numpy()])
    assert len(executable(predictor).variants) == 1


@pytest.mark.parametrize("groups", [1, 2])
def test_scales_and_shifts_are_folded_into_weights(groups, tmp_path):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.down = nn.Conv2D(4, 6, 3, groups=groups)
            self.up = nn.Conv2DTranspose(6, 4, 2, 2, groups=groups)
            self.norms = nn.LayerList([nn.BatchNorm2D(6), nn.BatchNorm2D(4)])
            self.linear = nn.Linear(4, 3)

        def forward(self, x):
            x = self.norms[1](self.up((0.5 * self.norms[0](self.down(x)) - 1).tanh())).tanh()
            shared = self.linear(x.amax([2, 3])) / 3
            return shared * 2, 1 - shared

    net = Net()
    for tensor in net.state_dict().values():
        tensor.set_value(paddle.rand(tensor.shape) * 0.3 + 0.05)
    paddle.jit.save(net.eval(), tmp_path / "m", [InputSpec([None, 4, None, None])])
    predictor, x = create_predictor(configured(tmp_path / "m")), paddle.randn([2, 4, 6, 5])
    assert_same(predictor.run([x]), [y.numpy() for y in net(x)])
    counts = collections.Counter(node.primitive.name for node in executable(predictor).graph.nodes)
    arithmetic = [counts[name] for name in ("add", "multiply", "subtract", "divide", "sqrt")]
    assert arithmetic == [3, 1, 1, 0, 0]


def test_clones_run_at_once_with_handles_of_their_own(tmp_path):
    file = unpack("json/classifier", tmp_path)
    pool, cases = inference.PredictorPool(configured(file), 4), [*runs(file)] * 2

    def work(number):
        for _ in range(30):
            assert_same(predict(pool.retrieve(number), cases[number][0]), cases[number][1])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert executable(pool.retrieve(0).clone()) is executable(pool.retrieve(3))
    assert len(executable(pool.retrieve(0)).variants) == 1


def test_the_count_of_threads_takes_effect(tmp_path):
    config = Config(unpack("json/segmenter", tmp_path))
    assert config.cpu_math_library_num_threads() == thread_count()
    for count in (64, 1):
        config.set_cpu_math_library_num_threads(count)
        run = executable(create_predictor(config)).bind(2, 512, 512)
        assert run._uses_threads == (min(count, thread_count()) > 1)
    with pytest.raises(ValueError, match="at least 1"):
        config.set_cpu_math_library_num_threads(0)


def test_a_lower_precision_takes_effect(tmp_path):
    file = unpack("json/classifier", tmp_path)
    (inputs, wanted), config = next(runs(file)), configured(file)
    config.enable_mkldnn()
    config.enable_mkldnn_bfloat16()
    config.enable_tensorrt_engine(precision_mode=PrecisionType.Half)
    got = predict(create_predictor(config), inputs)
    assert_same(got, wanted, 0.01)
    assert np.abs(got[0] - wanted[0]).max() > 1e-6 and config.mkldnn_enabled()
    config.disable_mkldnn()
    config.disable_gpu()
    assert_same(predict(create_predictor(config), inputs), wanted)


def test_sizes_that_the_export_fixed_may_differ(tmp_path):
    file = unpack("json/elementwise", tmp_path)
    file.write_bytes(file.read_bytes().replace(b"[-1,3]", b"[2,3]"))
    predictor = create_predictor(configured(file))
    assert predictor.get_input_handle("x0").shape() == [2, 3]
    for inputs, wanted in runs(file):
        assert_same(predict(predictor, inputs), wanted)


def test_a_model_keeps_its_state_and_draws_anew(tmp_path):
    class Counter(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", paddle.zeros([2]))

        def forward(self, x):
            return self.total.add_(x) * 2, paddle.rand([2])

    paddle.jit.save(Counter(), tmp_path / "m", [InputSpec([2])])
    predictor = create_predictor(configured(tmp_path / "m"))
    first, second = (predict(predictor, [np.float32([1, 2])]) for _ in range(2))
    assert second[0].tolist() == [4, 8] and (first[1] != second[1]).all()


def test_the_ways_to_name_a_model(tmp_path):
    file = unpack("pdmodel/classifier", tmp_path)
    (inputs, wanted), weights = next(runs(file)), file.with_suffix(".pdiparams")
    by_parts, in_memory, by_prefix = Config(), Config(), Config()
    by_parts.set_prog_file(file)
    by_parts.set_params_file(tmp_path / "other")
    (tmp_path / "other").write_bytes(weights.read_bytes())
    program, params = FILES["pdmodel/classifier.pdmodel"], weights.read_bytes()
    in_memory.set_model_buffer(program, len(program), params, len(params))
    by_prefix.set_model(tmp_path, "classifier")
    (folder := tmp_path / "old").mkdir()
    (folder / "__model__").write_bytes(program)
    (folder / "__params__").write_bytes(params)
    for config in (by_parts, in_memory, copy.deepcopy(by_prefix), Config(Config(folder))):
        assert_same(predict(create_predictor(config), inputs), wanted)
    assert (by_parts.prog_file(), by_parts.params_file()) == (str(file), str(tmp_path / "other"))
    assert in_memory.model_from_memory() and Config(folder).model_dir() == str(folder)


def test_handles(tmp_path):
    predictor = create_predictor(configured(unpack("json/transformer", tmp_path)))
    given, result = predictor.get_input_handle("x0"), predictor.get_output_handle("fetch_name_0")
    assert isinstance(given, inference.Tensor) and isinstance(predictor, inference.Predictor)
    assert (given.shape(), given.type(), given.lod()) == ([-1, -1], DataType.INT64, [])
    assert inference.get_num_bytes_of_data_type(given.type()) == 8
    ids = np.ones((3, 4), np.int64)
    given.copy_from_cpu(ids)
    ids[:] = 99  # The handle has a copy.
    predictor.run()
    predictor.try_shrink_memory(), predictor.clear_intermediate_tensor()
    first = result.copy_to_cpu()
    given.share_external_data(paddle.ones([1, 4], "int64"))
    predictor.run()
    assert result.shape() == [1, 20]
    assert_same(result.copy_to_cpu(), [first[:1]])


def test_mistakes_are_explained(tmp_path):
    config = configured(unpack("json/transformer", tmp_path))
    predictor = create_predictor(config)
    mistakes = [
        (predictor.run, ValueError, r"\['x0'\] have no content"),
        (lambda: predictor.get_input_handle("x"), ValueError, r"no input 'x'. It has \['x0'\]"),
        (predictor.get_output_handle("fetch_name_0").copy_to_cpu, RuntimeError, "run"),
        (lambda: predict(predictor, [np.ones((1, 2), "f")]), ValueError, "x0 as int64.*float32"),
        (lambda: predict(predictor, [np.full((1, 2), 99)]), (ValueError, IndexError), "99"),
        (lambda: create_predictor(Config()), ValueError, "names no model"),
        (lambda: create_predictor(Config(tmp_path / "x")), FileNotFoundError, "no such file"),
        (config.enable_xpu, NotImplementedError, "NVIDIA"),
        (lambda: config.enable_use_gpu(1, 0, PrecisionType.Int8), NotImplementedError, "int8"),
        (lambda: config.exp_disable_mixed_precision_ops({"conv2d"}), NotImplementedError, "all"),
        (lambda: config.enable_magic, AttributeError, "enable_magic"),
    ]
    for action, error, text in mistakes:
        with pytest.raises(error, match=text):
            action()


def test_settings_read_back():
    config = Config("model")
    config.delete_pass("any"), config.enable_memory_optim(), config.switch_ir_optim(False)
    config.disable_glog_info(), config.enable_use_gpu(100, 1, Config.Precision.Half)
    assert (config.ir_optim(), config.glog_info_disabled()) == (False, True)
    assert (config.use_gpu(), config.gpu_device_id(), int(PlaceType.GPU)) == (True, 1, 1)
    assert "device: gpu:1\nprecision: Half" in config.summary()
    assert paddle.__version__ in inference.get_version()
    assert inference.get_trt_compile_version() == inference.get_trt_runtime_version() == (0, 0, 0)


@pytest.mark.parametrize("name", ["pdmodel/classifier", "json/segmenter"])
def test_a_predictor_on_the_emulated_gpu(name, tmp_path, monkeypatch):
    gpu, asked = EmulatedGpu(), []
    monkeypatch.setattr(places, "gpu", lambda number: asked.append(number) or gpu)
    file = unpack(name, tmp_path)
    config = Config(file)
    config.enable_use_gpu(100, 2)
    predictor = create_predictor(config)
    for inputs, wanted in runs(file):
        assert_same(predict(predictor, inputs), wanted)
    assert asked == [2] and executable(predictor).device is gpu
