"""Write `exports.zip`: small models as PaddlePaddle exports them, and what it computes for them.

    python make_exports.py PYTHON_WITH_PADDLE_3.3 PYTHON_WITH_PADDLE_2.6

Run it after adding a model; the tests only read the zip. The first Paddle writes PIR and the second
the older format. Each also runs the model eagerly, on inputs of two sizes.
"""

import io
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F
from paddle.vision import ops

MODELS = {}
SIZES = [{"n": 2, "h": 8, "w": 12}, {"n": 3, "h": 12, "w": 8}]
IMAGES = "n 4 h w"


def model(function, *inputs, **layers):
    """An input is its sizes, with letters for those that vary, and ``<limit`` for integers."""
    MODELS[function.__name__] = function, inputs, layers


def batch_norm(channels):
    layer = nn.BatchNorm2D(channels)
    for tensor in (layer.weight, layer.bias, layer._mean, layer._variance):
        tensor.set_value(paddle.rand([channels]) + 0.5)
    return layer


def classifier(net, x):
    x = net.stem(x)
    x = x + net.block(x) * net.gate(x)
    return F.softmax(net.head(F.max_pool2d(x, 2).mean([2, 3])))


model(
    classifier,
    "n 3 h w",
    stem=lambda: nn.Sequential(nn.Conv2D(3, 8, 3, 2, 1), batch_norm(8), nn.Hardswish()),
    block=lambda: nn.Sequential(nn.Conv2D(8, 8, 3, 1, 1, groups=8), batch_norm(8), nn.ReLU6()),
    gate=lambda: nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(8, 8, 1), nn.Hardsigmoid()),
    head=lambda: nn.Sequential(nn.Dropout(0.2, mode="downscale_in_infer"), nn.Linear(8, 5)),
)


def segmenter(net, x):
    near = net.down(x)
    far = net.deeper(near) * 1.5 + 0.25
    joined = paddle.concat([near, F.interpolate(far, scale_factor=2)], 1)
    return net.up(joined), F.interpolate(far, paddle.shape(x)[2:], mode="bilinear").argmax(1)


model(
    segmenter,
    "n 3 h w",
    down=lambda: nn.Sequential(nn.Conv2D(3, 4, 3, 2, 1, bias_attr=False), batch_norm(4), nn.ReLU()),
    deeper=lambda: nn.Conv2D(4, 4, 3, 2, 1),
    up=lambda: nn.Sequential(nn.Conv2DTranspose(8, 2, 2, 2), batch_norm(2), nn.Sigmoid()),
)


def transformer(net, ids):
    length = paddle.shape(ids)[1]
    x = net.words(ids) + net.places(paddle.arange(length))
    mask = paddle.triu(paddle.full([length, length], -1e4), 1)
    mask = mask + (ids == 0).astype("float32").unsqueeze([1, 2]) * -2.0
    return paddle.matmul(net.encoder(x, mask), net.words.weight, transpose_y=True)[:, -1]


model(
    transformer,
    "n w <20",
    words=lambda: nn.Embedding(20, 8, padding_idx=0),
    places=lambda: nn.Embedding(16, 8),
    encoder=lambda: nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"),
)


def recurrent(net, x, lengths):
    y, (hidden, memory) = net.lstm(x)
    return y, hidden, memory, *net.gru(x, sequence_length=lengths + 1), *net.plain(x)


model(
    recurrent,
    "n w 3",
    "n <8",
    lstm=lambda: nn.LSTM(3, 4, 2, "bidirect"),
    gru=lambda: nn.GRU(3, 4, direction="bidirect"),
    plain=lambda: nn.SimpleRNN(3, 4),
)


def cell_in_a_loop(net, x):
    return net.cell(x)


model(cell_in_a_loop, "n w 3", cell=lambda: nn.RNN(nn.GRUCell(3, 4)))


def branches(net, x):
    if paddle.shape(x)[0] > 2:
        y = net.linear(x)
        if y.abs().sum() > 0:
            y = y * 2 + x[2]
    else:
        y = x[:1] - 1
    return y


