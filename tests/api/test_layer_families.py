"""Every public layer, eagerly and converted; and the larger ones against NumPy."""

import copy

import functional_oracles as oracle
import numpy as np
import pytest
from function_checks import as_tensors, assert_same, check_gradients, leaves
from scipy.special import expit

import oarlock as paddle
from oarlock import nn, static

rng = np.random.default_rng(0)
X, Y, Z = np.float32(rng.normal(size=(3, 2, 4)))
UNIT, SIGNS, LABELS = expit(X), np.sign(Y), np.array([3, 0])
SPATIAL = {rank: np.float32(rng.normal(size=(2, 4, *[4] * rank))) for rank in (1, 2, 3)}
SEQUENCES, IMAGES, LENGTHS = SPATIAL[1], SPATIAL[2], np.array([4, 2])
PAIRS, COUNTS = np.array([[1, 2], [3, 0]]), np.array([2, 1])

# For each layer: the arguments that make it, and its inputs.
LAYERS = {}


def entries(names, arguments, *inputs):
    LAYERS.update(dict.fromkeys(names.split(), (arguments, inputs)))


entries("CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid", (), X)
entries("LogSoftmax Mish PReLU ReLU ReLU6 RReLU SELU Sigmoid Silu Softmax Softplus", (), X)
entries("Softshrink Softsign Swish Tanh Tanhshrink ThresholdedReLU Identity", (), X)
entries("Softmax2D Flatten Dropout Dropout2D AlphaDropout FeatureAlphaDropout", (), IMAGES)
entries("Dropout3D", (), SPATIAL[3])
entries("Maxout PixelShuffle PixelUnshuffle ChannelShuffle Unfold LocalResponseNorm", (2,), IMAGES)
entries("Upsample UpsamplingNearest2D UpsamplingBilinear2D", ([3, 5],), IMAGES)
entries("Fold", (3, 2), SEQUENCES)
entries("Unflatten", (1, [2, 2]), X)
entries("Linear SimpleRNNCell LSTMCell GRUCell", (4, 3), X)
entries("Bilinear", (4, 4, 3), X, Y)
entries("Embedding", (4, 3, 0), LABELS)
entries("BatchNorm SyncBatchNorm LayerNorm", (4,), IMAGES)
entries("GroupNorm", (2, 4), IMAGES)
entries("SpectralNorm", ([2, 4],), X)
POOLS = ["MaxPool", "AvgPool", "AdaptiveAvgPool", "AdaptiveMaxPool"]
PADS = ["Pad", "ZeroPad", "ReflectionPad", "ReplicationPad", "CircularPad"]
for rank, x in SPATIAL.items():
    entries(f"Conv{rank}D Conv{rank}DTranspose", (4, 2, 2), x)
    entries(f"BatchNorm{rank}D InstanceNorm{rank}D", (4,), x)
    for family in POOLS + PADS:
        entries(f"{family}{rank}D", (3,), x)
    entries(f"ConstantPad{rank}D" + f" LPPool{rank}D" * (rank < 3), (2, 2), x)
    entries(f"FractionalMaxPool{rank}D" * (rank > 1), (3,), x)
    entries(f"MaxUnPool{rank}D", (2,), x, np.arange(x.size).reshape(x.shape) % 4**rank)
