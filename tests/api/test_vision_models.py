"""The model families: Paddle's keys and shapes, and Paddle's results from the same weights."""

import zlib

import numpy as np
import pytest

import oarlock as paddle
from oarlock.vision import models, ops

# The CRC of the names and shapes in each state dict, as PaddlePaddle 3.3.1 gave them.
STATE_DICTS = {
    "resnet18": 0xB69389E9,
    "resnet34": 0x302BD215,
    "resnet50": 0x1D746EA0,
    "resnet101": 0xE4A72CF8,
    "resnet152": 0xB5433AD4,
    "resnext50_32x4d": 0xE732C392,
    "resnext50_64x4d": 0x8294E8F7,
    "resnext101_32x4d": 0x67506584,
    "resnext101_64x4d": 0x47FA4AF3,
    "resnext152_32x4d": 0x88EA778A,
    "resnext152_64x4d": 0xFA3873C0,
    "wide_resnet50_2": 0x040BDB6F,
    "wide_resnet101_2": 0x26C507AF,
    "vgg11": 0x2E2F9B2D,
    "vgg13": 0xD2304AD2,
    "vgg16": 0xA3943639,
    "vgg19": 0x297281F4,
    "mobilenet_v1": 0x9C45515C,
    "mobilenet_v2": 0xE8E89FD5,
    "mobilenet_v3_small": 0x2637C11F,
    "mobilenet_v3_large": 0x10582284,
    "LeNet": 0x3431F9A5,
    "densenet121": 0xE73E3F7C,
    "densenet161": 0x706DD73E,
    "densenet169": 0xCEF7376B,
    "densenet201": 0x2E8A4574,
    "densenet264": 0xDD47CCBF,
    "alexnet": 0xBF66960E,
    "inception_v3": 0xC5009782,
    "squeezenet1_0": 0x4DCC3896,
    "squeezenet1_1": 0x7CBB74CB,
    "googlenet": 0xF71E67FC,
    "shufflenet_v2_x0_25": 0x07A593B2,
    "shufflenet_v2_x0_33": 0xD1352943,
    "shufflenet_v2_x0_5": 0x22DC7E21,
    "shufflenet_v2_x1_0": 0x06963076,
    "shufflenet_v2_x1_5": 0xF6F6A061,
    "shufflenet_v2_x2_0": 0xE9A8A7C4,
    "shufflenet_v2_swish": 0x06963076,
}
# A model, the size of its image, and the two largest outputs that PaddlePaddle 3.3.1 gave.
RESULTS = [
    (lambda: models.LeNet(), 28, [34.6426, 42.4457]),
    (lambda: models.AlexNet(0), 67, [23.3918, 29.6349]),
    (lambda: models.vgg11(batch_norm=True, num_classes=0), 32, [11.0934, 11.0934]),
    (lambda: models.ResNet(models.BasicBlock, 18), 32, [78.2303, 80.0296]),
    (lambda: models.ResNet(models.BottleneckBlock, 18, 4, groups=8), 32, [230.75, 239.569]),
    (lambda: models.MobileNetV1(0.25), 32, [15.2953, 15.7323]),
    (lambda: models.MobileNetV2(0.35), 32, [13.743, 16.0545]),
    (lambda: models.MobileNetV3Small(0.75), 32, [15.0398, 19.8326]),
    (lambda: models.MobileNetV3Large(0.5, with_pool=False, num_classes=0), 32, [70.3472, 83.1575]),
    (lambda: models.DenseNet(bn_size=1, dropout=0.2), 32, [9.11311, 10.2481]),
    (lambda: models.SqueezeNet("1.0"), 48, [11.6014, 12.0237]),
    (lambda: models.GoogLeNet(), 200, [80.074, 89.5443]),
    (lambda: models.ShuffleNetV2(0.25, "swish"), 32, [49.8512, 50.2555]),
    (lambda: models.InceptionV3(), 75, [10.4608, 10.9123]),
]


def result(model, size):
    """Return a few outputs of a model whose weights follow from their names."""
    for key, x in model.state_dict().items():
        draws = np.resize(np.random.RandomState(zlib.crc32(key.encode())).randn(1009), x.shape)
        spread = 1.4 / (x.size / x.shape[0 if x.ndim > 2 else -1]) ** 0.5
        is_scale = x.ndim == 1 and key.endswith(("weight", "variance"))
        x.set_value((1 + abs(draws) / 9 if is_scale else draws * spread).astype("float32"))
    model.eval()
    channels = 1 if isinstance(model, models.LeNet) else 3
    image = np.random.RandomState(0).randn(1, channels, size, size).astype("float32")
    with paddle.no_grad():
        outputs = model(paddle.to_tensor(image))
    total = sum(outputs) if isinstance(outputs, (list, tuple)) else outputs
    return np.sort(total.numpy().ravel())[-2:]


@pytest.mark.parametrize("name", STATE_DICTS)
def test_the_state_dict_is_paddles(name):
    with paddle.LazyGuard():
        state = getattr(models, name)().state_dict()
    listing = repr([(key, list(x.shape)) for key, x in state.items()])
    assert zlib.crc32(listing.encode()) == STATE_DICTS[name]


@pytest.mark.parametrize(("make", "size", "want"), RESULTS)
def test_the_result_is_paddles(make, size, want):
    np.testing.assert_allclose(result(make(), size), want, rtol=1e-3)


def test_features_of_ones_own():
    features = ops.ConvNormActivation(3, 5, (1, 3), norm_layer=None)
    assert list(features.state_dict()) == ["0.weight", "0.bias"]
    assert models.VGG(features, 0)(paddle.ones([1, 3, 9, 9])).shape == [1, 5, 7, 7]