model(branches, "n 4", linear=lambda: nn.Linear(4, 4))


def loops(net, x):
    rows, trip, y = [], paddle.zeros([], "int64"), x
    while trip < paddle.shape(x)[0]:
        y = paddle.tanh(net.linear(y))
        rows.append(y)
        trip += 1
    return y, paddle.concat(rows), paddle.stack(rows, 1), rows[1]


model(loops, "n 4", linear=lambda: nn.Linear(4, 4))


def ragged(net, x):
    rows, trip = [], paddle.zeros([], "int64")
    while trip < paddle.shape(x)[0]:
        best = x[trip][x[trip] > 0]
        if paddle.shape(best)[0] > 4:
            best = best.topk(5)[0]
        rows.append(best.unsqueeze(1))
        trip += 1
    return paddle.concat(rows), rows[-1]


model(ragged, "n w")


def generation(net, ids):
    scores = paddle.zeros([paddle.shape(ids)[0], 8])
    while paddle.shape(ids)[1] < 6:
        best, word = net.words(ids).sum(1).topk(1)
        scores[:, paddle.shape(ids)[1]] = best[:, 0]
        ids = paddle.concat([ids, word], 1)
    return ids, scores


model(generation, "n 2 <9", words=lambda: nn.Embedding(9, 9))


def suppression(net, corners, scores):
    low = F.sigmoid(corners[:, :, :2])
    boxes, scores = paddle.concat([low, low + F.sigmoid(corners[:, :, 2:])], 2), F.sigmoid(scores)
    soft = ops.matrix_nms(boxes, scores, 0.4, 0.3, 6, 5, background_label=-1, return_index=True)
    hard = multiclass_nms(boxes, scores, 0.4, 6, 7, 0.4, True, 1.0, 1)
    none = multiclass_nms(boxes, scores, 2.0, 6, 7, 0.4, True, 1.0, -1)
    own = paddle.stack([boxes[0], boxes[1], boxes[0] / 2], 1), scores[0].T
    counts = paddle.stack(
        [paddle.shape(boxes)[1].astype("int32") - 3, paddle.full([], 3, "int32")]
    ).astype("int32")
    staged = multiclass_nms(*own, 0.3, -1, 5, 0.4, False, 1.0, 3, counts=counts)
    return *soft, *hard, *staged, none[0], none[2], ops.nms(boxes[0], 0.3)


model(suppression, "n w 4", "n 3 w")


def multiclass_nms(boxes, scores, *options, counts=None):
    if paddle.in_dynamic_mode() or paddle.__version__ >= "3":
        return paddle._C_ops.multiclass_nms3(boxes, scores, counts, *options)
    helper = paddle.base.layer_helper.LayerHelper("multiclass_nms3")
    results = [helper.create_variable_for_type_inference(x) for x in ("float32", "int32", "int32")]
    names = "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label"
    outputs = dict(zip(["Out", "Index", "NmsRoisNum"], results))
    inputs, attrs = {"BBoxes": boxes, "Scores": scores}, dict(zip(names.split(), options))
    inputs |= {} if counts is None else {"RoisNum": counts}
    helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=attrs)
    return results


def anchors(net, x, sizes):
    boxes, scores = ops.yolo_box(x, sizes.astype("int32") + 64, [10, 13, 16, 30], 2, 0.3, 8)
    priors, spread = ops.prior_box(x[:, :, ::4, ::4], x, [2.0], [4.0], [2.0], flip=True)
    priors, spread = priors.reshape([-1, 4]), spread.reshape([-1, 4])
    coded = ops.box_coder(priors, spread, priors.unsqueeze(0), "decode_center_size")
    return boxes[:, ::9], scores[:, ::9], priors, coded


model(anchors, "n 14 w w", "n 2 <50")