entries("CosineSimilarity PairwiseDistance L1Loss MSELoss SmoothL1Loss", (), X, Y)
entries(
    "BCELoss BCEWithLogitsLoss KLDivLoss PoissonNLLLoss MultiLabelSoftMarginLoss", (), UNIT, UNIT
)
entries("HingeEmbeddingLoss SoftMarginLoss", (), X, SIGNS)
entries("CrossEntropyLoss NLLLoss MultiMarginLoss", (), X, LABELS)
entries("MultiLabelMarginLoss", (), X, np.array([[1, 0, -1, 0]] * 2))
entries("CosineEmbeddingLoss", (), X, Y, np.array([1, -1]))
entries(
    "GaussianNLLLoss MarginRankingLoss TripletMarginLoss TripletMarginWithDistanceLoss",
    (),
    X,
    Y,
    UNIT,
)
entries("HSigmoidLoss", (4, 5), X, LABELS)
entries("AdaptiveLogSoftmaxWithLoss", (4, 5, [2]), X, LABELS)
entries("CTCLoss", (), SEQUENCES.swapaxes(0, 1), PAIRS, LENGTHS, COUNTS)
entries("RNNTLoss", (), IMAGES[:, :, :3], PAIRS, LENGTHS, COUNTS)
entries("SimpleRNN LSTM GRU", (4, 3, 2, "bidirect", False, 0.5), SEQUENCES[:, :2])
entries("RNN", lambda: [nn.GRUCell(4, 3), True], SEQUENCES)
entries("BiRNN", lambda: [nn.LSTMCell(4, 3), nn.LSTMCell(4, 3)], SEQUENCES)
entries("MultiHeadAttention", (4, 2), SEQUENCES)
entries("TransformerEncoderLayer", (4, 2, 6), SEQUENCES)
entries("TransformerDecoderLayer", (4, 2, 6), SEQUENCES, SEQUENCES)
entries("TransformerEncoder", lambda: [nn.TransformerEncoderLayer(4, 2, 6), 2], SEQUENCES)
entries(
    "TransformerDecoder", lambda: [nn.TransformerDecoderLayer(4, 2, 6), 1], SEQUENCES, SEQUENCES
)
entries("Transformer", (4, 2, 1, 1, 6), SEQUENCES, SEQUENCES)
entries(
    "Sequential",
    lambda: [nn.utils.weight_norm(nn.Linear(4, 4)), nn.utils.spectral_norm(nn.Linear(4, 2))],
    X,
)


def test_every_layer_that_can_be_called_has_an_entry():
    public = {getattr(nn, name) for name in nn.__all__}
    layers = {x for x in public if isinstance(x, type) and issubclass(x, nn.Layer)}
    untested = layers - {getattr(nn, name) for name in LAYERS}
    assert [layer for layer in untested if layer.forward is not nn.Layer.forward] == []


