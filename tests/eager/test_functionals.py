"""Every public functional: against its oracle, finite differences and its converted form."""

import inspect

import numpy as np
import pytest
from function_checks import (
    arrays_of,
    as_tensors,
    assert_same,
    bound,
    check_converted,
    check_gradients,
    check_values,
    each,
)
from functional_cases import CASES, IMAGES, LABELS, X

import oarlock as paddle
import oarlock.nn.functional as F

# The shape of an input, and the axes along which one draw serves.
DROPOUTS = {
    "dropout": ([2000], ()),
    "dropout1d": ([50, 40, 2], (2,)),
    "dropout2d": ([50, 40, 2, 2], (2, 3)),
    "dropout3d": ([50, 40, 2, 1, 2], (2, 3, 4)),
    "alpha_dropout": ([2000], ()),
    "feature_alpha_dropout": ([50, 40, 2], (2,)),
}


@each(CASES)
def test_values_and_gradients(case):
    function = bound(case, getattr(F, case.name))
    check_values(function, arrays_of(case), case.oracle)
    if case.is_smooth:
        check_gradients(function, arrays_of(case))


@each(CASES)
def test_converted(case, monkeypatch):
    # The back ends have tests of their own against the interpreter.
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    check_converted(bound(case, getattr(F, case.name)), arrays_of(case), case.is_smooth)


@each([case for case in CASES if f"{case.name}_" in F.__all__])
def test_in_place_form(case):
    (x,) = as_tensors(arrays_of(case))
    assert bound(case, getattr(F, f"{case.name}_"))(x) is x
    assert_same(x, case.oracle(*arrays_of(case)))


def test_every_public_functional_has_an_entry():
    names = [*(case.name for case in CASES), *DROPOUTS, "gumbel_softmax", "class_center_sample"]
    # Aliases and derived in-place forms unwrap to the function that they stand for.
    tested = {inspect.unwrap(getattr(F, name)) for name in names}
    assert [name for name in F.__all__ if inspect.unwrap(getattr(F, name)) not in tested] == []


@pytest.mark.parametrize("name", DROPOUTS)
def test_dropout_drops_its_share_and_keeps_the_mean(name, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    (shape, shared), function = DROPOUTS[name], getattr(F, name)
    x = np.full(shape, 0.0 if "alpha" in name else 1.0)
    y = function(paddle.to_tensor(x), 0.25).numpy()
    assert (y == y.min()).mean() == pytest.approx(0.25, abs=0.03)
    assert y.mean() == pytest.approx(x.mean(), abs=0.05)
    assert (np.ptp(y, shared) == 0).all()
    assert_same(function(paddle.to_tensor(x), 0.25, training=False), x)
    check_gradients(lambda x: function(x, 0.25), [x])
    check_converted(lambda x: function(x, 0.25), [x])


def test_dropping_everything_gives_zeros_and_no_gradient():
    (x,) = as_tensors([X], True)
    y = F.dropout(x, 1.0)
    assert_same([y, paddle.grad(y, x)], [0 * X, 0 * X])


def test_hard_gumbel_softmax_draws_by_the_probabilities(monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    logits = paddle.to_tensor([0.2, 0.3, 0.5]).log().expand([4000, 3])
    draws = F.gumbel_softmax(logits, hard=True).numpy()
    assert set(draws.ravel()) == {0, 1}
    np.testing.assert_allclose(draws.mean(0), [0.2, 0.3, 0.5], atol=0.03)
    check_gradients(F.gumbel_softmax, [X])
    check_converted(F.gumbel_softmax, [X])


def test_the_first_of_equal_maxima_gets_the_gradient():
    (x,) = as_tensors([np.ones((1, 1, 2, 2))], True)
    assert paddle.grad(F.max_pool2d(x, 2), x)[0].flatten().tolist() == [1, 0, 0, 0]


def test_classes_masked_with_minus_infinity_give_finite_gradients():
    (x,) = as_tensors([np.array([[0.0, -np.inf, 0.0]])], True)
    for label, is_soft in (([2], False), ([[0.0, 0.0, 1.0]], True)):
        loss = F.cross_entropy(x, paddle.to_tensor(label), soft_label=is_soft)
        assert_same([loss, paddle.grad(loss, x)], [np.log(2), np.array([[0.5, 0, -0.5]])])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_narrow_embedding_sums_its_gradient_in_float32(dtype):
    table = paddle.create_parameter([2, 1], dtype)
    F.embedding(paddle.zeros([4096], "int64"), table).backward()
    assert table.grad.tolist() == [[4096], [0]]


def test_embedding_options():
    ids, table = paddle.to_tensor([0, 0, 1]), paddle.to_tensor([[3.0, 4], [0, 1], [6, 8]])
    table.stop_gradient = False
    F.embedding(ids, table, max_norm=2.0, scale_grad_by_freq=True).backward()
    assert_same(table, np.float32([[1.2, 1.6], [0, 1], [6, 8]]))
    assert table.grad.tolist() == [[1, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x, images, labels: F.embedding(labels, x), "embedding id 3"),
        (lambda x, images, labels: F.embedding(-labels, x.T), "embedding id -3"),
        (lambda x, images, labels: F.cross_entropy(x, labels + 1), "label 4"),
        (lambda x, images, labels: F.cross_entropy(x, labels[:2]), "do not fit"),
        (lambda x, images, labels: F.cross_entropy(x, x[:, 0]), "soft_label=True"),
        (lambda x, images, labels: F.mse_loss(x, x, "max"), "reduction must be"),
        (lambda x, images, labels: F.binary_cross_entropy(x, x), "probabilities"),
        (lambda x, images, labels: F.conv2d(x, images), "4 axes"),
        (lambda x, images, labels: F.conv2d(images, images[:, :3]), "does not fit"),
        (lambda x, images, labels: F.max_pool2d(images, [2, 2, 2]), "kernel_size"),
        (lambda x, images, labels: F.layer_norm(x, 3), "must end with"),
        (lambda x, images, labels: F.pad(images, [4, 0, 0, 0], "reflect"), "at most 3"),
        (lambda x, images, labels: F.dropout(x, 1.5), "probability"),
        (lambda x, images, labels: F.interpolate(images), "size or scale_factor"),
    ],
)
def test_a_mistake_names_its_line_and_its_cause(mistake, message):
    with pytest.raises(ValueError, match=rf"(?s)test_functionals.py:\d+.*{message}"):
        mistake(*as_tensors([X, IMAGES, LABELS]))


def test_the_cutoffs_of_an_adaptive_softmax_must_be_those_of_its_tails():
    tails = [[paddle.ones([4, 2]), paddle.ones([2, classes])] for classes in (3, 2)]
    given = paddle.ones([1, 4]), paddle.to_tensor([4]), paddle.ones([4, 4]), tails
    loss = F.adaptive_log_softmax_with_loss(*given, [2, 5, 7])[1]
    assert loss.item() == pytest.approx(np.log(4 * 3))
    with pytest.raises(ValueError, match="cutoffs 2 and 4 needs 2 outputs, but its weight has 3"):
        F.adaptive_log_softmax_with_loss(*given, [2, 4, 7])
