"""Winograd's convolution and its gradients keep float32's accuracy, at any size."""

import numpy as np
import pytest
from changing_graphs import A, B
from random_graphs import Builder

from oarlock.executor import executable
from oarlock.executor.devices import CPU
from oarlock.executor.interpreter import Interpreter
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.specialise import specialise


def convolutions(image, padding, dtype):
    b, geometry = Builder(), {"strides": (1, 1), "dilations": (1, 1), "groups": 1}
    b.inputs = x, w = [Value(TensorType(shape, dtype)) for shape in (image, (70, image[1], 3, 3))]
    y = b.add(p.conv, x, w, padding=padding, **geometry)
    given = b.add(p.tanh, b.add(p.multiply, y, b.full(0.01, dtype)))
    of_x = b.add(p.conv_input_gradient, given, w, shape=image, padding=padding, **geometry)
    of_w = b.add(p.conv_weight_gradient, x, given, shape=w.type.shape, padding=padding, **geometry)
    return b.graph(y, of_x, of_w)


@pytest.mark.parametrize(
    ("image", "padding"),
    [((3, 65, 8, 9), ((1, 1), (1, 1))), ((2, 64, A, B), ((0, 0), (2, 1)))],
)
def test_against_float64(image, padding, compiled):
    ready = executable.Executable(convolutions(image, padding, dtypes.float32), CPU)
    for sizes in ({"a": 14, "b": 11}, {"a": 9, "b": 16}, {"a": 5, "b": 4}):
        exact = specialise(convolutions(image, padding, dtypes.float64), sizes)
        draw = np.random.default_rng(0).standard_normal
        arrays = [draw(value.type.shape, "f4") for value in exact.inputs]
        wanted = Interpreter(exact)([array.astype("f8") for array in arrays])
        for got, want in zip(ready.for_sizes(sizes)(arrays), wanted, strict=True):
            np.testing.assert_allclose(got, want, atol=2e-6 * abs(want).max())
    (only,) = compiled
    assert {k.outer[0] for k in only.schedule.kernels if k.is_contraction} == {16}
