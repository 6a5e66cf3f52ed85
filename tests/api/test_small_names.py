"""The public names that are too small for a file of their own: modes, settings and accessors."""

import pickle

import numpy as np
from function_checks import assert_same

import oarlock as paddle
from oarlock import amp, nn, static

X = np.arange(6, dtype="float32").reshape(2, 3)


def test_gradient_modes_nest():
    with paddle.set_grad_enabled(False):
        with paddle.enable_grad():
            assert paddle.is_grad_enabled()
        assert not paddle.is_grad_enabled()
    assert paddle.is_grad_enabled()


def test_the_default_dtype():
    paddle.set_default_dtype("float64")
    assert paddle.get_default_dtype() == nn.Linear(1, 1).weight.dtype.name == "float64"


def test_print_options():
    paddle.set_printoptions(precision=2)
    try:
        assert "[0.33]" in repr(paddle.to_tensor([1 / 3]))
    finally:
        paddle.set_printoptions(precision=8)


def test_questions_about_devices():
    place = paddle.CUDAPlace(1)
    assert isinstance(place, paddle.base.core.Place)
    assert place.is_gpu_place() and place.gpu_device_id() == 1
    assert not paddle.is_compiled_with_rocm() and not paddle.is_compiled_with_xpu()
    assert (paddle.device.get_available_device() == ["cpu"]) != paddle.is_compiled_with_cuda()
    assert static.cpu_places(2) == [paddle.CPUPlace()] * 2
    assert not paddle.to_tensor(X, place="cpu").is_cuda
    assert amp.is_float16_supported() and paddle.base.core.is_bfloat16_supported(place)
    assert paddle.disable_signal_handler() is None


def test_conversions_by_name():
    x = paddle.to_tensor(X)
    names = {"byte": "B", "char": "b", "short": "h", "long": "q", "cfloat": "F", "cdouble": "D"}
    for name, code in (names | {"int16": "int16"}).items():
        assert getattr(x, name)().numpy().dtype == code
    assert x.type_as(x.long()).element_size() == x.double().itemsize == 8


def test_size_is_a_number_that_can_be_called(tmp_path):
    def sized(x):
        return x.reshape([x.size(-1), x.size(0)]) / x.size, x.size(), x.size

    for function in sized, paddle.jit.to_static(sized, full_graph=True):
        for array in X, X.T:
            scaled, shape, count = function(paddle.to_tensor(array))
            assert_same(scaled, array.reshape(array.shape[::-1]) / 6)
            assert isinstance(shape, paddle.Size) and shape == array.shape and count == 6
    paddle.save({"count": count}, tmp_path / "count")
    assert paddle.load(tmp_path / "count") == {"count": pickle.loads(pickle.dumps(count))}


def test_methods_that_make_and_copy():
    x = paddle.to_tensor(X, "float64")
    assert_same([x.new_zeros(1, 2), x.new_ones([1])], [np.zeros((1, 2)), np.ones(1)])
    assert_same(x.new_full([1], 2, dtype="int32"), np.int32([2]))
    assert x.contiguous() is x and not x.T.is_contiguous() and x.T.contiguous().is_contiguous()
    wanted, diagonal = [[9, 1, 2], [3, 9, 5]], x.new_full([2], 9)
    assert x.fill_diagonal_tensor(diagonal).tolist() == wanted != x.tolist()
    assert x.fill_diagonal_tensor_(diagonal) is x and x.tolist() == wanted
    y = x.requires_grad_() * 2
    assert y.detach_() is y and y.is_leaf and y.stop_gradient


def test_tensor_functions_by_topic():
    from oarlock.tensor.math import frexp

    assert frexp is paddle.frexp and paddle.tensor.search.argwhere is paddle.argwhere
    assert not paddle.tensor([1.0], requires_grad=True).stop_gradient


def test_names_and_structures():
    names = paddle.utils.unique_name
    outer = names.switch()
    assert [names.generate("a"), names.generate("a")] == ["a_0", "a_1"]
    names.switch(outer)
    assert paddle.utils.map_structure(max, {"a": (1, 5)}, {"a": (2, 3)}) == {"a": (2, 5)}


def test_what_autocast_reports():
    with amp.auto_cast(dtype="bfloat16"):
        assert paddle.is_autocast_enabled() and paddle.get_autocast_dtype() is paddle.bfloat16
    assert not amp.is_autocast_enabled()


def test_a_scalers_settings_steer_it_and_are_saved():
    first, scaler = amp.GradScaler(), amp.GradScaler()
    first.set_init_loss_scaling(8)
    first.set_incr_ratio(4.0)
    first.set_decr_ratio(0.25)
    first.set_incr_every_n_steps(1)
    first.set_decr_every_n_nan_or_inf(3)
    scaler.load_state_dict(first.state_dict())
    assert (scaler.get_incr_ratio(), scaler.get_decr_ratio()) == (4, 0.25)
    assert (scaler.get_incr_every_n_steps(), scaler.get_decr_every_n_nan_or_inf()) == (1, 3)
    assert scaler.is_enable() and scaler.is_use_dynamic_loss_scaling()
    weight = paddle.create_parameter([], "float32")
    optimizer = paddle.optimizer.SGD(0.1, [weight])
    scaler.scale(weight * 3).backward()
    assert weight.grad == 3 * scaler.get_init_loss_scaling() == 24
    scaler.unscale_(optimizer)
    assert weight.grad == 3
    scaler.minimize(optimizer)
    assert scaler.scale(paddle.ones([])) == 32


