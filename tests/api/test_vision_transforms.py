"""Transforms: arrays and tensors against Pillow's images, and those against NumPy."""

import colorsys
import random

import numpy as np
import pytest
from modes import assert_same

import oarlock as paddle
from oarlock.vision import transforms as V

pillow = pytest.importorskip("PIL.Image")
ROWS, COLUMNS = np.mgrid[:20, :30]
ARRAY = np.stack([ROWS * 9 + 20, COLUMNS * 7 + 10, 250 - ROWS * 3 - COLUMNS * 5], -1).astype(
    "uint8"
)
KINDS = pillow.fromarray(ARRAY), ARRAY, paddle.to_tensor(ARRAY.transpose(2, 0, 1))
CORNERS = [[0, 0], [29, 0], [29, 19], [0, 19]]


def pixels(image):
    is_tensor = isinstance(image, paddle.Tensor)
    return np.atleast_3d(image.numpy().transpose(1, 2, 0) if is_tensor else image).astype(int)


def widths(mode, **options):
    return np.pad(ARRAY, [(2, 4), (1, 3), (0, 0)], mode, **options)


EXACT = [
    (V.hflip, ARRAY[:, ::-1]),
    (V.vflip, ARRAY[::-1]),
    (V.RandomHorizontalFlip(1), ARRAY[:, ::-1]),
    (V.RandomVerticalFlip(0), ARRAY),
    (lambda x: V.crop(x, 1, 2, 3, 4), ARRAY[1:4, 2:6]),
    (V.CenterCrop((4, 6)), ARRAY[8:12, 12:18]),
    (lambda x: V.center_crop(x, 20), ARRAY[:, 5:25]),
    (V.Pad((1, 2, 3, 4), (7, 7, 7)), widths("constant", constant_values=7)),
    *[(V.Pad([1, 2, 3, 4], 0, mode), widths(mode)) for mode in ("edge", "reflect", "symmetric")],
    (V.Resize(40, "nearest"), ARRAY.repeat(2, 0).repeat(2, 1)),
    (lambda x: V.rotate(x, 90, expand=True), np.rot90(ARRAY)),
    (lambda x: V.affine(x, 0, (2, 0), 1, 0), np.pad(ARRAY, [(0, 0), (2, 0), (0, 0)])[:, :30]),
    (lambda x: V.erase(x, 0, 0, 20, 2, 0), ARRAY * (COLUMNS >= 2)[..., None]),
    (lambda x: V.perspective(x, CORNERS, CORNERS), ARRAY),
]


@pytest.mark.parametrize(("transform", "want"), EXACT)
def test_moving_pixels(transform, want):
    for image in KINDS:
        result = transform(image)
        assert isinstance(result, type(image))
        np.testing.assert_array_equal(pixels(result), want)
        np.testing.assert_array_equal(pixels(image), ARRAY)


ALIKE = [
    lambda x: V.resize(x, (33, 41)),
    lambda x: V.adjust_brightness(x, 1.3),
    lambda x: V.adjust_contrast(x, 0.6),
    lambda x: V.adjust_saturation(x, 1.4),
    lambda x: V.adjust_hue(x, -0.2),
    V.to_grayscale,
    V.Grayscale(3),
    V.BrightnessTransform(0.5),
    V.ContrastTransform((0.2, 0.4)),
    V.SaturationTransform(0.5),
    V.HueTransform(0.3),
    V.ColorJitter(0.3, 0.3, 0.3, 0.1),
    V.RandomCrop(24, 1, pad_if_needed=True),
    V.RandomResizedCrop(30),
    V.RandomRotation(40, center=(5, 9), fill=9),
    V.RandomAffine(30, (0.2, 0.2), (0.8, 1.2), (-9, 9, -9, 9)),
    V.RandomPerspective(1),
    V.RandomErasing(1, value=(1, 2, 3)),
]


@pytest.mark.parametrize("transform", ALIKE)
def test_each_kind_of_image_gives_what_pillow_does(transform):
    def run(image):
        random.seed(2)
        return pixels(transform(image))

    want, *others = map(run, KINDS)  # Pillow has only 255 hues, which are up to 12 levels apart.
    assert want.shape != ARRAY.shape or (want != ARRAY).any()
    for got in others:
        assert got.shape == want.shape and (abs(got - want) > 12).mean() < 0.02


def test_hue_against_the_standard_library():
    hue, *rest = colorsys.rgb_to_hsv(0.9, 0.2, 0.5)
    got = V.adjust_hue(paddle.to_tensor([0.9, 0.2, 0.5]).reshape([3, 1, 1]), 0.3)
    np.testing.assert_allclose(got.flatten(), colorsys.hsv_to_rgb((hue + 0.3) % 1, *rest), 1e-5)


def test_preparing_a_sample():
    want = ((ARRAY.transpose(2, 0, 1) / 255 - 0.5) / [[[1]], [[2]], [[4]]]).astype("float32")
    prepare = V.Compose([V.ToTensor(), V.Normalize(0.5, [1, 2, 4])])
    assert_same([prepare(image).numpy() for image in KINDS[:2]], [want, want])
    assert_same(V.normalize(V.Transpose()(KINDS[0]), 127.5, [255, 510, 1020]), want)
    assert V.to_tensor(KINDS[0].convert("L"), "HWC").shape == [20, 30, 1]
    assert_same(V.normalize(ARRAY, 0, 1, "HWC", to_rgb=True), ARRAY[..., ::-1].astype("float32"))
    with pytest.raises(TypeError, match="An image is Pillow's"):
        V.hflip([[1]])


def test_a_transform_of_several_parts():
    class Shift(V.BaseTransform):
        def _get_params(self, inputs):
            return len(inputs)

        def _apply_image(self, image):
            return image + self.params

        _apply_mask = _apply_image

    assert Shift(["image", "boxes", "mask"])((1, 2, 3, 4)) == (5, 2, 7, 4)
    before, after = V.RandomPerspective().get_params(30, 20, 0.4)
    assert before == CORNERS and (abs(np.subtract(before, after)) <= (6, 4)).all()
