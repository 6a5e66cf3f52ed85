"""A call of each public functional, with what NumPy or SciPy gives for it."""

import functional_oracles as oracle
import numpy as np
from function_cases import Case
from numpy.linalg import norm
from scipy import stats
from scipy.special import erf, expit, huber, log_expit, log_softmax, softmax, xlogy

import oarlock as paddle
import oarlock.nn.functional as F

CASES: list[Case] = []


def case(name, wanted, *args, smooth=True, **kwargs):
    CASES.append(Case(name, wanted, args, kwargs, smooth))


rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape)


def relu(x):
    return np.maximum(x, 0)


def cosine(x, y):
    return (x * y).sum(1) / norm(x, axis=1) / norm(y, axis=1)


def binary_entropy(p, label):
    return -label * np.log(p) - (1 - label) * np.log(1 - p)


X, Y, Z = normal(3, 3, 4) * 2
UNIT, CHANCES, WEIGHTS = rng.uniform(0.1, 0.9, (3, 4)), softmax(Y, 1), rng.uniform(0.5, 2, 4)
LABELS, ROWS, SIGNS = np.array([3, 0, 1]), np.arange(3), np.where(Z > 0, 1, -1)
HOT = np.eye(4)[LABELS]
SPATIAL = {1: normal(2, 4, 6), 2: normal(2, 4, 6, 4), 3: normal(1, 4, 4, 6, 4)}
IMAGES = SPATIAL[2]
CHANNEL = WEIGHTS[:, None, None]

# Activations.
case("relu", relu, X)
case("relu6", lambda x: x.clip(0, 6), X * 3)
case("leaky_relu", lambda x: np.maximum(x, x / 5), X, 0.2)
case("prelu", lambda x, w: np.where(x > 0, x, x * CHANNEL), IMAGES, WEIGHTS)
case("rrelu", lambda x: np.maximum(x, x * 0.3), X, 0.2, 0.4, False)
case("thresholded_relu", lambda x: np.where(x > 0.5, x, -1), X, 0.5, -1.0)
case("elu", lambda x: np.where(x > 0, x, 2 * np.expm1(x)), X, 2.0)
case("celu", lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2)), X, 2.0)
case("selu", lambda x: 3 * np.where(x > 0, x, 2 * np.expm1(x)), X, 3.0, 2.0)
case("gelu", lambda x: x * (1 + erf(x / 2**0.5)) / 2, X)
case("gelu", lambda x: x * expit((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)), X, True)
case("silu", lambda x: x * expit(x), X)
case("swish", lambda x: x * expit(x), X)
case("mish", lambda x: x * np.tanh(np.logaddexp(0, x)), X)
case("softplus", lambda x: np.where(2 * x > 3, x, np.logaddexp(0, 2 * x) / 2), X, 2, 3)
case("log_sigmoid", log_expit, X * 400)
case("log_sigmoid", log_expit, X)
case("sigmoid", expit, X)
case("tanh", np.tanh, X)
case("softsign", lambda x: x / (1 + abs(x)), X)
case("tanhshrink", lambda x: x - np.tanh(x), X)
case("hardtanh", lambda x: x.clip(-0.5, 2), X, -0.5, 2)
case("hardsigmoid", lambda x: (x / 4 + 0.3).clip(0, 1), X, 0.25, 0.3)
case("hardswish", lambda x: x * (x + 3).clip(0, 6) / 6, X)
case("hardshrink", lambda x: x * (abs(x) > 1), X, 1.0)
case("softshrink", lambda x: x - x.clip(-1, 1), X, 1.0)
case("maxout", lambda x: np.maximum(x[:, ::2], x[:, 1::2]), IMAGES, 2)
case("glu", lambda x: x[:, :2] * expit(x[:, 2:]), X)
case("swiglu", lambda x, y: x * expit(x) * y, X, Y)
case("softmax", lambda x: softmax(x, 0), X + 1000, 0)
case("log_softmax", lambda x: log_softmax(x, -1), X * 400)

