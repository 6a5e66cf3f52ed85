"""The operations of detectors, against loops, other operations and finite differences."""

import tracemalloc

import numpy as np
import pytest
from function_checks import check_gradients
from modes import assert_same, captured, tensor
from scipy.ndimage import map_coordinates
from scipy.special import expit

import oarlock as paddle
from oarlock import nn, to_tensor as T
from oarlock.vision import ops

RANDOM = np.random.default_rng(0)
CORNERS = RANDOM.uniform(0, 6, (30, 2))
BOXES, SCORES = (
    np.hstack([CORNERS, CORNERS + RANDOM.uniform(1, 6, (30, 2))]),
    RANDOM.random((3, 30)),
)
IMAGES, COUNTS = RANDOM.standard_normal((2, 4, 13, 14)), T([1, 2], "int32")


def iou(a, b):
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)


def greedy(order, threshold, boxes=BOXES):
    kept = []
    for i in order:
        if all(iou(boxes[i], boxes[j]) <= threshold for j in kept):
            kept.append(int(i))
    return kept


def test_nms():
    boxes, scores, kinds = T(BOXES), T(SCORES[0]), np.arange(30) % 2
    order = np.argsort(-SCORES[0])
    assert ops.nms(boxes).tolist() == greedy(range(30), 0.3)
    assert ops.nms(boxes, 0.2, scores, top_k=4).tolist() == greedy(order, 0.2)[:4]
    want = greedy(order[kinds[order] == 0], 0.2) + greedy(order[kinds[order] == 1], 0.2)
    assert ops.nms(boxes, 0.2, scores, T(kinds), [0, 1]).tolist() == [i for i in order if i in want]
    assert ops.nms(boxes[:0]).tolist() == []


def test_the_kernel_that_detectors_call():
    settings = 0.3, 20, -1, 0.2, True, 1.0, 0
    rows, index, counts = paddle._C_ops.multiclass_nms3(
        T(BOXES[None]), T(SCORES[None]), None, *settings
    )
    orders = [[i for i in np.argsort(-s)[:20] if s[i] > 0.3] for s in SCORES]
    want = [(c, i) for c in (1, 2) for i in greedy(orders[c], 0.2)]
    assert_same(rows.numpy(), np.array([[c, SCORES[c, i], *BOXES[i]] for c, i in want]))
    assert index[:, 0].tolist() == [i for _, i in want] and counts.tolist() == [len(want)]
    named = "score_threshold", 0.3, "nms_top_k", 20, "keep_top_k", -1, "nms_threshold", 0.2
    each = T(BOXES[:, None].repeat(3, 1)), T(SCORES.T), T([30])
    # With a box for each class, Paddle gives a class's rows in the order of their positions.
    rows, index, _ = paddle._legacy_C_ops.multiclass_nms3(*each, *named)
    assert_same(rows.numpy(), np.array([[c, SCORES[c, i], *BOXES[i]] for c, i in sorted(want)]))
    assert index[:, 0].tolist() == [3 * i + c for c, i in sorted(want)]


def test_matrix_nms():
    order = np.argsort(-SCORES[0])
    worst = [
        max([iou(BOXES[i], BOXES[j]) for j in order[:n]], default=0) for n, i in enumerate(order)
    ]
    decay = [
        min([1, *((1 - iou(BOXES[i], BOXES[j])) / (1 - w) for j, w in zip(order[:n], worst))])
        for n, i in enumerate(order)
    ]
    want = np.sort(SCORES[0, order] * decay)[::-1][:9]
    given = T(BOXES[None]), T(SCORES[None, :1]), 0, 0, -1, 9
    rows, counts, index = ops.matrix_nms(*given, background_label=-1, return_index=True)
    assert_same(rows[:, 1].numpy(), want)
    assert counts.tolist() == [9] and rows[:, 2:].tolist() == BOXES[index[:, 0].numpy()].tolist()