def regions(net, x):
    cells = paddle.cumsum(F.sigmoid(x[0, :8]).reshape([-1, 2, 2]), 1) * 9
    shape = paddle.shape(x)
    grid = cells.reshape([shape[2], shape[3], 2, 4])
    size, spread = paddle.full([shape[0], 2], 24.0), paddle.ones_like(grid)
    options = {"post_nms_top_n": 4, "return_rois_num": True}
    rois, _, counts = ops.generate_proposals(x[:, :2], x[:, 2:] / 4, size, grid, spread, **options)
    levels, order, _ = ops.distribute_fpn_proposals(rois, 1, 2, 2, 7, rois_num=counts)
    moved = net.deform(x[:, :2], x[:, 2:, 1:, 1:])
    return rois, *levels, order, ops.roi_align(x[:, :2], rois, counts.reshape([-1]), 2, 0.5), moved


model(regions, "n 10 h w", deform=lambda: ops.DeformConv2D(2, 2, 2))


def elementwise(net, x):
    y, whole = F.sigmoid(x), (x * 9).astype("int64")
    functions = "abs acos asin atan ceil cos erf exp floor log log2 reciprocal round rsqrt sign sin"
    layers = """celu elu gelu hardshrink hardtanh leaky_relu log_sigmoid log_softmax mish selu silu
        softplus softshrink softsign swish tanhshrink thresholded_relu normalize"""
    return [
        *(getattr(paddle, name)(y) for name in functions.split()),
        *(getattr(F, name)(x * 3) for name in layers.split()),
        *(x**2, y**x, 2 - x, 1 / y, x.clip(-0.5, y.max()), x.maximum(y), x.minimum(y), x % y),
        *(whole * 3 + 1, whole.abs() // 2, whole % 4, whole / 2, paddle.add_n([x, y, y])),
        *((x > 0) & ~(x >= y), paddle.logical_xor(x < 0, x != y), paddle.where(x > 0, x, y)),
        *(paddle.atan2(x, y), paddle.lerp(x, y, 0.3), x.masked_fill(x > 0, 2.0), x.isnan()),
        *(F.gelu(x, True), F.prelu(x, y[0]), paddle.scale(x, 2.0, 1.0, False)),
    ]


model(elementwise, "n 3")


def reductions(net, x):
    return [
        *(x.sum(), x.mean([0, 2], True), x.max(1), x.min(), x.prod(1), x.amax(2), (x > 0).sum(2)),
        *((x > 0).any(1), (x > -1).all(), x.logsumexp(2), x.argmax(), x.argmin(1, True), x.std(2)),
        *(x.cumsum(2), x.cumprod(1), *x.topk(2, 1, False), x.argsort(2, True), x.sort(1)),
        *(paddle.linalg.norm(x, 1, 2), paddle.linalg.norm(x, "fro", [1, 2]), x.numel()),
        *(paddle.einsum("abc,adc->bd", x, x), paddle.bmm(x, x.transpose([0, 2, 1]))),
        *paddle.unique((x * 2).astype("int32"), True, True, True),
        paddle.fft.irfft2(paddle.fft.rfft2(x, norm="ortho")),
        paddle.searchsorted(x[0, 0].sort(), x[1, 0]),
    ]


model(reductions, "n 3 w")


def shapes(net, x):
    n, w = paddle.shape(x)[0], paddle.shape(x)[2]
    return [
        *(x.reshape([0, -1]), x.reshape([n * 2, w // 2, 4]), x.flatten(1), x[:, :1].squeeze(1)),
        *(x[:1].expand([n + 1, -1, -1]), x[:, :1].expand_as(x), x.tile([1, 2, 1]), x.flip([0, 2])),
        *(*x.split([1, -1], 1), *x.chunk(2, 2), *x.unbind(1), *paddle.unstack(x, 1), x.tril(1)),
        *(x.roll([1, -2], [1, 2]), x.repeat_interleave(2, 1), x.diagonal(0, 1, 2), paddle.eye(3)),
        *(F.pad(x, [1, 2], "reflect", data_format="NCL"), F.pad(x, [0, 0, 1, 0, 0, 2], value=3.0)),
        *(*paddle.meshgrid(x[0, 0], x[0, :, 0]), paddle.linspace(0, 1, 5), paddle.full_like(x, 2)),
        *(paddle.arange(0.5, 3, 0.5), paddle.to_tensor([[1, 2], [3, 4]]), paddle.ones([n, w - 1])),
        paddle.zeros([paddle.ceil(paddle.shape(x)[2].astype("float32") / 5).astype("int32")]),
    ]


model(shapes, "n 4 w")


def indexing(net, x, at):
    written = x.clone()
    written[:, 1:3, ::2] = 5.0
    written[0, -1] = x[1, 0]
    column, part = at[:, :, None], x[:, :2, :1].reshape([-1, 2, 1])
    return [
        *(
            x[-1],
            x[:, 1:-1, 2:],
            x[..., ::-2],
            x[:, None, -1, 1::3],
            x[:, :, : paddle.shape(x)[0]],
            written,
        ),
        *(x[:, at[0, 0]], x[:, at[0]], x[x > 1], x[at[0] % 2, at[1]], x.gather(at[0], 2)),
        *(
            x.gather_nd(at % 2),
            x.index_select(at[0], 1),
            x[:, 0].index_sample(at),
            F.one_hot(at, 4),
        ),
        *(part.take_along_axis(column % 2, 1), part.put_along_axis(column % 2, part, 1, "add")),
        *(paddle.scatter(x[0], at[0], x[1, :2], False), x.masked_select(x < 0), (x > 1).nonzero()),
        *(paddle.scatter_nd_add(x[0], column[0], x[1, :2]), F.sequence_mask(at, 5)),
    ]


model(indexing, "n 4 w", "n 2 <4")


def layers(net, x):
    small, turn = x[:1, :1], x[:1, 0, :2, :3].reshape([1, 2, 3])
    return [
        *(net.same(x), net.spaced(x), net.last(x.transpose([0, 2, 3, 1])), net.line(x[:, :, 0])),
        *(net.volume(x.unsqueeze(1)), net.wider(x[:1]), net.groups(x)[0], net.each(x)[0]),
        *(F.avg_pool2d(small, 3, 2, 1), F.avg_pool2d(small, 3, 2, 1, exclusive=False)),
        *(F.max_pool2d(small, 3, 2, ceil_mode=True), F.adaptive_avg_pool2d(small, [3, 5])),
        *(*F.adaptive_max_pool2d(small, 2, True), F.pixel_shuffle(x[:1], 2), F.unfold(small, 2, 2)),
        F.channel_shuffle(x[:1], 2),
        F.pad(small, [1, 2, 3, 0], "replicate"),
        F.interpolate(small, [5, 7]),
        F.interpolate(small, scale_factor=1.5, mode="bicubic"),
        F.interpolate(small, [5, 7], mode="bilinear", align_corners=True),
        F.interpolate(small, scale_factor=[0.5, 2], mode="bilinear", align_mode=1),
        F.grid_sample(small, F.affine_grid(turn, [1, 1, 3, 4])),
    ]


model(
    layers,
    IMAGES,
    same=lambda: nn.Conv2D(4, 2, 3, 2, "SAME"),
    spaced=lambda: nn.Conv2D(4, 2, 2, padding=[1, 0, 2, 1], dilation=2, groups=2),
    last=lambda: nn.Conv2D(4, 2, 3, data_format="NHWC"),
    line=lambda: nn.Conv1D(4, 2, 3),
    volume=lambda: nn.Conv3D(1, 1, 3),
    wider=lambda: nn.Conv2DTranspose(4, 1, 3, 2, 1, 1),
    groups=lambda: nn.GroupNorm(2, 4),
    each=lambda: nn.InstanceNorm2D(4),
)


def rarer(net, x, at):
    y, image = F.sigmoid(x[:, :3]), x.reshape([-1, 2, 2, 2])
    boxes, counts = paddle.to_tensor([[0.0, 0.0, 1.0, 1.0]]), paddle.to_tensor([1], "int32")
    results = [
        *(paddle.logit(y, 0.3), paddle.stanh(x), F.maxout(image, 2), paddle.mv(x, x[0])),
        *(paddle.cross(y, x[:, 3:6], 1), paddle.is_empty(x), paddle.diag_embed(y, 1)),
        *(paddle.crop(x, [2, 3], [0, 4]), paddle.trace(x, 1), paddle.dist(x, x * 2, 3)),
        *(paddle.bincount(at[0], minlength=9), paddle.bernoulli((x > 0).astype("float32"))),
        *(
            paddle.addmm(y, y, x[:2, :3].T @ y[:2], 0.5, 2.0),
            paddle.index_add(x, at[0], 1, y[:, :2]),
        ),
        F.max_unpool2d(*F.max_pool2d(image, 2, return_mask=True), 2),
        ops.roi_pool(image[:1], boxes, counts, 1),
    ]
    if paddle.__version__ >= "3":
        results += [paddle.isclose(x, x.round(), atol=0.2), at << at, -at >> at]
        results += [*paddle.cummax(x, 1), *paddle.cummin(x, 0)]
    return results


model(rarer, "n 8", "n 2 <8")


def refused(net, x):
    return paddle.linalg.det(x[:2, :2].reshape([2, 2])), paddle.kthvalue(x, 1)[0]


model(refused, "n 3")


class Net(nn.Layer):
    def __init__(self, function, layers):
        super().__init__()
        self.function = function
        for name, make in layers.items():
            self.add_sublayer(name, make())

    def forward(self, x, y=None):
        if y is None:
            return self.function(self, x)
        return self.function(self, x, y)


def example(description, sizes, draws):
    words, _, limit = description.partition("<")
    shape = [sizes.get(word) or int(word) for word in words.split()]
    return draws.randint(0, int(limit), shape) if limit else draws.randn(*shape).astype("float32")


def without_call_stacks(data):
    from paddle.base.proto import framework_pb2

    program = framework_pb2.ProgramDesc.FromString(data)
    for attribute in (a for block in program.blocks for op in block.ops for a in op.attrs):
        if attribute.name == "op_callstack":
            del attribute.strings[:]
    return program.SerializeToString()


def export(name, folder, suffix):
    function, inputs, layers = MODELS[name]
    paddle.seed(0)
    specs = [
        paddle.static.InputSpec(
            [int(word) if word.isdecimal() else None for word in each.partition("<")[0].split()],
            "int64" if "<" in each else "float32",
            f"x{position}",
        )
        for position, each in enumerate(inputs)
    ]
    net, prefix = Net(function, layers), f"{folder}/{suffix}/{name}"
    net.eval()
    paddle.jit.save(net, prefix, specs)
    arrays, draws = {}, np.random.RandomState(0)
    for run, sizes in enumerate(SIZES):
        given = [example(each, sizes, draws) for each in inputs]
        results = paddle.utils.flatten(net(*map(paddle.to_tensor, given)))
        arrays |= {f"{run} in {i}": array for i, array in enumerate(given)}
        arrays |= {f"{run} out {i}": np.array(x) for i, x in enumerate(results)}
    np.savez(f"{prefix}.npz", **arrays)


def main(pythons):
    with tempfile.TemporaryDirectory() as folder:
        for python, suffix in zip(pythons, ("json", "pdmodel")):
            subprocess.run([python, __file__, "--export", folder, suffix], check=True)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for path in sorted(Path(folder).glob("*/*")):
                if path.with_suffix(".npz").exists():
                    data = path.read_bytes()
                    data = without_call_stacks(data) if path.suffix == ".pdmodel" else data
                    archive.writestr(zipfile.ZipInfo(str(path.relative_to(folder))), data, 14)
    Path(__file__).with_name("exports.zip").write_bytes(packed.getvalue())


if __name__ == "__main__":
    if sys.argv[1] != "--export":
        sys.exit(main(sys.argv[1:]))
    for each in MODELS:
        try:
            export(each, *sys.argv[2:])
        except Exception as error:
            print(f"Paddle cannot export {each} as {sys.argv[3]}: {str(error)[-700:]}")
