"""Depthwise convolutions, against the reference kernels."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock.executor.cpu.sliding import slides
from oarlock.executor.profiling import KernelProfile
from oarlock.nn import functional as F
from oarlock.static import InputSpec


@pytest.mark.parametrize(
    ("channels", "window", "options", "is_fixed"),
    [
        (16, (3, 3), {"padding": 1}, False),
        (19, (5, 5), {"padding": 2, "stride": 2}, False),
        (5, (2, 7), {"padding": 3, "dilation": 2}, True),
        (40, (11, 1), {"stride": (1, 3), "padding": (2, 0)}, True),
        (8, (11, 11), {"padding": 5}, False),
    ],
)
def test_values_and_gradients(channels, window, options, is_fixed):
    paddle.set_device("cpu")
    weight, bias = paddle.randn([channels, 1, *window]), paddle.randn([channels])

    def work(x):
        x = x.detach()
        x.stop_gradient = False
        y = F.silu(F.conv2d(x, weight, bias, groups=channels, **options))
        return y.transpose([0, 2, 3, 1]), paddle.grad(y.square().sum(), x)[0]

    specs = None if is_fixed else [InputSpec([None, channels, None, None])]
    converted = paddle.jit.to_static(work, input_spec=specs, full_graph=True)
    for shape in [(2, 9, 37)] if is_fixed else [(2, 9, 37), (3, 21, 5), (2, 5, 47), (2, 41, 15)]:
        x = paddle.randn([shape[0], channels, *shape[1:]])
        with KernelProfile() as profile:
            got = converted(x)
        assert any(slides(timing.launch.kernel) for timing in profile.timings)
        for ours, theirs in zip(got, work(x)):
            np.testing.assert_allclose(ours, theirs, atol=1e-5 * float(theirs.abs().max()))