def test_proposals():
    scores, anchors = T(SCORES[0].reshape(1, 1, 5, 6)), T(BOXES.reshape(5, 6, 1, 4))
    still = paddle.zeros([1, 4, 5, 6], "float64")
    boxes, own, counts = ops.generate_proposals(
        scores, still, T([[20.0, 20]]), anchors, anchors, 20, 5, 0.2, return_rois_num=True
    )
    want = greedy(np.argsort(-SCORES[0])[:20], 0.2)[:5]
    assert_same([boxes.numpy(), own[:, 0].numpy()], [BOXES[want], SCORES[0, want]])
    squares = T([[0.0, 0, side, side] for side in (500, 10, 230, 100)])
    levels, places, counts = ops.distribute_fpn_proposals(squares, 3, 5, 4, 224, rois_num=T([3, 1]))
    assert [x.tolist() for x in counts] == [[1, 1], [1, 0], [1, 0]]
    assert_same(paddle.concat(levels)[places[:, 0]], squares)


def test_boxes():
    priors, unit = T(BOXES[:2]), [0.1, 0.1, 0.2, 0.2]
    offsets = ops.box_coder(priors, unit, T(BOXES[2:5]))
    growth = (BOXES[2, 2:] - BOXES[2, :2]) / (BOXES[1, 2:] - BOXES[1, :2])
    assert_same(offsets[0, 1, 2:].numpy(), np.log(growth) / 0.2)
    assert_same(
        ops.box_coder(priors, unit, offsets, "decode_center_size")[:, 1].numpy(), BOXES[2:5]
    )
    boxes, variances = ops.prior_box(tensor(1, 1, 2, 5), tensor(1, 3, 20, 100), [4], [9], [4.0])
    want = [[28, 13, 32, 17], [26, 14, 34, 16], [27, 12, 33, 18]]
    assert_same(boxes[1, 1] * T([100.0, 20, 100, 20]), T(want, "float32"))
    assert_same(variances[0, 0, 0], T(unit))


@pytest.mark.parametrize("ratio", [-1, 2])
def test_roi_align(ratio):
    boxes = BOXES[:3] + 0.5
    got = ops.roi_align(T(IMAGES), T(boxes), COUNTS, (2, 3), sampling_ratio=ratio).numpy()
    for index, (image, (x1, y1, x2, y2)) in enumerate(zip([0, 1, 1], boxes - 0.5)):
        ny, nx = (
            (ratio, ratio) if ratio > 0 else np.ceil([(y2 - y1) / 2, (x2 - x1) / 3]).astype(int)
        )
        ys, xs = (
            np.linspace(a, b, 2 * n + 1)[1::2] for a, b, n in [(y1, y2, 2 * ny), (x1, x2, 3 * nx)]
        )
        samples = map_coordinates(IMAGES[image, 2], np.meshgrid(ys, xs, indexing="ij"), order=1)
        assert_same(got[index, 2], samples.reshape(2, ny, 3, nx).mean((1, 3)))
    assert ops.RoIAlign(2)(T(IMAGES), T(boxes[:0]), T([0, 0])).shape == [0, 4, 2, 2]


def test_the_poolings_of_whole_pixels():
    boxes, part = T([[2.0, 1, 7, 4], [0, 0, 1, 1], [40, 40, 50, 50]]), IMAGES[0, :, 1:5, 2:8]
    pooled = ops.RoIPool(2)(T(IMAGES), boxes, COUNTS)
    assert_same(pooled[0].numpy(), part.reshape(4, 2, 2, 2, 3).max((2, 4)))
    assert not pooled[2].any()
    means = part.reshape(4, 2, 2, 2, 3).mean((2, 4)).reshape(4, 4)
    assert_same(ops.PSRoIPool(2)(T(IMAGES), boxes, COUNTS)[0].flatten().numpy(), means.diagonal())
    for pool in (ops.roi_pool, ops.psroi_pool, ops.roi_align):
        check_gradients(
            lambda x, f=pool: [f(x, boxes[:1] / 2, T([1]), 2) ** 2], [IMAGES[:1, :, :3, :4]]
        )