def test_a_schedule_and_a_penalty_of_ones_own():
    class Halving(paddle.optimizer.lr.LRScheduler):
        def get_lr(self):
            return self.base_lr / 2**self.last_epoch

        def state_keys(self):
            self.keys = ["last_epoch"]

    class Push(paddle.regularizer.WeightDecayRegularizer):
        def penalty_gradient(self, weight):
            return paddle.ones_like(weight)

    weight, schedule = paddle.create_parameter([], "float32", is_bias=True), Halving(4.0)
    optimizer = paddle.optimizer.SGD(0.1, [weight], weight_decay=Push())
    assert isinstance(optimizer, paddle.optimizer.Optimizer)
    optimizer.set_lr(1.0)
    optimizer.apply_gradients([(weight, paddle.ones([]))])
    optimizer.set_lr_scheduler(schedule)
    schedule.step()
    (weight * 2).backward()
    optimizer.step()
    optimizer.zero_grad()
    assert weight == -2 - 6 and weight.grad is None and schedule.state_dict() == {"last_epoch": 1}
    assert paddle.regularizer.L2Decay(0.5).penalty_gradient(weight) == -4


def test_what_a_py_layer_can_mark():
    class Pair(paddle.autograd.PyLayer):
        @staticmethod
        def forward(context: paddle.autograd.PyLayerContext, x):
            constant = x + 1
            context.mark_non_differentiable(constant)
            context.mark_not_inplace(x)
            context.set_materialize_grads(False)
            return x, x * 2, constant

        @staticmethod
        def backward(context, used, unused, constant):
            assert unused is None
            return used * 5

    x = paddle.ones([]).requires_grad_()
    same, _, constant = Pair.apply(x)
    same.backward()
    assert x.grad == 5 and same is not x and constant.stop_gradient


def test_the_parts_of_attention_and_of_recurrent_layers():
    attention, x = nn.MultiHeadAttention(4, 2), paddle.rand([1, 3, 4])
    fixed = attention.StaticCache(*attention.compute_kv(x, x))
    assert_same(attention(x, cache=fixed)[0], attention(x))
    assert isinstance(attention.gen_cache(x), attention.Cache)
    cell = nn.LSTMCell(4, 5)
    assert isinstance(cell, nn.RNNCellBase) and cell.state_shape == ((5,), (5,))
    assert_same(cell.get_initial_states(x, init_value=2), [np.full((1, 5), 2, "float32")] * 2)
    assert nn.GRU(1, 1).flatten_parameters() is None
    chances = nn.AdaptiveLogSoftmaxWithLoss(4, 5, [2]).log_prob(x[0]).exp()
    assert_same(chances.sum(1), np.ones(3, "float32"))


def test_the_steps_of_a_beam_search():
    decoder = nn.BeamSearchDecoder(nn.GRUCell(3, 3), 0, 1, 2, nn.Embedding(3, 3))
    assert_same(decoder.tile_beam_merge_with_batch(paddle.to_tensor(X), 2), X.repeat(2, 0))
    inputs, state, _ = decoder.initialize(paddle.to_tensor(X))
    output, state, *_ = decoder.step(0, inputs, state)
    assert isinstance(state, decoder.StateWrapper)
    steps = decoder.OutputWrapper(*(part[None] for part in output))
    assert_same(decoder.finalize(steps, state, state.lengths)[0], steps.predicted_ids)


def test_what_conversion_and_loading_return(tmp_path):
    converted = paddle.jit.to_static(paddle.tanh)
    assert isinstance(converted, paddle.jit.StaticFunction)
    assert converted.dygraph_function is paddle.tanh
    spec = static.InputSpec.from_tensor(paddle.to_tensor(X)).unbatch()
    paddle.jit.save(nn.Tanh(), tmp_path / "model", [spec])
    loaded = paddle.jit.load(tmp_path / "model")
    view = paddle.jit.show(loaded)
    assert isinstance(loaded, paddle.jit.TranslatedLayer) and isinstance(view, paddle.jit.GraphView)
    assert "float32[3]" in view.to_svg()
    assert [node.primitive.name for node in view.graph.all_nodes()] == ["tanh"]


def test_a_programs_gradients_and_state(tmp_path):
    main, startup, executor = static.Program(), static.Program(), static.Executor()
    paddle.enable_static()
    with static.program_guard(main, startup), static.scope_guard(static.Scope()):
        weight = static.create_parameter([2, 3], "float32", "weight")
        ((_, gradient),) = static.append_backward(weight.square().sum())
        executor.run(startup)
        static.set_program_state(main, {"weight": X})
        assert_same(executor.run(main, fetch_list=[gradient])[0], 2 * X)
        assert_same(np.array(static.global_scope().find_var("weight").get_tensor()), X)
        static.save(main, tmp_path / "state")
    executor.close()
    assert_same(static.load_program_state(tmp_path / "state")["weight"], X)
    assert main.global_block().all_parameters()[0] is weight


def test_an_event_can_be_marked_without_a_block():
    with paddle.profiler.Profiler() as profile:
        event = paddle.profiler.RecordEvent("loading")
        event.begin()
        event.end()
    assert profile.table().endswith("1  loading")


def test_one_process_alone_is_not_a_parallel_job():
    assert not paddle.distributed.is_initialized()
