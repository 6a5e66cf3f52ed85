"""The mistakes that a new user is likeliest to make: each error gives a cause and a remedy."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import io, nn
from oarlock.nn import functional as F

ARRAY = np.ones((4, 3), "float32")


def rows():
    return paddle.to_tensor(ARRAY)


def adam(*args, **kwargs):
    return paddle.optimizer.Adam(0.1, *args, **kwargs)


# A call, the class of its error, and what the message says after the user's line.
IN_CALLS = [
    (
        lambda: nn.Linear(5, 2)(rows()),
        ValueError,
        r"has 3 columns.*Linear.in_features=5.* called with float32 of shape .4, 3.",
    ),
    (lambda: nn.Linear(3, 2)(rows().double()), ValueError, "astype.*Linear.*with float64"),
    (lambda: nn.BatchNorm1D(4)(rows()), ValueError, r"BatchNorm1D.num_features=4.*.4, 3."),
    (lambda: nn.Conv2D(3, 2, 3)(paddle.ones([3, 8, 8])), ValueError, "4 axes.*Conv2D"),
    (lambda: nn.LSTM(3, 5)(rows()[:3]), ValueError, r"3 axes.*LSTM.3, 5."),
    (lambda: nn.GRU(4, 5)(rows()[None]), ValueError, r"4.\nGRU.4, 5. [^\n]*$"),
    (lambda: nn.Conv1D(3, 2, 1)(ARRAY[None]), TypeError, "Conv1D takes a Tensor.*to_tensor"),
    (lambda: paddle.mean(ARRAY), ValueError, r"mean.. takes a Tensor as `x`, not this ndarray"),
    (lambda: F.relu([1.0]), TypeError, "not this list. Convert it with to_tensor"),
    (lambda: paddle.reshape(None, [1]), TypeError, "not None"),
    (lambda: nn.CrossEntropyLoss()(rows(), np.arange(4)), TypeError, "Tensor as `label`"),
    (
        lambda: nn.Sequential(nn.LSTM(3, 5), nn.Linear(5, 2))(rows()[None]),
        TypeError,
        "Linear takes a Tensor as `input`, not this tuple.*pass one of them",
    ),
    (lambda: paddle.trunc(rows() * 1j), TypeError, r"trunc.. does not support complex64.*astype"),
    (lambda: rows().long().inverse(), TypeError, r"inverse.. does not support int64 tensors"),
    (lambda: nn.GELU()(rows() * 1j), TypeError, "GELU does not support complex64 tensors"),
    (lambda: nn.GRU(3, 5)(rows()[None].double()), ValueError, "GRU needs operands of one dtype"),
    (lambda: F.linear(rows().double(), rows().T), ValueError, r"linear.. needs operands of one"),
    (lambda: paddle.concat(rows(), rows()), TypeError, r"one list, as in concat.\[a, b\]"),
]
IN_SETTING_UP = [
    (lambda: nn.Sequential([nn.ReLU(), nn.ReLU()]), ValueError, r"Sequential.\*layers"),
    (lambda: nn.Sequential(nn.ReLU), TypeError, r"ReLU is a class. Make one with ReLU\("),
    (lambda: nn.Sequential(F.relu), TypeError, "a Layer, not this function"),
    (lambda: nn.ReLU().set_state_dict("model.pdparams"), TypeError, r"not this str.*load\("),
    (lambda: adam(nn.Linear(1, 1).parameters()), TypeError, "beta1.*parameters="),
    (lambda: adam(parameters=nn.Linear(1, 1)), TypeError, r"model.parameters\(\)"),
    (
        lambda: list(io.DataLoader([ARRAY, ARRAY[:2]], batch_size=2)),
        ValueError,
        r"shapes .4, 3. and .2, 3..*collate_fn",
    ),
    (lambda: paddle.optim, AttributeError, "are in paddle.optimizer"),
    (lambda: paddle.jit.set_verbosity, AttributeError, "jit.explain.*compatibility.md"),
]


@pytest.mark.parametrize(("call", "error", "message"), IN_CALLS)
def test_a_wrong_call(call, error, message):
    with pytest.raises(error, match=rf"(?s)^\S*test_mistakes.py:\d+.*{message}"):
        call()


@pytest.mark.parametrize(("call", "error", "message"), IN_SETTING_UP)
def test_a_wrong_set_up(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_converted_layer_gives_the_eager_message():
    messages = []
    for layer in nn.Linear(5, 2), paddle.jit.to_static(nn.Linear(5, 2)):
        with pytest.raises(ValueError) as caught:
            layer(rows())
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


class Fussy(nn.Layer):
    def forward(self, x):
        raise ValueError("mine")


def test_a_users_own_error_is_left_alone():
    net = nn.Sequential(nn.ReLU(), Fussy())

    def guarded(x):
        try:
            return net(x)
        except ValueError as error:
            return x, error.args

    assert guarded(rows())[1] == ("mine",)
    assert paddle.jit.to_static(guarded, full_graph=True)(rows())[1] == ("mine",)


def test_a_layers_error_that_is_caught_reads_the_same_converted():
    net = nn.Linear(5, 2)

    def guarded(x):
        try:
            return net(x)
        except ValueError as error:
            return str(error)

    with pytest.warns(paddle.jit.FallbackWarning):
        assert paddle.jit.to_static(guarded)(rows()) == guarded(rows())
