"""``x[index]`` and ``x[index] = value`` against NumPy, on generated indices."""

import numpy as np
from function_checks import check_gradients, check_values
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays


@st.composite
def problems(draw):
    shape = draw(arrays.array_shapes(min_dims=1, max_dims=4, max_side=4))
    x = np.random.default_rng(0).normal(size=shape)
    kind = draw(st.sampled_from(["basic", "arrays", "mask"]))
    if kind == "basic":
        return x, draw(arrays.basic_indices(shape, allow_newaxis=True))
    if kind == "mask":
        start = draw(st.integers(0, len(shape) - 1))
        stop = draw(st.integers(start + 1, len(shape)))
        return x, (*[slice(None)] * start, draw(arrays.arrays(bool, shape[start:stop])))
    # No integers here: beside an array NumPy counts them as arrays, and Paddle does not.
    shapes = st.sampled_from([(3,), (2, 1), (1,)])
    return x, tuple(
        draw(st.slices(size) | arrays.arrays("l", shapes, elements=st.integers(-size, size - 1)))
        for size in shape
    )


@given(problems())
def test_reading(problem):
    x, index = problem
    check_values(lambda x: x[index], [x], lambda x: x[index])
    check_gradients(lambda x: x[index], [x], order=1)


@given(problems(), st.integers(0, 3))
def test_writing(problem, broadcast_axes):
    x, index = problem
    value = np.random.default_rng(1).normal(size=x[index].shape[broadcast_axes:])

    def written(x, value):
        result = np.array(x) if isinstance(x, np.ndarray) else x.clone()
        result[index] = value
        return result

    check_values(written, [x, value], written)
    check_gradients(written, [x, value], order=1)
