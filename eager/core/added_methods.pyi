# Written by .ci/write_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code=override
import builtins
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

from oarlock.eager.autodiff.interface import GradientHookHandle
from oarlock.eager.core.numbers import Size
from oarlock.eager.core.places import Place, PlaceLike
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.helpers import ShapeLike
from oarlock.ir.dtypes import DTypeLike
import oarlock.eager.autodiff.interface as _interface
import oarlock.eager.core.conversion as _conversion
import oarlock.eager.exports.memory_methods as _memory_methods
import oarlock.eager.exports.methods as _methods
import oarlock.eager.nn_ops.activations as _activations
import oarlock.eager.ops.arithmetic as _arithmetic
import oarlock.eager.ops.complex_numbers as _complex_numbers
import oarlock.eager.ops.creation as _creation
import oarlock.eager.ops.cumulative as _cumulative
import oarlock.eager.ops.decompositions as _decompositions
import oarlock.eager.ops.elementwise as _elementwise
import oarlock.eager.ops.gathering as _gathering
import oarlock.eager.ops.in_place as _in_place
import oarlock.eager.ops.joining as _joining
import oarlock.eager.ops.logic as _logic
import oarlock.eager.ops.matrices as _matrices
import oarlock.eager.ops.norms as _norms
import oarlock.eager.ops.ordering as _ordering
import oarlock.eager.ops.products as _products
import oarlock.eager.ops.reduction as _reduction
import oarlock.eager.ops.sampling as _sampling
import oarlock.eager.ops.scattering as _scattering
import oarlock.eager.ops.shapes as _shapes
import oarlock.eager.ops.solving as _solving
import oarlock.eager.ops.special as _special
import oarlock.eager.ops.statistics as _statistics
import oarlock.eager.ops.trigonometry as _trigonometry

