"""A call of each public tensor function, with what NumPy or SciPy gives for it."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.spatial
import scipy.special


class Case(NamedTuple):
    """A call in which arrays stand for tensors. The oracle takes those arrays, in order."""

    name: str
    oracle: Callable[..., Any]
    args: tuple
    kwargs: dict
    # False where the result jumps, or ignores gradients on purpose.
    is_smooth: bool


CASES: list[Case] = []


def case(name, oracle, *args, smooth=True, **kwargs):
    CASES.append(Case(name, oracle, args, kwargs, smooth))


def same_as(module, names, *args, smooth=True):
    """Add cases whose oracle has the same name, or the one after a colon, and arguments."""
    for entry in names.split():
        name, _, theirs = entry.partition(":")
        function = getattr(module, theirs or name.rpartition(".")[2])
        case(name, lambda *_, function=function: function(*args), *args, smooth=smooth)


def gives(*values):
    """Return an oracle of fixed results, in which a list stands for an array."""
    return lambda *_: [np.array(value) if isinstance(value, list) else value for value in values]


def written(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def combined(ufunc, x, index, value):
    x = x.copy()
    ufunc.at(x, index, value)
    return x


rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 3, 4))
CUBE, V, W = rng.normal(size=(2, 3, 4)), rng.normal(size=4), rng.normal(size=4)
UNIT, Z = rng.uniform(0.1, 0.9, (3, 4)), X + 1j * Y
INT, DIVISOR = rng.integers(-20, 20, (3, 4)), rng.integers(1, 6, (3, 4))
MASK, ROWS, ALONG = X > 0, np.array([2, 0, 2]), rng.integers(0, 4, (3, 2))
EDGES = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1e300, 1e-310])
GAPS, TIES = written(X, (1, 2), np.nan), np.array([2, 2, 5, 1, 5, 5, 1])
ROW = np.arange(3)[:, None]

# Creation.
case("to_tensor", lambda: np.float32([1.5, 2]), [1.5, 2])
case("as_tensor", lambda: np.int32([1, 2]), [1, 2], "int32")
case("asarray", lambda x: np.float32(x), X, dtype="float32", smooth=False)
case("zeros", lambda: np.zeros((2, 3), "f"), 2, 3)
case("ones", lambda: np.ones(2, "i"), [2], "int32")
case("full", lambda: np.full(2, 7, "f"), [2], 7)
case(
    "full",
    lambda shape, value: np.full(shape, value),
    np.array([2, 1]),
    V[:1],
    "float64",
    smooth=False,
)
same_as(np, "zeros_like ones_like clone:copy assign:copy positive", X)
same_as(np, "full_like", X, 2.5)
case("arange", lambda: np.arange(7, -3, -3), 7, -3, -3)
case("arange", lambda: np.arange(0, 1, 0.3, "f"), 0, 1, 0.3)
case("arange", np.arange, np.array(1), np.array(9), np.array(3))
case("range", lambda: np.float32([1, 3, 5]), 1, 5, 2)
case("linspace", lambda: np.linspace(-1, 2, 5, dtype="f"), -1, 2, 5)
case("logspace", lambda: np.float32([1, 2, 4]), 0, 2, 3, 2)
case("eye", lambda: np.eye(2, 3, dtype="f"), 2, 3)
case("meshgrid", np.meshgrid, V, W[:2], indexing="xy")
case("meshgrid", lambda *v: np.meshgrid(*v, indexing="ij"), [V, W[:2]])
case("cast", lambda x: x.astype("i"), X * 5, "int32")

# Element by element.
same_as(
    np, "abs neg:negative sign floor ceil trunc round square reciprocal exp expm1 sin cos tan", X
)
same_as(np, "sinh cosh tanh atan:arctan asinh:arcsinh sinc deg2rad rad2deg i0", X)
same_as(np, "sqrt log log1p log2 log10 asin:arcsin acos:arccos atanh:arctanh", UNIT)
same_as(np, "acosh:arccosh", UNIT + 1)
same_as(np, "add subtract multiply divide maximum minimum fmax fmin hypot logaddexp", X, V)
same_as(np, "copysign atan2:arctan2 heaviside nextafter remainder floor_divide", X, Y)
same_as(np, "remainder floor_divide gcd lcm bitwise_and bitwise_or bitwise_xor", INT, DIVISOR)
same_as(np, "bitwise_left_shift:left_shift bitwise_right_shift:right_shift", INT, DIVISOR)
same_as(np, "pow:power", UNIT, X)
same_as(np, "ldexp", X, DIVISOR)
same_as(np, "round", X, 2, smooth=False)
same_as(np, "clip", X, -0.5, UNIT)
same_as(np, "nan_to_num signbit isnan isinf isfinite isposinf isneginf", EDGES, smooth=False)
same_as(np, "asinh:arcsinh acosh:arccosh atan:arctan log2 trunc sinh", EDGES, smooth=False)
same_as(np, "fmax fmin maximum logaddexp isclose", EDGES, EDGES[:, None], smooth=False)
same_as(np, "hypot", EDGES[1:], EDGES[1:, None], smooth=False)
same_as(scipy.special, "erf sigmoid:expit i0e i1 i1e lgamma:gammaln digamma", X)
same_as(scipy.special, "erfinv logit", UNIT)
same_as(scipy.special, "multigammaln", UNIT + 2, 3)
case("polygamma", lambda x: scipy.special.polygamma(2, x), UNIT, 2)
case("gammainc", lambda a, x: scipy.special.gammainc(a, x), DIVISOR, UNIT)
case("gammaincc", lambda a, x: scipy.special.gammaincc(a, x), DIVISOR, UNIT)
case("add", lambda x, y: x + 2 * y, X, Y, alpha=2)
case("divide", lambda x, y: np.trunc(x / y).astype("i8"), INT, DIVISOR, rounding_mode="trunc")
case("add_n", np.add, [X, Y])
case("scale", lambda x: (x + 1) * 3, X, 3, 1, False)
case("increment", lambda: np.float32([3]), lambda paddle: paddle.ones([1]), 2)
case("lerp", lambda x, y, w: x + w * (y - x), X, Y, UNIT)
case("frac", lambda x: np.modf(x)[0], X * 3)
case(
    "frexp",
    lambda x: [part * 1.0 for part in np.frexp(x)],
    np.append(EDGES[3:], [8, 8 - 2e-15]),
    smooth=False,
)
case("rsqrt", lambda x: x**-0.5, UNIT)
case("stanh", lambda x: 3 * np.tanh(2 * x), X, 2, 3)
case(
    "bitwise_right_shift",
    lambda x, y: (x.view("u8") >> y.view("u8")).view("i8"),
    INT,
    DIVISOR - 1,
    False,
)

# Logic and complex numbers.
same_as(np, "equal not_equal less less_equal greater greater_equal", INT % 6, DIVISOR)
same_as(np, "logical_and logical_or logical_xor", INT % 2, DIVISOR % 2)
same_as(np, "logical_not bitwise_not:invert", MASK)
same_as(np, "allclose equal_all:array_equal", X, X + 1e-9)
case("is_empty", gives(False), X)
for question in ("is_tensor", "is_floating_point", "is_complex", "is_integer"):
    case(question, gives(question in ("is_tensor", "is_floating_point")), X)
same_as(np, "real imag conj angle isreal abs sign exp sqrt", Z)
case("complex", gives(Z), X, Y)
case("polar", lambda r, a: r * np.exp(1j * a), UNIT, X)
case("as_real", gives(np.stack([X, Y], -1)), Z)
case("as_complex", gives(Z), np.stack([X, Y], -1))

# Along axes.
same_as(np, "sum mean prod max min argmax argmin cumsum cumprod median", CUBE, 1)
same_as(np, "sum mean max argmax cumsum median", CUBE)
same_as(np, "all any count_nonzero sum", MASK, 0)
same_as(np, "nansum nanmean nanmedian median", GAPS, 1, smooth=False)
same_as(np, "quantile", CUBE, [0.2, 0.7], 2)
same_as(np, "nanquantile quantile", GAPS, 0.3, 1, smooth=False)
for method in ("lower", "higher", "nearest", "midpoint"):
    case(
        "quantile",
        lambda x, m=method: np.quantile(x, 0.3, (0, 2), method=m, keepdims=True),
        CUBE,
        0.3,
        [0, 2],
        True,
        method,
    )
case("median", lambda x: (np.sort(x)[:, 1], np.argsort(x)[:, 1]), X, 1, mode="min")
case("var", lambda x: x.var((0, 2), ddof=1, keepdims=True), CUBE, [0, 2], keepdim=True)
case("std", lambda x: x.std(1), X, 1, False)
same_as(scipy.special, "logsumexp", X * 500, 1)
same_as(scipy.special, "softmax", X, 0)
case("softmax", lambda x: scipy.special.softmax(x, 0), CUBE)
case("reduce_as", lambda x, _: x.sum((0, 1)), CUBE, V)
case("logcumsumexp", lambda x: np.logaddexp.accumulate(x, 1), X * 5, 1)
case("cummax", gives([2, 2, 5, 5, 5, 5, 5], [0, 1, 2, 2, 4, 5, 5]), TIES)
case("cummin", gives([2, 2, 2, 1, 1, 1, 1], [0, 1, 1, 3, 3, 3, 6]), TIES)
case("diff", lambda x, y: np.diff(x, 2, 0, prepend=y), X, 2, 0, Y)
same_as(np, "trapezoid", X, V)
case("cumulative_trapezoid", lambda y: np.cumsum(y[:, 1:] + y[:, :-1], 1), X, dx=2.0)
same_as(np, "sort argsort", CUBE, 1)
case("msort", lambda x: np.sort(x, 0), X)
case("argsort", gives([2, 4, 5, 0, 1, 3, 6]), TIES, descending=True)
case("topk", lambda x: (-np.sort(-x, 0)[:2], np.argsort(-x, 0)[:2]), X, 2, 0)
case("kthvalue", lambda x: (np.sort(x)[:, 2], np.argsort(x)[:, 2]), X, 3)
case("mode", gives(5, 5), TIES)
same_as(np, "searchsorted", np.sort(EDGES), EDGES)
case("bucketize", lambda x, s: np.searchsorted(s, x, "right"), TIES, np.sort(TIES), right=True)
same_as(np, "isin", INT, TIES)
same_as(np, "unique", TIES, True, True, True)
same_as(np, "unique", np.stack([TIES, TIES // 4], 1), True, True, True, 0)
case(
    "unique_consecutive",
    gives([2, 5, 1, 5, 1], [0, 0, 1, 2, 3, 3, 4], [2, 1, 1, 2, 1]),
    TIES,
    True,
    True,
)
same_as(np, "bincount", TIES)
same_as(np, "bincount", ROWS, V[:3], 5)
case("histogram", lambda x: np.histogram(x, 4, (-1, 1))[0], X, 4, -1, 1)
same_as(np, "histogram_bin_edges", X, 3, smooth=False)
case(
    "histogramdd", lambda x: np.histogramdd(x, 2, density=True), X.T, 2, density=True, smooth=False
)

# Shapes.
case("shape", gives([3, 4]), X)
case("rank", gives(np.int32(2)), X)
case("numel", gives(12), X)
case("broadcast_shape", gives(2, 3), [2, 1], [3])
case("broadcast_shapes", gives(4, 2, 3), [2, 1], [3], [4, 1, 1])
case("reshape", lambda x: x.reshape(2, 12), CUBE, [0, -1])
case("view", lambda x: x.reshape(2, 6), X, 2, 6)
case("view", lambda x: x.view("i"), X, "int32")
case("view_as", lambda x, y: x.reshape(y.shape), X, Y.T)
case("flatten", lambda x: x.reshape(6, 4), CUBE, 0, 1)
case("unflatten", lambda x: x.reshape(3, 2, 2), X, 1, [-1, 2])
case("squeeze", lambda x: x[:, 0], X[None, :1], [1, 2])
case("unsqueeze", lambda x: x[None, :, :, None], X, [0, -1])
same_as(np, "ravel t:transpose matrix_transpose atleast_1d atleast_2d atleast_3d", X)
same_as(np, "transpose permute:transpose", CUBE, [2, 0, 1])
same_as(np, "moveaxis transpose:swapaxes", CUBE, 0, 2)
same_as(np, "flip", CUBE, [0, 2])
same_as(np, "rot90", CUBE, 3, [1, 2])
same_as(np, "roll", CUBE, [1, -5], [1, 2])
same_as(np, "tile", X, [2, 1, 2])
case("expand", lambda x: np.broadcast_to(x, (2, 4)), V, [2, -1])
case("expand_as", lambda x, y: x + 0 * y, V, X)
case("broadcast_tensors", np.broadcast_arrays, [V, X])
case("slice", lambda x: x[1:, :-1], X, [0, 1], [1, 0], [9, -1])
case("strided_slice", lambda x: x[:, 3:0:-2], X, [1], [3], [0], [-2])
case("narrow", lambda x: x[:, 1:3], X, 1, -3, 2)
case("crop", lambda x: x[1:, 1:3], X, [-1, 2], [1, 1])
case("unfold", lambda x: np.stack([x[:2].T, x[1:].T]), X, 0, 2, 1)
case("as_strided", lambda x: x.T[1:3], X, [2, 3], [1, 4], 8)
same_as(np, "concat stack", [X, Y], 1)
same_as(np, "hstack vstack dstack column_stack", [V, W])
case("split", lambda x: np.split(x, [1], 1), X, [1, -1], 1)
same_as(np, "chunk:split split", X, 2, 1)
same_as(np, "tensor_split:array_split", X, 3, 1)
same_as(np, "hsplit vsplit dsplit", CUBE, [1])
case("unbind", lambda x: list(x.T), X, 1)
case("unstack", list, X)

# By index.
same_as(np, "where", MASK, X, V)
same_as(np, "nonzero:argwhere argwhere", MASK)
same_as(np, "gather:take index_select:take", X, ROWS, 1)
same_as(np, "take", X, INT % 12)
same_as(np, "take_along_axis", X, ALONG, 1)
same_as(np, "repeat_interleave:repeat", X, ROWS, 0)
same_as(np, "repeat_interleave:repeat", X, 2, 1)
case("take", lambda x, i: x.take(i, mode="wrap"), X, INT, "wrap")
case("masked_select", lambda x, mask: x[mask], X, MASK)
case("gather_nd", lambda x, i: x[i[:, 0], i[:, 1]], CUBE, ALONG % 2)
case("index_sample", lambda x, i: x[ROW, i], X, ALONG)
case("multiplex", lambda x, y, i: np.where(i, y, x), [X, Y], ROWS[:, None] // 2)
case("shard_index", gives([-1, -1, 1, -1, 1, 1, -1]), TIES, 8, 2, 1)
case("masked_fill", lambda x, mask: written(x, mask, 3), X, MASK, 3)
case("masked_scatter", lambda x, m, y: written(x, m, y.ravel()[: m.sum()]), X, MASK, Y)
case("scatter", written, X, ROWS, Y)
case("scatter", lambda x, i, y: combined(np.add, written(x, i, 0), i, y), X, ROWS, Y, False)
case("scatter_nd_add", lambda x, i, y: combined(np.add, x, i[:, 0], y), X, -ROWS[:, None], Y)
case("scatter_nd_add", lambda x, _, y: x + y.sum(0), X, np.zeros((2, 0), "i"), CUBE)
case("scatter_nd", lambda i, y: combined(np.add, 0 * y, i[:, 0], y), ROWS[:, None], Y, [3, 4])
case("put_along_axis", lambda x, i: written(x, (ROW, i), 9), X, ALONG, 9, 1)
case(
    "put_along_axis",
    gives([3.0, 5.0]),
    np.array([9.0, 5]),
    ROWS * 0,
    np.array([1.0, 2, 6]),
    0,
    "mean",
    False,
)
case("scatter_add", lambda x, i, y: combined(np.add, x, (ROW, i), y[:, :2]), X, 1, ALONG, Y)
for reduce, ufunc in (("prod", np.multiply), ("amax", np.maximum), ("amin", np.minimum)):
    case(
        "scatter_reduce",
        lambda x, i, y, f=ufunc: combined(f, x, (ROW, i), y),
        X,
        1,
        ALONG,
        Y[:, :2],
        reduce,
    )
case("index_add", lambda x, i, y: combined(np.add, x, (..., i), y), X, ROWS, 1, Y[:, :3])
case("index_fill", lambda x, i: written(x, (..., i), 7), X, ROWS, 1, 7)
case("index_put", lambda x, i, j, y: combined(np.add, x, (i, j), y), X, [ROWS, ROWS], V[:3], True)
case("slice_scatter", lambda x, y: written(x, np.s_[:, ::2], y), X, Y[:, :2], [1], [0], [4], [2])
case("select_scatter", lambda x, y: written(x, (..., 1), y), X, V[:3], 1, 1)

# Matrices and products.
same_as(np, "tril triu diag diagflat", X, 1)
same_as(np, "diag diag_embed:diag", V, -1)
same_as(np, "diagonal trace", CUBE, -1, 2, 1)
same_as(np, "vander", V, 3)
case("tril_indices", lambda: np.array([[1, 2, 2], [0, 0, 1]]), 3, 3, -1)
case("triu_indices", lambda: np.array([[0, 0, 1], [0, 1, 1]]), 2)
case("diagonal_scatter", lambda x, y: written(x, ([0, 1, 2], [1, 2, 3]), y), X, V[:3], 1)
case("block_diag", scipy.linalg.block_diag, [X, V])
case("cartesian_prod", lambda *v: np.array(list(itertools.product(*v))), [V, W])
case("combinations", lambda v: np.array(list(itertools.combinations(v, 2))), V)
same_as(np, "matmul mm:matmul kron", CUBE, Y.T)
same_as(np, "mv:matmul inner outer", X, V)
same_as(np, "dot", V, W)
same_as(np, "vecdot", Z, Z[::-1])
same_as(np, "bmm:matmul", CUBE, CUBE.mT)
same_as(np, "tensordot", CUBE, Y.T, [[1, 2], [1, 0]])
same_as(np, "einsum", "bij,kj,k->ib", CUBE, Y, V[:3])
case("cross", lambda x, y: np.cross(x, y, axis=0), X, Y)
case("addmm", lambda b, x, y: 2 * b + 3 * x @ y, V, X.T, Y, 2, 3)
case("baddbmm", lambda b, x, y: b + x @ y, V, CUBE.mT, CUBE)

# Linear algebra.
A = rng.normal(size=(2, 3, 3)) + 2 * np.eye(3)
C = A + 1j * rng.normal(size=A.shape)
POSITIVE = A @ A.mT
LOWER = np.linalg.cholesky(POSITIVE)
LU, PIVOTS = scipy.linalg.lu_factor(X[:, :3])
(REFLECTORS, TAU), _ = scipy.linalg.qr(X.T, mode="raw")
for square in (A, C):
    same_as(np.linalg, "linalg.inv linalg.det linalg.cond", square)
    same_as(np.linalg, "linalg.solve", square, X.astype(square.dtype))
for matrix in (X, X.T, Z, Z.T):
    same_as(np.linalg, "linalg.qr linalg.pinv linalg.svdvals linalg.matrix_rank", matrix)
    case(
        "linalg.lu",
        lambda x: (scipy.linalg.lu_factor(x)[0], scipy.linalg.lu_factor(x)[1] + 1),
        matrix,
    )
# These have gradients only along symmetric changes, or none for a phase: see test_linalg.py.
same_as(np.linalg, "linalg.cholesky linalg.eigh linalg.eigvalsh", POSITIVE, smooth=False)
same_as(np.linalg, "linalg.eig linalg.eigvals", C, smooth=False)
same_as(np.linalg, "linalg.svd", X, False)
same_as(np.linalg, "linalg.matrix_power", A, -3)
same_as(np.linalg, "linalg.multi_dot", [V, X.T, Y, Y.T])
same_as(scipy.linalg, "linalg.matrix_exp:expm", A)
same_as(np, "linalg.cov linalg.corrcoef", X)
case(
    "linalg.cov",
    lambda x, f, a: np.cov(x.T, fweights=f, aweights=a),
    X,
    False,
    True,
    ROWS + 1,
    UNIT[:, 0],
)
case("linalg.slogdet", lambda x: np.stack(np.linalg.slogdet(x)), A - 3)
case("linalg.triangular_solve", lambda a, b: np.linalg.solve(np.triu(a).mT, b), C, Z, True, True)
case("linalg.cholesky_solve", lambda b, _: np.linalg.solve(POSITIVE, b), X, LOWER)
case("linalg.cholesky_inverse", gives(np.linalg.inv(POSITIVE)), LOWER.mT, True)
case("linalg.lu_unpack", gives(scipy.linalg.lu(X[:, :3])), LU, PIVOTS + 1)
case("linalg.lu_solve", gives(np.linalg.solve(X[:, :3], Y)), Y, LU, PIVOTS + 1)
case("linalg.lu_solve", gives(np.linalg.solve(X[:, :3].T, Y)), Y, LU, PIVOTS + 1, "T")
case("linalg.lstsq", lambda x, y: np.linalg.lstsq(x, y), X.T, Y.T, driver="gelsd")
case("linalg.householder_product", gives(np.linalg.qr(X.T)[0]), REFLECTORS, TAU)
case(
    "linalg.ormqr",
    gives(np.linalg.qr(X.T, "complete")[0].T @ Y.T),
    REFLECTORS,
    TAU,
    Y.T,
    True,
    True,
)
for order in (0, 0.5, 1, 2, 3, np.inf, -np.inf):
    case("linalg.vector_norm", lambda x, n=order: np.linalg.norm(x, n, 1), X, order, 1)
for order in ("fro", "nuc", 1, -1, 2, -2, np.inf):
    same_as(np.linalg, "linalg.matrix_norm:norm", CUBE, order, (2, 0))
same_as(np.linalg, "norm", CUBE)
case("dist", lambda x, y: abs(x - y).sum(), X, Y, 1)
same_as(scipy.spatial.distance, "cdist", X, Y)
same_as(scipy.spatial.distance, "pdist", X)
case("renorm", lambda x: x / np.maximum(np.linalg.norm(x, axis=0), 1), X, 2, 1, 1.0)
case("fill_diagonal_tensor", lambda x, v: written(x, ([0, 1, 2], [1, 2, 3]), v), X, V[:3], 1)