# Linear maps, labels and similarities.
case("linear", lambda x, w, b: x @ w + b, SPATIAL[1], normal(6, 4), WEIGHTS)
case("bilinear", lambda x, y, w: np.einsum("ni,kij,nj->nk", x, w, y), X, Y, normal(2, 4, 4))
case("embedding", lambda i, w: w[i] * (i != 2)[..., None], np.array([[0, 2], [0, 1]]), X, -1)
case("one_hot", lambda i: np.float32(HOT), LABELS, 4)
case("one_hot", lambda i: np.float32(HOT), LABELS)
case("label_smooth", lambda x: x * 0.8 + 0.05, HOT, epsilon=0.2)
case("sequence_mask", lambda n: np.int64(np.arange(4) < n[:, None]), LABELS, 4)
case(
    "gather_tree",
    lambda *_: np.array([[[2, 2]], [[4, 3]], [[5, 6]]]),
    np.arange(1, 7).reshape(3, 1, 2),
    np.array([[[0, 0]], [[1, 1]], [[1, 0]]]),
)
case("cosine_similarity", cosine, X, Y)
case("pairwise_distance", lambda x, y: norm(x - y + 1e-6, 3, 1), X, Y, 3.0)
case("normalize", lambda x: x / abs(x).sum(0), X, 1, 0)
case("dropout", lambda x: x * 0.75, X, 0.25, training=False, mode="downscale_in_infer")

# Padding and rearranging.
for mode, theirs in (
    ("constant", "constant"),
    ("reflect", "reflect"),
    ("replicate", "edge"),
    ("circular", "wrap"),
):
    case(
        "pad",
        lambda x, m=theirs: np.pad(x, [(0, 0), (0, 0), (3, 0), (1, 2)], m),
        IMAGES,
        [1, 2, 3, 0],
        mode,
    )
case("pad", lambda x: np.pad(x[1:], [(0, 2), (3, 0)], constant_values=7), X, [-1, 2, 3, 0], value=7)
case(
    "zeropad2d", lambda x: np.pad(x, [(0, 0), (3, 0), (1, 2), (0, 0)]), IMAGES, [1, 2, 3, 0], "NHWC"
)
SQUARES = IMAGES.reshape(2, 1, 2, 2, 6, 4).transpose(0, 1, 4, 2, 5, 3).reshape(2, 1, 12, 8)
case("pixel_shuffle", lambda x: SQUARES, IMAGES, 2)
case("pixel_unshuffle", lambda x: IMAGES, SQUARES, 2)
case("channel_shuffle", lambda x: x[:, [0, 2, 1, 3]], IMAGES, 2)
case(
    "temporal_shift",
    lambda x: np.array([[0 * x[0, 0], x[1, 1], *x[0, 2:]], [x[0, 0], 0 * x[0, 0], *x[1, 2:]]]),
    IMAGES,
    2,
)
PATCHES = oracle.windows(IMAGES, 2, 2, 1).transpose(0, 1, 4, 5, 2, 3).reshape(2, 16, 12)
case("unfold", lambda x: PATCHES, IMAGES, 2, 2, 1)
case("fold", lambda x: IMAGES, PATCHES, [6, 4], 2, 2, 1)