class AddedMethods:
    @property
    def T(self) -> Tensor:
        """A view with the axes in reverse order."""
    def __abs__(self, name: str | None = None) -> Tensor:
        """Return the magnitude of each element."""
    def __add__(self, other: object) -> Tensor: ...
    def __and__(self, other: object) -> Tensor: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def __deepcopy__(self, memo: dict[builtins.int, object]) -> Tensor: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]: ...
    def __eq__(self, other: object) -> Tensor: ...
    def __floordiv__(self, other: object) -> Tensor: ...
    def __format__(self, spec: str) -> str: ...
    def __ge__(self, other: object) -> Tensor: ...
    def __getitem__(self, index: object) -> Tensor:
        """Return ``x[index]``."""
    def __gt__(self, other: object) -> Tensor: ...
    def __init__(self, data: object = (), dtype: DTypeLike | None = None, place: PlaceLike = None) -> None: ...
    def __invert__(self, name: str | None = None) -> Tensor:
        """Return ``~x``."""
    def __iter__(self) -> Iterator[Tensor]: ...
    def __le__(self, other: object) -> Tensor: ...
    def __lshift__(self, other: object) -> Tensor: ...
    def __lt__(self, other: object) -> Tensor: ...
    def __matmul__(self, other: object) -> Tensor: ...
    def __mod__(self, other: object) -> Tensor: ...
    def __mul__(self, other: object) -> Tensor: ...
    def __ne__(self, other: object) -> Tensor: ...
    def __neg__(self, name: str | None = None) -> Tensor:
        """Return ``-x``."""
    def __or__(self, other: object) -> Tensor: ...
    def __pos__(self) -> Tensor: ...
    def __pow__(self, other: object) -> Tensor: ...
    def __radd__(self, other: object) -> Tensor: ...
    def __rand__(self, other: object) -> Tensor: ...
    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]: ...
    def __repr__(self) -> str:
        """Return the text of a tensor, laid out as Paddle's."""
    def __rfloordiv__(self, other: object) -> Tensor: ...
    def __rlshift__(self, other: object) -> Tensor: ...
    def __rmatmul__(self, other: object) -> Tensor: ...
    def __rmod__(self, other: object) -> Tensor: ...
    def __rmul__(self, other: object) -> Tensor: ...
    def __ror__(self, other: object) -> Tensor: ...
    def __rpow__(self, other: object) -> Tensor: ...
    def __rrshift__(self, other: object) -> Tensor: ...
    def __rshift__(self, other: object) -> Tensor: ...
    def __rsub__(self, other: object) -> Tensor: ...
    def __rtruediv__(self, other: object) -> Tensor: ...
    def __rxor__(self, other: object) -> Tensor: ...
    def __setitem__(self, index: object, value: object) -> None:
        """Do ``x[index] = value``."""
    def __setstate__(self, state: Any) -> None: ...
    def __sub__(self, other: object) -> Tensor: ...
    def __truediv__(self, other: object) -> Tensor: ...
    def __xor__(self, other: object) -> Tensor: ...
    abs = _arithmetic.abs
    abs_ = _arithmetic.abs
    acos = _trigonometry.acos
    acos_ = _trigonometry.acos
    acosh = _trigonometry.acosh
    acosh_ = _trigonometry.acosh
    add = _arithmetic.add
    add_ = _arithmetic.add
    addmm = _products.addmm
    addmm_ = _products.addmm
    all = _reduction.all
    allclose = _logic.allclose
    amax = _reduction.max
    amin = _reduction.min
    angle = _complex_numbers.angle
    any = _reduction.any
    apply = _methods.apply
    apply_ = _methods.apply_
    argmax = _reduction.argmax
    argmin = _reduction.argmin
    argsort = _ordering.argsort
    argwhere = _gathering.argwhere
    as_complex = _complex_numbers.as_complex
    as_real = _complex_numbers.as_real
    as_strided = _shapes.as_strided
    asin = _trigonometry.asin
    asin_ = _trigonometry.asin
    asinh = _trigonometry.asinh
    asinh_ = _trigonometry.asinh
    assign = _creation.assign
    astype = _methods.astype
    atan = _trigonometry.atan
    atan2 = _trigonometry.atan2
    atan_ = _trigonometry.atan
    atanh = _trigonometry.atanh
    atanh_ = _trigonometry.atanh
    atleast_1d = _shapes.atleast_1d
    atleast_2d = _shapes.atleast_2d
    atleast_3d = _shapes.atleast_3d
    backward = _interface._backward
    baddbmm = _products.baddbmm
    baddbmm_ = _products.baddbmm
    bernoulli = _sampling.bernoulli
    bernoulli_ = _in_place.bernoulli_
    def bfloat16(self) -> Tensor:
        """Return this tensor as bfloat16; itself if it is already so."""
    bincount = _statistics.bincount
    binomial = _special.binomial
    bitwise_and = _arithmetic.bitwise_and
    bitwise_and_ = _arithmetic.bitwise_and
    bitwise_invert = _arithmetic.bitwise_not
    bitwise_invert_ = _arithmetic.bitwise_not
    bitwise_left_shift = _logic.bitwise_left_shift
    bitwise_left_shift_ = _logic.bitwise_left_shift
    bitwise_not = _arithmetic.bitwise_not
    bitwise_not_ = _arithmetic.bitwise_not
    bitwise_or = _arithmetic.bitwise_or
    bitwise_or_ = _arithmetic.bitwise_or
    bitwise_right_shift = _logic.bitwise_right_shift
    bitwise_right_shift_ = _logic.bitwise_right_shift
    bitwise_xor = _arithmetic.bitwise_xor
    bitwise_xor_ = _arithmetic.bitwise_xor
    bmm = _products.bmm
    def bool(self) -> Tensor:
        """Return this tensor as bool; itself if it is already so."""
    @overload
    def broadcast_to(self, shape: ShapeLike, name: str | None = None) -> Tensor:
        """Return `x` repeated to `shape`, in which -1 keeps a size."""
    @overload
    def broadcast_to(self, *shape: builtins.int, name: str | None = None) -> Tensor: ...
    bucketize = _ordering.bucketize
    def byte(self) -> Tensor:
        """Return this tensor as uint8; itself if it is already so."""
    cast = _creation.cast
    cast_ = _creation.cast
    cauchy_ = _in_place.cauchy_
    cdist = _norms.cdist
    def cdouble(self) -> Tensor:
        """Return this tensor as complex128; itself if it is already so."""
    ceil = _elementwise.ceil
    ceil_ = _elementwise.ceil
    def cfloat(self) -> Tensor:
        """Return this tensor as complex64; itself if it is already so."""
    def char(self) -> Tensor:
        """Return this tensor as int8; itself if it is already so."""
    cholesky = _decompositions.cholesky
    cholesky_inverse = _solving.cholesky_inverse
    cholesky_solve = _solving.cholesky_solve
    chunk = _joining.chunk
    clamp = _elementwise.clip
    clamp_ = _elementwise.clip
    clear_grad = _interface.clear_grad
    clear_gradient = _interface.clear_grad
    clip = _elementwise.clip
    clip_ = _elementwise.clip
    clone = _methods.clone
    combinations = _matrices.combinations
    def complex128(self) -> Tensor:
        """Return this tensor as complex128; itself if it is already so."""
    def complex64(self) -> Tensor:
        """Return this tensor as complex64; itself if it is already so."""
    cond = _norms.cond
    conj = _complex_numbers.conj
    contiguous = _methods.contiguous
    copy_ = _methods.copy_
    copysign = _elementwise.copysign
    copysign_ = _elementwise.copysign
    corrcoef = _solving.corrcoef
    cos = _trigonometry.cos
    cos_ = _trigonometry.cos
    cosh = _trigonometry.cosh
    cosh_ = _trigonometry.cosh
    count_nonzero = _reduction.count_nonzero
    cov = _solving.cov
    cpu = _methods.cpu
    crop = _shapes.crop
    cross = _products.cross
    cuda = _methods.cuda
    cummax = _cumulative.cummax
    cummin = _cumulative.cummin
    cumprod = _cumulative.cumprod
    cumprod_ = _cumulative.cumprod
    cumsum = _cumulative.cumsum
    cumsum_ = _cumulative.cumsum
    cumulative_trapezoid = _cumulative.cumulative_trapezoid
    @property
    def data(self) -> Tensor:
        """This tensor's memory, without its history."""
    @data.setter
    def data(self, new: Tensor) -> None: ...
    data_ptr = _memory_methods.data_ptr
    deg2rad = _trigonometry.deg2rad
    det = _solving.det
    detach = _methods.detach
    detach_ = _methods.detach_
    @property
    def device(self) -> Place:
        """The device that holds the data."""
    diag = _matrices.diag
    diag_embed = _matrices.diag_embed
    diagflat = _matrices.diagflat
    diagonal = _matrices.diagonal
    diagonal_scatter = _matrices.diagonal_scatter
    diff = _cumulative.diff
    digamma = _special.digamma
    digamma_ = _special.digamma
    dim = _methods.dim
    dist = _norms.dist
    div = _arithmetic.divide
    div_ = _arithmetic.divide
    divide = _arithmetic.divide
    divide_ = _arithmetic.divide
    dot = _products.dot
    def double(self) -> Tensor:
        """Return this tensor as float64; itself if it is already so."""
    dsplit = _joining.dsplit
    eig = _decompositions.eig
    eigh = _decompositions.eigh
    eigvals = _decompositions.eigvals
    eigvalsh = _decompositions.eigvalsh
    element_size = _methods.element_size
    empty_like = _creation.zeros_like
    eq = _arithmetic.equal
    equal = _arithmetic.equal
    equal_ = _arithmetic.equal
    equal_all = _logic.equal_all
    erf = _elementwise.erf
    erf_ = _elementwise.erf
    erfinv = _special.erfinv
    erfinv_ = _special.erfinv
    exp = _elementwise.exp
    exp_ = _elementwise.exp
    @overload
    def expand(self, shape: ShapeLike, name: str | None = None) -> Tensor:
        """Return `x` repeated to `shape`, in which -1 keeps a size."""
    @overload
    def expand(self, *shape: builtins.int, name: str | None = None) -> Tensor: ...
    expand_as = _shapes.expand_as
    expm1 = _elementwise.expm1
    expm1_ = _elementwise.expm1
    exponential_ = _in_place.exponential_
    fill_ = _methods.fill_
    fill_diagonal_ = _methods.fill_diagonal_
    fill_diagonal_tensor = _methods.fill_diagonal_tensor
    fill_diagonal_tensor_ = _methods.fill_diagonal_tensor_
    flatten = _shapes.flatten
    flatten_ = _shapes.flatten
    flip = _shapes.flip
    def float(self) -> Tensor:
        """Return this tensor as float32; itself if it is already so."""
    def float16(self) -> Tensor:
        """Return this tensor as float16; itself if it is already so."""
    def float32(self) -> Tensor:
        """Return this tensor as float32; itself if it is already so."""
    def float64(self) -> Tensor:
        """Return this tensor as float64; itself if it is already so."""
    floor = _elementwise.floor
    floor_ = _elementwise.floor
    floor_divide = _arithmetic.floor_divide
    floor_divide_ = _arithmetic.floor_divide
    floor_mod = _arithmetic.remainder
    floor_mod_ = _arithmetic.remainder
    fmax = _elementwise.fmax
    fmin = _elementwise.fmin
    frac = _elementwise.frac
    frac_ = _elementwise.frac
    frexp = _elementwise.frexp
    full_like = _creation.full_like
    gammainc = _special.gammainc
    gammainc_ = _special.gammainc
    gammaincc = _special.gammaincc
    gammaincc_ = _special.gammaincc
    gammaln = _special.lgamma
    gammaln_ = _special.lgamma
    gather = _gathering.gather
    gather_nd = _gathering.gather_nd
    gcd = _elementwise.gcd
    gcd_ = _elementwise.gcd
    ge = _logic.greater_equal
    geometric_ = _in_place.geometric_
    ger = _products.outer
    get_device = _memory_methods.get_device
    get_strides = _memory_methods.stride
    get_tensor = _memory_methods.get_tensor
    @property
    def grad(self) -> Tensor | None:
        """What `backward` has accumulated, or None."""
    @grad.setter
    def grad(self, gradient: Tensor | None) -> None: ...
    gradient = _methods.gradient
    greater = _logic.greater_than
    greater_equal = _logic.greater_equal
    greater_equal_ = _logic.greater_equal
    greater_than = _logic.greater_than
    greater_than_ = _logic.greater_than
    gt = _logic.greater_than
    def half(self) -> Tensor:
        """Return this tensor as float16; itself if it is already so."""
    heaviside = _elementwise.heaviside
    histogram = _statistics.histogram
    histogram_bin_edges = _statistics.histogram_bin_edges
    histogramdd = _statistics.histogramdd
    householder_product = _decompositions.householder_product
    hsplit = _joining.hsplit
    hypot = _elementwise.hypot
    hypot_ = _elementwise.hypot
    i0 = _special.i0
    i0_ = _special.i0
    i0e = _special.i0e
    i1 = _special.i1
    i1e = _special.i1e
    imag = _complex_numbers.imag
    increment = _elementwise.increment
    index_add = _scattering.index_add
    index_add_ = _scattering.index_add
    index_fill = _scattering.index_fill
    index_fill_ = _scattering.index_fill
    index_put = _scattering.index_put
    index_put_ = _scattering.index_put
    index_sample = _gathering.index_sample
    index_select = _gathering.index_select
    inner = _products.inner
    def int(self) -> Tensor:
        """Return this tensor as int32; itself if it is already so."""
    def int16(self) -> Tensor:
        """Return this tensor as int16; itself if it is already so."""
    def int32(self) -> Tensor:
        """Return this tensor as int32; itself if it is already so."""
    def int64(self) -> Tensor:
        """Return this tensor as int64; itself if it is already so."""
    def int8(self) -> Tensor:
        """Return this tensor as int8; itself if it is already so."""
    inv = _solving.inv
    inverse = _solving.inv
    is_complex = _logic.is_complex
    is_contiguous = _methods.is_contiguous
    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the data is on a GPU."""
    is_dense = _memory_methods.is_dense
    is_dist = _memory_methods.is_sparse
    is_empty = _logic.is_empty
    is_floating_point = _logic.is_floating_point
    is_integer = _logic.is_integer
    is_selected_rows = _memory_methods.is_sparse
    is_sparse = _memory_methods.is_sparse
    is_sparse_coo = _memory_methods.is_sparse
    is_sparse_csr = _memory_methods.is_sparse
    is_tensor = _logic.is_tensor
    isclose = _logic.isclose
    isfinite = _logic.isfinite
    isin = _ordering.isin
    isinf = _logic.isinf
    isnan = _logic.isnan
    isneginf = _logic.isneginf
    isposinf = _logic.isposinf
    isreal = _complex_numbers.isreal
    @property
    def itemsize(self) -> builtins.int:
        """The number of bytes in one element."""
    kron = _products.kron
    kthvalue = _ordering.kthvalue
    lcm = _elementwise.lcm
    lcm_ = _elementwise.lcm
    ldexp = _elementwise.ldexp
    ldexp_ = _elementwise.ldexp
    le = _arithmetic.less_equal
    lerp = _elementwise.lerp
    lerp_ = _elementwise.lerp
    less = _arithmetic.less_than
    less_ = _arithmetic.less_than
    less_equal = _arithmetic.less_equal
    less_equal_ = _arithmetic.less_equal
    less_than = _arithmetic.less_than
    less_than_ = _arithmetic.less_than
    lgamma = _special.lgamma
    lgamma_ = _special.lgamma
    log = _elementwise.log
    log10 = _elementwise.log10
    log10_ = _elementwise.log10
    log1p = _elementwise.log1p
    log1p_ = _elementwise.log1p
    log2 = _elementwise.log2
    log2_ = _elementwise.log2
    log_ = _elementwise.log
    log_normal_ = _in_place.log_normal_
    logaddexp = _elementwise.logaddexp
    logcumsumexp = _cumulative.logcumsumexp
    logical_and = _logic.logical_and
    logical_and_ = _logic.logical_and
    logical_not = _logic.logical_not
    logical_not_ = _logic.logical_not
    logical_or = _logic.logical_or
    logical_or_ = _logic.logical_or
    logical_xor = _logic.logical_xor
    logical_xor_ = _logic.logical_xor
    logit = _elementwise.logit
    logit_ = _elementwise.logit
    logsumexp = _reduction.logsumexp
    def long(self) -> Tensor:
        """Return this tensor as int64; itself if it is already so."""
    lstsq = _solving.lstsq
    lt = _arithmetic.less_than
    lu = _decompositions.lu
    lu_solve = _solving.lu_solve
    lu_unpack = _decompositions.lu_unpack
    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
    masked_fill = _scattering.masked_fill
    masked_fill_ = _scattering.masked_fill
    masked_scatter = _scattering.masked_scatter
    masked_scatter_ = _scattering.masked_scatter
    masked_select = _gathering.masked_select
    matmul = _arithmetic.matmul
    matrix_exp = _solving.matrix_exp
    matrix_norm = _norms.matrix_norm
    matrix_power = _solving.matrix_power
    matrix_rank = _solving.matrix_rank
    matrix_transpose = _shapes.matrix_transpose
    max = _reduction.max
    maximum = _elementwise.maximum
    mean = _reduction.mean
    median = _statistics.median
    min = _reduction.min
    minimum = _elementwise.minimum
    mm = _products.mm
    mod = _arithmetic.remainder
    mod_ = _arithmetic.remainder
    mode = _ordering.mode
    moveaxis = _shapes.moveaxis
    msort = _ordering.msort
    mul = _arithmetic.multiply
    mul_ = _arithmetic.multiply
    multigammaln = _special.multigammaln
    multigammaln_ = _special.multigammaln
    multinomial = _sampling.multinomial
    multiply = _arithmetic.multiply
    multiply_ = _arithmetic.multiply
    mv = _products.mv
    nan_to_num = _elementwise.nan_to_num
    nan_to_num_ = _elementwise.nan_to_num
    nanmean = _reduction.nanmean
    nanmedian = _statistics.nanmedian
    nanquantile = _statistics.nanquantile
    nansum = _reduction.nansum
    narrow = _shapes.narrow
    ndimension = _methods.dim
    ne = _arithmetic.not_equal
    neg = _arithmetic.neg
    neg_ = _arithmetic.neg
    negative = _arithmetic.neg
    @overload
    def new_empty(self, size: ShapeLike, **like: Any) -> Tensor:
        """Return zeros, by default of this dtype and device."""
    @overload
    def new_empty(self, *size: builtins.int, **like: Any) -> Tensor: ...
    new_full = _methods.new_full
    @overload
    def new_ones(self, size: ShapeLike, **like: Any) -> Tensor:
        """Return ones, by default of this dtype and device."""
    @overload
    def new_ones(self, *size: builtins.int, **like: Any) -> Tensor: ...
    @overload
    def new_zeros(self, size: ShapeLike, **like: Any) -> Tensor:
        """Return zeros, by default of this dtype and device."""
    @overload
    def new_zeros(self, *size: builtins.int, **like: Any) -> Tensor: ...
    nextafter = _special.nextafter
    nonzero = _gathering.nonzero
    norm = _norms.norm
    normal_ = _in_place.normal_
    not_equal = _arithmetic.not_equal
    not_equal_ = _arithmetic.not_equal
    numel = _shapes.numel
    @property
    def offset(self) -> builtins.int:
        """How many bytes into the memory of its base this tensor starts."""
    ones_like = _creation.ones_like
    ormqr = _decompositions.ormqr
    outer = _products.outer
    pca_lowrank = _decompositions.pca_lowrank
    pdist = _norms.pdist
    @overload
    def permute(self, dims: Sequence[builtins.int]) -> Tensor:
        """Return a view with the axes in this order."""
    @overload
    def permute(self, *dims: builtins.int) -> Tensor: ...
    pinv = _solving.pinv
    poisson = _special.poisson
    polar = _complex_numbers.polar
    polygamma = _special.polygamma
    polygamma_ = _special.polygamma
    positive = _elementwise.positive
    pow = _arithmetic.pow
    pow_ = _arithmetic.pow
    prod = _reduction.prod
    put_along_axis = _scattering.put_along_axis
    put_along_axis_ = _scattering.put_along_axis
    qr = _decompositions.qr
    quantile = _statistics.quantile
    rad2deg = _trigonometry.rad2deg
    rand_like = _sampling.rand_like
    randint_like = _sampling.randint_like
    randn_like = _sampling.randn_like
    random_ = _methods.random_
    rank = _shapes.rank
    ravel = _shapes.ravel
    real = _complex_numbers.real
    reciprocal = _elementwise.reciprocal
    reciprocal_ = _elementwise.reciprocal
    reduce_as = _reduction.reduce_as
    register_hook = _interface.register_hook
    remainder = _arithmetic.remainder
    remainder_ = _arithmetic.remainder
    renorm = _norms.renorm
    renorm_ = _norms.renorm
    @overload
    def repeat(self, repeat_times: ShapeLike, name: str | None = None) -> Tensor:
        """Return copies of `x` side by side, as many along each axis as `repeat_times` says."""
    @overload
    def repeat(self, *repeat_times: builtins.int, name: str | None = None) -> Tensor: ...
    repeat_interleave = _gathering.repeat_interleave
    @property
    def requires_grad(self) -> builtins.bool:
        """The opposite of `stop_gradient`."""
    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None: ...
    requires_grad_ = _methods.requires_grad_
    @overload
    def reshape(self, shape: ShapeLike, name: str | None = None) -> Tensor:
        """Return a view of another shape, in which -1 is inferred and 0 keeps that axis's size."""
    @overload
    def reshape(self, *shape: builtins.int, name: str | None = None) -> Tensor: ...
    @overload
    def reshape_(self, shape: ShapeLike, name: str | None = None) -> Tensor:
        """Do `reshape` in place, and return the first argument."""
    @overload
    def reshape_(self, *shape: builtins.int, name: str | None = None) -> Tensor: ...
    resize_ = _memory_methods.resize_
    retain_grads = _interface.retain_grads
    reverse = _shapes.flip
    roll = _shapes.roll
    rot90 = _shapes.rot90
    round = _elementwise.round
    round_ = _elementwise.round
    rsqrt = _elementwise.rsqrt
    rsqrt_ = _elementwise.rsqrt
    scale = _elementwise.scale
    scale_ = _elementwise.scale
    scatter = _scattering.scatter
    scatter_ = _scattering.scatter
    scatter_add = _scattering.scatter_add
    scatter_add_ = _scattering.scatter_add
    scatter_nd = _scattering.scatter_nd
    scatter_nd_add = _scattering.scatter_nd_add
    scatter_reduce = _scattering.scatter_reduce
    searchsorted = _ordering.searchsorted
    select_scatter = _scattering.select_scatter
    set_ = _memory_methods.set_
    set_value = _conversion.set_value
    sgn = _elementwise.sign
    @property
    def shape(self) -> Size:
        """The size of each axis. In a `Program`, one that is unknown until it runs shows as -1."""
    shard_index = _gathering.shard_index
    def short(self) -> Tensor:
        """Return this tensor as int16; itself if it is already so."""
    sigmoid = _elementwise.sigmoid
    sigmoid_ = _elementwise.sigmoid
    sign = _elementwise.sign
    signbit = _elementwise.signbit
    sin = _trigonometry.sin
    sin_ = _trigonometry.sin
    sinc = _trigonometry.sinc
    sinc_ = _trigonometry.sinc
    sinh = _trigonometry.sinh
    sinh_ = _trigonometry.sinh
    @property
    def size(self) -> Any:
        """The number of elements. As in Paddle, ``size(axis)`` and ``size()`` give the shape."""
    slice = _shapes.slice
    slice_scatter = _scattering.slice_scatter
    slogdet = _solving.slogdet
    softmax = _activations.softmax_along_dim
    solve = _solving.solve
    sort = _ordering.sort
    split = _joining.split
    split_with_sizes = _joining.split
    sqrt = _elementwise.sqrt
    sqrt_ = _elementwise.sqrt
    square = _elementwise.square
    square_ = _elementwise.square
    squeeze = _shapes.squeeze
    squeeze_ = _shapes.squeeze
    standard_gamma = _special.standard_gamma
    stanh = _elementwise.stanh
    std = _reduction.std
    stride = _memory_methods.stride
    strided_slice = _shapes.strided_slice
    @property
    def strides(self) -> list[builtins.int]:
        """How many elements apart neighbours lie in memory, along each axis."""
    sub = _arithmetic.subtract
    sub_ = _arithmetic.subtract
    subtract = _arithmetic.subtract
    subtract_ = _arithmetic.subtract
    sum = _reduction.sum
    svd = _decompositions.svd
    svd_lowrank = _decompositions.svd_lowrank
    svdvals = _decompositions.svdvals
    swapaxes = _shapes.transpose
    swapdims = _shapes.transpose
    t = _shapes.t
    t_ = _shapes.t
    take = _gathering.take
    take_along_axis = _gathering.take_along_axis
    take_along_dim = _gathering.take_along_axis
    tan = _trigonometry.tan
    tan_ = _trigonometry.tan
    tanh = _elementwise.tanh
    tanh_ = _elementwise.tanh
    tensor_split = _joining.tensor_split
    tensordot = _products.tensordot
    @overload
    def tile(self, repeat_times: ShapeLike, name: str | None = None) -> Tensor:
        """Return copies of `x` side by side, as many along each axis as `repeat_times` says."""
    @overload
    def tile(self, *repeat_times: builtins.int, name: str | None = None) -> Tensor: ...
    to = _methods.to
    top_p_sampling = _sampling.top_p_sampling
    topk = _ordering.topk
    trace = _matrices.trace
    transpose = _shapes.transpose
    transpose_ = _shapes.transpose
    trapezoid = _cumulative.trapezoid
    triangular_solve = _solving.triangular_solve
    tril = _matrices.tril
    tril_ = _matrices.tril
    triu = _matrices.triu
    triu_ = _matrices.triu
    true_divide = _arithmetic.divide
    trunc = _elementwise.trunc
    trunc_ = _elementwise.trunc
    type_as = _methods.type_as
    def uint8(self) -> Tensor:
        """Return this tensor as uint8; itself if it is already so."""
    unbind = _joining.unbind
    unflatten = _shapes.unflatten
    unfold = _shapes.unfold
    uniform_ = _in_place.uniform_
    unique = _ordering.unique
    unique_consecutive = _ordering.unique_consecutive
    unsqueeze = _shapes.unsqueeze
    unsqueeze_ = _shapes.unsqueeze
    unstack = _joining.unstack
    vander = _matrices.vander
    var = _reduction.var
    vecdot = _products.vecdot
    vector_norm = _norms.vector_norm
    @overload
    def view(self, shape_or_dtype: ShapeLike | DTypeLike, name: str | None = None) -> Tensor:
        """Return a view of another shape, or of the same bytes as another dtype."""
    @overload
    def view(self, *shape_or_dtype: builtins.int, name: str | None = None) -> Tensor: ...
    view_as = _shapes.view_as
    view_as_complex = _complex_numbers.as_complex
    view_as_real = _complex_numbers.as_real
    vsplit = _joining.vsplit
    where = _gathering.where
    where_ = _in_place.where_
    zero_ = _methods.zero_
    zeros_like = _creation.zeros_like