@pytest.mark.parametrize("name", LAYERS)
def test_converted_layers_give_the_eager_results_gradients_and_state(name, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    arguments, arrays = LAYERS[name]
    eager = getattr(nn, name)(*(arguments() if callable(arguments) else arguments))
    converted = paddle.jit.to_static(copy.deepcopy(eager), full_graph=True)

    def run(layer):
        paddle.seed(0)
        inputs = as_tensors(arrays, True)
        results = leaves([layer(*inputs), layer(*inputs)])
        paddle.add_n([result.square().sum() for result in results]).backward()
        gradients = [x.grad for x in inputs + layer.parameters() if x.grad is not None]
        return [results, gradients, list(layer.state_dict().values())]

    assert_same(run(converted), run(eager), rtol=1e-4, atol=1e-4)


def lstm_step(gates, from_hidden, hidden, memory):
    admit, keep, candidate, show = np.split(gates + from_hidden, 4)
    memory = expit(keep) * memory + expit(admit) * np.tanh(candidate)
    return expit(show) * np.tanh(memory), memory


def gru_step(from_inputs, from_hidden, hidden, memory):
    reset, keep, _ = np.split(expit(from_inputs + from_hidden), 3)
    return keep * hidden + (1 - keep) * np.tanh(from_inputs[6:] + reset * from_hidden[6:]), memory


STEPS = {
    "SimpleRNN": lambda x, h, _, memory: (np.tanh(x + h), memory),
    "LSTM": lstm_step,
    "GRU": gru_step,
}


@pytest.mark.parametrize("name", STEPS)
def test_recurrent_layers_in_both_directions_over_ragged_sequences(name):
    layer = getattr(nn, name)(4, 3, direction="bidirect").astype("float64")
    state = {key: value.numpy() for key, value in layer.state_dict().items()}
    wanted, last = np.zeros((2, 4, 2, 3)), np.zeros((2, 2, 3))
    for sample, way in np.ndindex(2, 2):
        suffix, hidden, memory = "_l0" + "_reverse" * way, np.zeros(3), np.zeros(3)
        for time in range(LENGTHS[sample])[:: 1 - 2 * way]:
            parts = ("ih", SEQUENCES[sample, time]), ("hh", hidden)
            mapped = [
                state[f"weight_{k}{suffix}"] @ x + state[f"bias_{k}{suffix}"] for k, x in parts
            ]
            hidden, memory = STEPS[name](*mapped, hidden, memory)
            wanted[sample, time, way] = last[way, sample] = hidden
    x, lengths = as_tensors([np.float64(SEQUENCES), LENGTHS])
    assert_same(leaves(layer(x, None, lengths))[:2], [wanted.reshape(2, 4, 6), last])

    def with_weight(weight):
        vars(layer[0].cell_bw)["weight_hh"] = weight
        return layer(x, None, lengths)

    check_gradients(with_weight, [state["weight_hh_l0_reverse"]], order=1)


def test_an_encoder_layer_against_numpy():
    layer = nn.TransformerEncoderLayer(4, 2, 6).eval()

    def through(linear, x):
        return x @ linear.weight.numpy() + linear.bias.numpy()

    heads = [through(part, SEQUENCES).reshape(2, 4, 2, 2) for part in layer.self_attn.children()]
    mixed = oracle.attention(*heads[:3], 0).reshape(2, 4, 4)
    x = oracle.standardised(SEQUENCES + through(layer.self_attn.out_proj, mixed), 2)
    x = oracle.standardised(x + through(layer.linear2, np.maximum(through(layer.linear1, x), 0)), 2)
    assert_same(layer(paddle.to_tensor(SEQUENCES)), np.float32(x), atol=1e-5)


def test_decoding_with_a_cache_equals_decoding_with_a_mask():
    model, x = nn.Transformer(4, 2, 1, 2, 6).eval(), paddle.to_tensor(SEQUENCES)
    whole = model.decoder(x, x, model.generate_square_subsequent_mask(4))
    cache = model.decoder.gen_cache(x)
    for time in range(4):
        step, cache = model.decoder(x[:, time : time + 1], x, cache=cache)
        assert_same(step[:, 0], whole[:, time], atol=1e-5)


def test_beam_search_finds_the_path_that_greedy_search_misses():
    # Row i holds the chances of the word after word i; 0 starts and 3 ends.
    chances = paddle.to_tensor([[0, 0.6, 0.4, 0], [0, 0.3, 0.3, 0.4], [0, 0, 0, 1], [0, 0, 0, 1]])
    decoder = nn.BeamSearchDecoder(lambda ids, state: ((chances[ids] + 1e-9).log(), state), 0, 3, 2)
    ids, _, lengths = nn.dynamic_decode(decoder, paddle.zeros([1, 1]), 5, return_length=True)
    assert ids[0].T.tolist() == [[2, 3], [1, 3]] and lengths.tolist() == [[2, 2]]


def test_weight_norm_keeps_the_function_and_spectral_norm_bounds_it():
    layer, x = nn.Linear(4, 3), paddle.to_tensor(X)
    before = layer(x)
    assert_same(nn.utils.weight_norm(layer, dim=1)(x), before, atol=1e-6)
    layer.weight_g.set_value(layer.weight_g * 2)
    assert_same(nn.utils.remove_weight_norm(layer)(x), before * 2, atol=1e-6)
    nn.utils.spectral_norm(layer, n_power_iterations=50)(x)
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, rel=1e-4)


def test_parameters_as_one_vector():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(paddle.arange(3.0), layer.parameters())
    assert layer.bias.tolist() == [2]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "name", ["Sequential", "BatchNorm2D", "LSTM", "TransformerEncoder", "RNNTLoss"]
)
def test_a_program_of_any_batch_trains_and_evaluates_as_eager_mode_does(name, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    arguments, arrays = LAYERS[name]

    def build():
        layer = getattr(nn, name)(*(arguments() if callable(arguments) else arguments))
        return layer, paddle.optimizer.SGD(0.1, layer.parameters())

    layer, method = build()
    for _ in range(2):
        leaves(layer(*as_tensors(arrays)))[0].sin().sum().backward()
        method.step()
        method.clear_grad()
    wanted = leaves(layer.eval()(*as_tensors(arrays)))[0]

    paddle.enable_static()
    main, startup, executor = static.Program(), static.Program(), static.Executor()
    feed = {f"x{number}": array for number, array in enumerate(arrays)}
    with static.program_guard(main, startup):
        layer, method = build()
        result = leaves(
            layer(*(static.data(k, [-1, *x.shape[1:]], x.dtype) for k, x in feed.items()))
        )[0]
        test = main.clone(for_test=True)
        if layer.parameters():
            method.minimize(result.sin().sum())
    paddle.seed(0)
    executor.run(startup)
    for _ in range(2):
        executor.run(main, feed)
    found = executor.run(test, feed, [result])
    paddle.disable_static()
    assert_same(found, wanted, rtol=1e-4, atol=1e-4)