# Convolutions and pooling.
for rank, x in SPATIAL.items():
    kernel = normal(4, 2, *[2] * rank)
    case(f"conv{rank}d", lambda *a: oracle.conv(*a, 2, 1, 2, 2), x, kernel, WEIGHTS, 2, 1, 2, 2)
    case(
        f"conv{rank}d_transpose",
        lambda *a: oracle.conv_transpose(*a, 2, 1),
        x,
        kernel,
        WEIGHTS[:2],
        2,
        1,
    )
    case(f"max_pool{rank}d", lambda x: oracle.pooled(np.max, x, 3, 2, 1, -np.inf), x, 3, 2, 1)
    case(f"avg_pool{rank}d", lambda x: oracle.pooled(np.nanmean, x, 3, 2, 1, np.nan), x, 3, 2, 1)
    case(
        f"avg_pool{rank}d",
        lambda x: oracle.pooled(np.mean, x, 3, 2, 1),
        x,
        3,
        2,
        1,
        exclusive=False,
    )
    maxima = [
        part.numpy()
        for part in getattr(F, f"max_pool{rank}d")(
            paddle.to_tensor(x, place="cpu"), 2, return_mask=True
        )
    ]
    case(f"max_unpool{rank}d", lambda *_, x=x: oracle.only_maxima(x), *maxima, 2)
    for count in (2, 5):
        case(
            f"adaptive_avg_pool{rank}d", lambda x, n=count: oracle.adaptive(np.mean, x, n), x, count
        )
        case(
            f"adaptive_max_pool{rank}d", lambda x, n=count: oracle.adaptive(np.max, x, n), x, count
        )
    if rank < 3:
        case(f"lp_pool{rank}d", lambda x: oracle.pooled(np.sum, x * x, 2, 2) ** 0.5, x, 2, 2)
    if rank > 1:
        case(
            f"fractional_max_pool{rank}d",
            lambda x: oracle.between_edges(np.max, x, lambda _: [(0, 2), (2, 3), (3, 5)]),
            normal(1, 2, *[5] * rank),
            3,
            random_u=0.3,
        )
case(
    "conv2d",
    lambda x, w, b: np.moveaxis(oracle.conv(IMAGES, w, b, 1, 1), 1, 3),
    np.moveaxis(IMAGES, 1, 3),
    normal(4, 4, 3, 3),
    WEIGHTS,
    padding="SAME",
    data_format="NHWC",
)
case(
    "max_pool1d",
    lambda x: np.stack([x[..., :4].max(2), x[..., 4:].max(2)], 2),
    SPATIAL[1],
    4,
    ceil_mode=True,
)

# Resampling. CUBIC holds Keys' weights for enlarging two pixels to three.
CUBIC = np.array([[1 + 25 / 288, 0.5, -25 / 288], [-25 / 288, 0.5, 1 + 25 / 288]])
case("interpolate", lambda x: x.repeat(2, 2).repeat(2, 3), IMAGES, scale_factor=2)
case("interpolate", lambda x: oracle.zoomed(x, [9, 3], False), IMAGES, [9, 3], mode="bilinear")
case("interpolate", lambda x: oracle.adaptive(np.mean, x, 3), IMAGES, [3, 3], mode="area")
case("interpolate", lambda x: x @ CUBIC, normal(1, 1, 1, 2), [1, 3], None, "bicubic")
case(
    "upsample",
    lambda x: oracle.zoomed(x, [5, 3, 7], True),
    SPATIAL[3],
    [5, 3, 7],
    None,
    "trilinear",
    True,
)
CORNERS = np.array([[[-1, -1, 1], [1, -1, 1]], [[-1, 1, 1], [1, 1, 1]]])
case("affine_grid", lambda t: np.einsum("hwk,nck->nhwc", CORNERS, t), normal(3, 2, 3), [3, 1, 2, 2])
for mode, theirs in (("zeros", "grid-constant"), ("border", "nearest"), ("reflection", "mirror")):
    case(
        "grid_sample",
        lambda x, g, m=theirs: oracle.sampled(x, g, m),
        IMAGES,
        normal(2, 3, 3, 2),
        padding_mode=mode,
    )

