"""Running one scenario eagerly and converted, and comparing all that it returns."""

import functools

import numpy as np

import oarlock as paddle


def tensor(*shape, seed=0, dtype="float32", stop_gradient=True):
    values = np.random.RandomState(seed).standard_normal(shape)
    return paddle.to_tensor(np.asarray(values, dtype), stop_gradient=stop_gradient)


def assert_same(got, want, rtol=1e-5, atol=1e-6, where="result"):
    """Nested containers must match in structure and types, and tensors to rounding."""
    assert type(got) is type(want), f"{where}: {got!r} is not {want!r}"
    if isinstance(want, paddle.Tensor):
        got, want = got.numpy(), want.numpy()
    if isinstance(want, dict):
        got, want = list(got.items()), list(want.items())
    if isinstance(want, (list, tuple)):
        assert len(got) == len(want), f"{where}: {got!r} is not {want!r}"
        for position, pair in enumerate(zip(got, want)):
            assert_same(*pair, rtol, atol, f"{where}[{position}]")
    elif isinstance(want, (np.ndarray, float)):
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=where, strict=True)
    else:
        assert got == want, f"{where}: {got!r} is not {want!r}"


def _comparing(full_graph):
    def decorate(scenario):
        def test():
            paddle.seed(1)
            want = scenario(lambda function: function)
            paddle.seed(1)
            assert_same(
                scenario(functools.partial(paddle.jit.to_static, full_graph=full_graph)), want
            )

        return test

    return decorate


# Make a test of ``scenario(convert)``: it must be captured whole, or it may fall back.
captured = _comparing(True)
may_fall_back = _comparing(False)
