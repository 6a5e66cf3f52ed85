"""Every primitive's gradient rule against finite differences, to second order."""

import numpy as np
import pytest
from function_checks import check_gradients, leaves

import oarlock as paddle
from oarlock import linalg
from oarlock.eager.core import tape
from oarlock.eager.core.dispatch import apply
from oarlock.ir import primitives as p

RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.uniform(0.3, 1.7, shape)


def use(primitive, *arrays, **attributes):
    return (lambda *xs: apply(primitive, *xs, **attributes)), arrays


def symmetric(function):
    return (lambda x: function(x @ x.T + paddle.eye(3, dtype="float64"))), [real(3, 3)]


UNARY = "negative sign floor rint exp expm1 sqrt tanh sigmoid log log1p sin cos absolute erf"
BINARY = "add subtract multiply divide floor_divide remainder power maximum minimum atan2"
WITH_ZEROS = np.array([[0.5, 0.0, 2.0], [1.5, 3.0, -1.0]])
STEPS = {"strides": (2,), "dilations": (2,)}
GEOMETRY = {**STEPS, "padding": ((1, 0),), "groups": 2}
IMAGE, FILTERS, RESULT = real(2, 4, 7), real(6, 2, 2), real(2, 6, 3)
INDEX = np.array([2, 0, 2])

CASES = {
    **{name: use(p.ALL[name], real(2, 3)) for name in UNARY.split()},
    **{name: use(p.ALL[name], real(2, 1), real(3)) for name in BINARY.split()},
    **{
        name: use(p.ALL[name], real(2, 3, 2), axes=(0, 2), keepdim=False)
        for name in ("reduce_sum", "reduce_prod", "reduce_max", "reduce_min")
    },
    **{
        f"scatter {combine}": use(p.scatter, real(3, 2), real(3, 2), INDEX, combine=combine)
        for combine in ("set", "add", "multiply", "max", "min")
    },
    "reduce_prod with zeros": use(p.reduce_prod, WITH_ZEROS, axes=(1,), keepdim=True),
    "cast": use(p.cast, real(2), dtype=paddle.complex128),
    "conj": use(p.conj, real(2) + 1j * real(2)),
    "check": use(p.check, real(2), np.array(True), error=ValueError, message=""),
    "where": use(p.where, np.array([True, False]), real(3, 1), real(2)),
    "sum_to": use(p.sum_to, real(2, 3, 2), shape=(3, 1)),
    "cumsum": use(p.cumsum, real(2, 3), axis=1),
    "cumprod": use(p.cumprod, real(2, 3), axis=1),
    "cumprod with zeros": use(p.cumprod, WITH_ZEROS, axis=1),
    "broadcast": use(p.broadcast, real(3, 1), shape=(2, 3, 2)),
    "reshape": use(p.reshape, real(2, 3), shape=(3, 2)),
    "transpose": use(p.transpose, real(2, 3, 4), axes=(1, 2, 0)),
    "slice": use(p.slice_, real(5), starts=(4,), steps=(-2,), shape=(2,)),
    "update_slice": use(p.update_slice, real(5), real(2), starts=(4,), steps=(-2,)),
    "concat": use(p.concat, real(2, 1), real(2, 3), axis=1),
    "windows": use(p.windows, real(2, 7), window=(2,), **STEPS),
    "overlap_add": use(p.overlap_add, real(2, 3, 2), shape=(2, 7), **STEPS),
    "gather": use(p.gather, real(3, 2), INDEX),
    "matmul": use(p.matmul, real(2, 1, 2, 3), real(3, 3, 2)),
    "conv": use(p.conv, IMAGE, FILTERS, **GEOMETRY),
    "conv_input_gradient": use(
        p.conv_input_gradient, RESULT, FILTERS, shape=IMAGE.shape, **GEOMETRY
    ),
    "conv_weight_gradient": use(
        p.conv_weight_gradient, IMAGE, RESULT, shape=FILTERS.shape, **GEOMETRY
    ),
    "nextafter": (lambda x: paddle.nextafter(x, paddle.full_like(x, 9)), [real(2)]),
    "imag": use(p.imag, real(2) + 1j * real(2)),
    "bitcast": (lambda x: x.as_complex().exp().as_real(), [real(3, 2)]),
    "complex": (paddle.complex, [real(2), real(2)]),
    "fft": use(p.fft, real(3) + 1j * real(3), rank=1, inverse=True, real_size=0, scaling=1),
    "fft of reals": use(p.fft, real(3, 4), rank=2, inverse=False, real_size=4, scaling=0),
    "fft to reals": use(
        p.fft, real(3, 2) + 1j * real(3, 2), rank=2, inverse=True, real_size=3, scaling=2
    ),
    "special": (paddle.lgamma, [real(2)]),
    "solve": (linalg.solve, [real(2, 2) + 2 * np.eye(2), real(2, 3)]),
    "triangular_solve": (linalg.triangular_solve, [real(2, 2), real(2, 3)]),
    "cholesky": symmetric(linalg.cholesky),
    "lu": (linalg.lu, [real(3, 3) + 2 * np.eye(3)]),
    "qr": (linalg.qr, [real(3, 2)]),
    # Vectors are squared, because their signs are arbitrary.
    "svd": (lambda x: [part * part for part in linalg.svd(x)], [real(3, 2)]),
    "eigh": symmetric(lambda x: [part * part for part in linalg.eigh(x)]),
    "eig": symmetric(lambda x: [part.abs() for part in linalg.eig(x)]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_rule_agrees_with_finite_differences(name, monkeypatch):
    function, arrays = CASES[name]
    noted, note = set(), tape.note

    def spy(primitive, *rest):
        noted.add(primitive.name)
        note(primitive, *rest)

    monkeypatch.setattr(tape, "note", spy)
    # Squared, so that even a linear primitive has a second derivative that is not zero.
    check_gradients(lambda *xs: [y * y for y in leaves(function(*xs))], arrays)
    assert name.split()[0] in noted


def test_every_rule_has_a_case():
    rules = {primitive.name for primitive, rule in tape.GRADIENT_RULES.items() if rule}
    # Each composite has a rule, and tests, of its own.
    assert rules - {"composite"} == {name.split()[0] for name in CASES}