# Normalisation and attention.
case(
    "batch_norm",
    lambda x: oracle.standardised(x, (0, 2, 3)),
    IMAGES,
    lambda p: p.zeros([4], "float64"),
    lambda p: p.ones([4], "float64"),
    training=True,
)
case(
    "batch_norm",
    lambda x, w, b: (x - 1) / (4 + 1e-5) ** 0.5 * w + b,
    X,
    lambda p: p.ones([4], "float64"),
    lambda p: p.full([4], 4, "float64"),
    WEIGHTS,
    Y[0],
)
case("layer_norm", lambda x, w, b: oracle.standardised(x, 1) * w + b, X, 4, WEIGHTS, Y[0])
case(
    "rms_norm", lambda x, w: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * w, X, [4], WEIGHTS
)
case(
    "instance_norm",
    lambda x, w: oracle.standardised(x, (2, 3)) * CHANNEL,
    IMAGES,
    None,
    None,
    WEIGHTS,
)
case(
    "group_norm", lambda x: oracle.standardised(x.reshape(2, 2, -1), 2).reshape(x.shape), IMAGES, 2
)
NEAR = abs(np.arange(4) - np.arange(4)[:, None]) <= 1
case("local_response_norm", lambda x: x / (1 + 0.6 * NEAR @ x**2 / 3) ** 0.75, SPATIAL[1], 3, 0.6)
QKV, FUTURE = tuple(normal(3, 2, 3, 2, 4)), np.triu(np.full((3, 3), -np.inf), 1)
case("scaled_dot_product_attention", oracle.attention, *QKV, normal(2, 1, 3, 3))
case("scaled_dot_product_attention", lambda *a: oracle.attention(*a, FUTURE), *QKV, is_causal=True)
case("scaled_dot_product_attention", lambda *a: oracle.attention(*a[:3], FUTURE), *QKV, FUTURE == 0)

# Losses over classes.
SURPRISE = -log_softmax(X, 1)
PICKED = SURPRISE[ROWS, LABELS]
case("cross_entropy", lambda *_: PICKED.mean(), X, LABELS)
case("cross_entropy", lambda *_: PICKED[:2].mean(), X, np.array([[3], [0], [-100]]))
case("cross_entropy", lambda *_: np.average(PICKED, weights=WEIGHTS[LABELS]), X, LABELS, WEIGHTS)
case("cross_entropy", lambda *_: PICKED, X.T, LABELS, axis=0, reduction="none")
case(
    "cross_entropy",
    lambda *_: (SURPRISE * CHANCES).sum(),
    X,
    CHANCES,
    soft_label=True,
    reduction="sum",
)
case(
    "cross_entropy",
    lambda *_: (SURPRISE * (HOT * 0.8 + 0.05)).sum(1).mean(),
    X,
    LABELS,
    label_smoothing=0.2,
)
case("cross_entropy", lambda *_: PICKED.mean(), softmax(X, 1), LABELS, use_softmax=False)
case("softmax_with_cross_entropy", lambda *_: PICKED[:, None], X, LABELS[:, None])
case("nll_loss", lambda x, i, w: -x[ROWS, i] * w[i] * (i != 0), X, LABELS, WEIGHTS, 0, "none")
case(
    "margin_cross_entropy",
    lambda x, i: -log_softmax(2 * np.cos(np.arccos(x) + HOT / 2), 1)[ROWS, i].mean(),
    UNIT,
    LABELS,
    scale=2.0,
)
case(
    "multi_margin_loss", lambda x, i: (relu(1 - x[ROWS, i, None] + x) * (1 - HOT)).mean(), X, LABELS
)
case(
    "multi_label_margin_loss",
    lambda x, _: relu(1 - x[0, [3, 0], None] + x[0, 1:3]).sum() / 4,
    X[:1],
    np.array([[3, 0, -1, 1]]),
)
case(
    "dice_loss",
    lambda x, i: (1 - 2 * x[ROWS, LABELS] / (2 + 1e-5)).mean(),
    CHANCES,
    LABELS[:, None],
)
case(
    "npair_loss",
    lambda x, y, _: -np.diag(log_softmax(x @ y.T, 1)).mean() + (x * x + y * y).sum() / 12,
    X,
    Y,
    LABELS,
    1.0,
)
case(
    "hsigmoid_loss",
    lambda x, _, w: -log_expit(x @ w[[0, 2]].T * [1, -1]).sum(1, keepdims=True),
    X,
    np.array([2, 2, 2]),
    4,
    Y,
)
case(
    "adaptive_log_softmax_with_loss",
    lambda x, i, head, a, b: (
        picked := log_softmax(x @ head, 1)[:, 2] + log_softmax(x @ a @ b, 1)[:, 1],
        -picked.mean(),
    ),
    X,
    np.array([3, 3, 3]),
    Y.T,
    [[normal(4, 2), normal(2, 3)]],
    [2, 5],
)
case(
    "ctc_loss",
    lambda x, *_: np.array([oracle.ctc(x[:, 0], [1, 1]), oracle.ctc(x[:3, 1], [2])]),
    normal(4, 2, 3),
    np.array([[1, 1], [2, 0]]),
    np.array([4, 3]),
    np.array([2, 1]),
    reduction="none",
)
case(
    "rnnt_loss",
    lambda x, *_: oracle.transducer(x[0], [1, 2]) + oracle.transducer(x[1, :2], [2]),
    normal(2, 3, 3, 3),
    np.array([[1, 2], [2, 0]]),
    np.array([3, 2]),
    np.array([2, 1]),
    0,
    0.0,
    "sum",
)