def test_a_deformed_convolution():
    layer, x = ops.DeformConv2D(4, 6, (2, 3), (2, 1), 1, 1, 2, 2), tensor(2, 4, 7, 8)
    # Each tap of the first two channels moves one row down, and the mask doubles all.
    offset = paddle.zeros([2, 2, 6, 2, 4, 8])
    offset[:, 0, :, 0] = 1
    padded = nn.functional.pad(x, [1, 1, 1, 1])
    moved = paddle.concat([padded[:, :2].roll(-1, 2), padded[:, 2:]], 1)
    want = nn.functional.conv2d(2 * moved, layer.weight, layer.bias, (2, 1), groups=2)
    assert_same(layer(x, offset.flatten(1, 3), paddle.full([2, 12, 4, 8], 2.0)), want, atol=1e-5)
    arrays = [
        RANDOM.uniform(0.1, 0.9, shape) for shape in [(1, 1, 3, 2), (1, 4, 2, 2), (1, 1, 2, 1)]
    ]
    check_gradients(lambda *given: [ops.deform_conv2d(*given) ** 2], arrays)
    with pytest.raises(ValueError, match=r"offset must have the shape \[2, 24, 4, 8\]"):
        layer(x, x)


def test_yolo():
    x = RANDOM.standard_normal((1, 7, 2, 2))
    boxes, scores = ops.yolo_box(T(x), T([[32, 64]]), [6, 10], 2, 0, 8, clip_bbox=False)
    own = x[0, :, 1, 0]
    centre, sides = (expit(own[:2]) + (0, 1)) / 2, np.exp(own[2:4]) * (6, 10) / 16
    assert_same(
        boxes[0, 2].numpy(),
        np.hstack([centre - sides / 2, centre + sides / 2]) * np.tile([64, 32], 2),
    )
    assert_same(scores[0, 2].numpy(), expit(own[4]) * expit(own[5:]))

    def entropy(logits, target):
        return np.sum(np.logaddexp(0, logits) - logits * np.array(target))

    truth, labels = T(np.array([[[0.2, 0.9, 0.4, 0.5], [0, 0, 0, 0]]])), T([[1, 0]])
    place = entropy(own[:2], [0.4, 0.8]) + abs(own[2:4] - np.log([6.4 / 6, 8 / 10])).sum()
    want = 1.8 * place + entropy(own[5:], [0, 1]) + entropy(x[0, 4], [[0, 0], [1, 0]])
    loss = ops.yolo_loss(T(x), truth, labels, [50, 50, 6, 10], [1], 2, 1.0, 8, None, False)
    assert_same(loss.numpy(), np.array([want]))


@captured
def test_a_second_stage_converts(convert):
    def stage(x, boxes, scores):
        chosen = boxes[ops.nms(boxes, 0.2, scores)]
        return ops.roi_align(x, chosen, paddle.shape(chosen)[:1], 2)

    run = convert(stage)
    return [run(T(IMAGES[:1]), T(BOXES), T(scores)) for scores in SCORES[:2]]


def test_files(tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    pillow.new("RGB", (5, 3), (200, 100, 50)).save(tmp_path / "a.jpg", quality=100)
    data = ops.read_file(tmp_path / "a.jpg")
    assert bytes(data.tolist()) == (tmp_path / "a.jpg").read_bytes()
    np.testing.assert_allclose(ops.decode_jpeg(data)[:, 0, 0].numpy(), [200, 100, 50], atol=2)
    assert ops.decode_jpeg(data, "gray").shape == [1, 3, 5]


@pytest.mark.parametrize("ratio", [-1, 2])
def test_roi_align_reads_many_boxes_a_few_at_a_time(ratio, monkeypatch):
    draw = np.random.RandomState(0)
    corners = draw.uniform(-2, 12, (60, 2))
    boxes = T(np.hstack([corners, corners + draw.uniform(0, 5, (60, 2)) ** 2]), "float64")
    x, weights = T(draw.randn(2, 8, 30, 30), stop_gradient=False), T(draw.randn(60, 8, 3, 3))

    def pooled():
        tracemalloc.start()
        y = ops.roi_align(x, boxes, T([25, 35]), 3, sampling_ratio=ratio)
        found = [y, *paddle.grad(y, x, weights)]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found, peak

    whole, large = pooled()
    monkeypatch.setattr(ops.regions, "_MOST_READ", 8000)
    parts, small = pooled()
    assert_same(parts, whole)
    assert ratio > 0 or small < large / 3