# Other losses.
case("square_error_cost", lambda x, y: (x - y) ** 2, X, Y)
case("mse_loss", lambda x, y: ((x - y) ** 2).mean(), X, Y)
case("l1_loss", lambda x, y: abs(x - y).sum(), X, Y, "sum")
case("smooth_l1_loss", lambda x, y: huber(2, x - y), X, Y, "none", 2.0)
case(
    "binary_cross_entropy",
    lambda x, y, w: (binary_entropy(x, y) * w).mean(),
    UNIT,
    CHANCES,
    WEIGHTS,
)
case(
    "binary_cross_entropy_with_logits",
    lambda x, y, w: -w * y * log_expit(x) - (1 - y) * log_expit(-x),
    X,
    UNIT,
    None,
    "none",
    WEIGHTS,
)
case(
    "sigmoid_focal_loss",
    lambda x, y: (binary_entropy(expit(x), y) * (expit(x) - y) ** 2 * (0.75 - y / 2)).sum(),
    X,
    HOT,
)
case("log_loss", binary_entropy, UNIT, CHANCES, 0.0)
case("kl_div", lambda x, y: (xlogy(y, y) - y * x).sum() / 3, X, CHANCES, "batchmean")
case("poisson_nll_loss", lambda x, y: (np.exp(x) - x * y).mean(), X, UNIT)
case("gaussian_nll_loss", lambda x, y, v: -stats.norm.logpdf(y, x, v**0.5).mean(), X, Y, UNIT, True)
case("soft_margin_loss", lambda x, y: -log_expit(x * y).mean(), X, SIGNS)
case("multi_label_soft_margin_loss", lambda x, y: binary_entropy(expit(x), y).mean(), X, HOT)
case("margin_ranking_loss", lambda x, y, s: relu(0.5 - s * (x - y)).mean(), X, Y, SIGNS, 0.5)
case("hinge_embedding_loss", lambda x, s: np.where(s > 0, x, relu(1 - x)).mean(), X, SIGNS)
case(
    "cosine_embedding_loss",
    lambda x, y, s: np.where(s > 0, 1 - cosine(x, y), relu(cosine(x, y) + 0.9)).mean(),
    X,
    Y,
    np.array([1, -1, 1]),
    -0.9,
)
for name in ("triplet_margin_loss", "triplet_margin_with_distance_loss"):
    case(
        name,
        lambda x, y, z: relu(norm(x - y + 1e-6, axis=1) - norm(x - z + 1e-6, axis=1) + 3).mean(),
        X,
        Y,
        Z,
        margin=3.0,
    )
