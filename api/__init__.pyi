# Written by .ci/write_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
import builtins
from collections.abc import Sequence
from typing import Any, overload

from oarlock.eager.functions.helpers import ShapeLike
from oarlock.eager.places import Place, PlaceLike
from oarlock.ir.dtypes import DTypeLike
import builtins as _builtins
import oarlock.eager.arithmetic as _arithmetic
import oarlock.eager.functions.complex_numbers as _complex_numbers
import oarlock.eager.functions.creation as _creation
import oarlock.eager.functions.elementwise as _elementwise
import oarlock.eager.functions.gathering as _gathering
import oarlock.eager.functions.joining as _joining
import oarlock.eager.functions.logic as _logic
import oarlock.eager.functions.matrices as _matrices
import oarlock.eager.functions.norms as _norms
import oarlock.eager.functions.products as _products
import oarlock.eager.functions.reduction as _reduction
import oarlock.eager.functions.scans as _scans
import oarlock.eager.functions.scattering as _scattering
import oarlock.eager.functions.shapes as _shapes
import oarlock.eager.functions.solving as _solving
import oarlock.eager.functions.special as _special
import oarlock.eager.functions.trigonometry as _trigonometry
import oarlock.eager.generator as _generator
import oarlock.eager.tensor as _tensor
import oarlock.ir.dtypes as _dtypes

__version__: str
from oarlock import amp as amp
from oarlock import autograd as autograd
from oarlock import base as base
from oarlock import callbacks as callbacks
from oarlock import device as device
from oarlock import distributed as distributed
from oarlock import framework as framework
from oarlock import hapi as hapi
from oarlock import io as io
from oarlock import jit as jit
from oarlock import linalg as linalg
from oarlock import metric as metric
from oarlock import nn as nn
from oarlock import onnx as onnx
from oarlock import optimizer as optimizer
from oarlock import profiler as profiler
from oarlock import regularizer as regularizer
from oarlock import static as static
from oarlock import tensor as tensor
from oarlock import utils as utils
from oarlock.eager.places import CPUPlace as CPUPlace
from oarlock.eager.places import CUDAPlace as CUDAPlace
from oarlock.distributed.data_parallel import DataParallel as DataParallel
from oarlock.ir.files.access import FileFormatError as FileFormatError
from oarlock.eager.lazy_parameters import LazyGuard as LazyGuard
from oarlock.hapi.model import Model as Model
from oarlock.eager.parameter import ParamAttr as ParamAttr
from oarlock.eager.numbers import Size as Size
from oarlock.eager.tensor import Tensor as Tensor
from oarlock.eager.arithmetic import abs as abs
abs_ = _arithmetic.abs
from oarlock.eager.functions.trigonometry import acos as acos
acos_ = _trigonometry.acos
from oarlock.eager.functions.trigonometry import acosh as acosh
acosh_ = _trigonometry.acosh
from oarlock.eager.functional.adaptive_pooling import adaptive_avg_pool1d as adaptive_avg_pool1d
from oarlock.eager.arithmetic import add as add
add_ = _arithmetic.add
from oarlock.eager.functions.elementwise import add_n as add_n
from oarlock.eager.functions.products import addmm as addmm
addmm_ = _products.addmm
from oarlock.eager.functions.reduction import all as all
from oarlock.eager.functions.logic import allclose as allclose
amax = _reduction.max
amin = _reduction.min
from oarlock.eager.functions.complex_numbers import angle as angle
from oarlock.eager.functions.reduction import any as any
from oarlock.eager.functions.creation import arange as arange
from oarlock.eager.functions.reduction import argmax as argmax
from oarlock.eager.functions.reduction import argmin as argmin
from oarlock.eager.functions.ordering import argsort as argsort
from oarlock.eager.functions.gathering import argwhere as argwhere
from oarlock.eager.functions.complex_numbers import as_complex as as_complex
from oarlock.eager.functions.complex_numbers import as_real as as_real
from oarlock.eager.functions.shapes import as_strided as as_strided
from oarlock.eager.functions.creation import as_tensor as as_tensor
from oarlock.eager.functions.creation import asarray as asarray
from oarlock.eager.functions.trigonometry import asin as asin
asin_ = _trigonometry.asin
from oarlock.eager.functions.trigonometry import asinh as asinh
asinh_ = _trigonometry.asinh
from oarlock.eager.functions.creation import assign as assign
from oarlock.eager.functions.trigonometry import atan as atan
from oarlock.eager.functions.trigonometry import atan2 as atan2
atan_ = _trigonometry.atan
from oarlock.eager.functions.trigonometry import atanh as atanh
atanh_ = _trigonometry.atanh
from oarlock.eager.functions.shapes import atleast_1d as atleast_1d
from oarlock.eager.functions.shapes import atleast_2d as atleast_2d
from oarlock.eager.functions.shapes import atleast_3d as atleast_3d
from oarlock.eager.functions.products import baddbmm as baddbmm
baddbmm_ = _products.baddbmm
from oarlock._batching import batch as batch
from oarlock.eager.functions.sampling import bernoulli as bernoulli
from oarlock.eager.functions.in_place import bernoulli_ as bernoulli_
bfloat16: _dtypes.DType
from oarlock.eager.functions.statistics import bincount as bincount
from oarlock.eager.functions.special import binomial as binomial
from oarlock.eager.arithmetic import bitwise_and as bitwise_and
bitwise_and_ = _arithmetic.bitwise_and
bitwise_invert = _arithmetic.bitwise_not
bitwise_invert_ = _arithmetic.bitwise_not
from oarlock.eager.functions.logic import bitwise_left_shift as bitwise_left_shift
bitwise_left_shift_ = _logic.bitwise_left_shift
from oarlock.eager.arithmetic import bitwise_not as bitwise_not
bitwise_not_ = _arithmetic.bitwise_not
from oarlock.eager.arithmetic import bitwise_or as bitwise_or
bitwise_or_ = _arithmetic.bitwise_or
from oarlock.eager.functions.logic import bitwise_right_shift as bitwise_right_shift
bitwise_right_shift_ = _logic.bitwise_right_shift
from oarlock.eager.arithmetic import bitwise_xor as bitwise_xor
bitwise_xor_ = _arithmetic.bitwise_xor
from oarlock.eager.functions.matrices import block_diag as block_diag
from oarlock.eager.functions.products import bmm as bmm
bool: _dtypes.DType
from oarlock.eager.functions.shapes import broadcast_shape as broadcast_shape
from oarlock.eager.functions.shapes import broadcast_shapes as broadcast_shapes
from oarlock.eager.functions.shapes import broadcast_tensors as broadcast_tensors
@overload
def broadcast_to(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Return `x` repeated to `shape`, in which -1 keeps a size."""
@overload
def broadcast_to(x: Tensor, *shape: builtins.int, name: str | None = None) -> Tensor: ...
from oarlock.eager.functions.ordering import bucketize as bucketize
from oarlock.eager.functions.matrices import cartesian_prod as cartesian_prod
from oarlock.eager.functions.creation import cast as cast
cast_ = _creation.cast
cat = _joining.concat
from oarlock.eager.functions.in_place import cauchy_ as cauchy_
from oarlock.eager.functions.norms import cdist as cdist
cdouble: _dtypes.DType
from oarlock.eager.functions.elementwise import ceil as ceil
ceil_ = _elementwise.ceil
cfloat: _dtypes.DType
from oarlock.eager.functions.decompositions import cholesky as cholesky
from oarlock.eager.functions.joining import chunk as chunk
clamp = _elementwise.clip
clamp_ = _elementwise.clip
from oarlock.eager.functions.elementwise import clip as clip
clip_ = _elementwise.clip
from oarlock.eager.functions.creation import clone as clone
from oarlock.eager.functions.joining import column_stack as column_stack
from oarlock.eager.functions.matrices import combinations as combinations
from oarlock.eager.functions.complex_numbers import complex as complex
complex128: _dtypes.DType
complex64: _dtypes.DType
from oarlock.eager.functions.joining import concat as concat
concatenate = _joining.concat
from oarlock.eager.functions.complex_numbers import conj as conj
from oarlock.eager.functional.convolution import conv1d as conv1d
from oarlock.eager.functional.convolution import conv2d as conv2d
from oarlock.eager.functional.convolution import conv3d as conv3d
from oarlock.eager.functions.elementwise import copysign as copysign
copysign_ = _elementwise.copysign
from oarlock.eager.functions.trigonometry import cos as cos
cos_ = _trigonometry.cos
from oarlock.eager.functions.trigonometry import cosh as cosh
cosh_ = _trigonometry.cosh
from oarlock.eager.functions.reduction import count_nonzero as count_nonzero
from oarlock.eager.parameter import create_parameter as create_parameter
from oarlock.eager.functions.shapes import crop as crop
from oarlock.eager.functions.products import cross as cross
from oarlock.eager.functions.scans import cummax as cummax
from oarlock.eager.functions.scans import cummin as cummin
from oarlock.eager.functions.scans import cumprod as cumprod
cumprod_ = _scans.cumprod
from oarlock.eager.functions.scans import cumsum as cumsum
cumsum_ = _scans.cumsum
from oarlock.eager.functions.scans import cumulative_trapezoid as cumulative_trapezoid
from oarlock.eager.functions.trigonometry import deg2rad as deg2rad
from oarlock.eager.functions.matrices import diag as diag
from oarlock.eager.functions.matrices import diag_embed as diag_embed
from oarlock.eager.functions.matrices import diagflat as diagflat
from oarlock.eager.functions.matrices import diagonal as diagonal
from oarlock.eager.functions.matrices import diagonal_scatter as diagonal_scatter
from oarlock.eager.functions.scans import diff as diff
from oarlock.eager.functions.special import digamma as digamma
digamma_ = _special.digamma
from oarlock.eager.settings import disable_signal_handler as disable_signal_handler
from oarlock.static.program import disable_static as disable_static
from oarlock.eager.functions.norms import dist as dist
div = _arithmetic.divide
div_ = _arithmetic.divide
from oarlock.eager.arithmetic import divide as divide
divide_ = _arithmetic.divide
from oarlock.eager.functions.products import dot as dot
double: _dtypes.DType
from oarlock.eager.functions.joining import dsplit as dsplit
from oarlock.eager.functions.joining import dstack as dstack
dtype = _dtypes.DType
e: _builtins.float
from oarlock.eager.functions.decompositions import eigvalsh as eigvalsh
from oarlock.eager.functions.einstein import einsum as einsum
@overload
def empty(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None) -> Tensor:
    """Return a tensor of zeros."""
@overload
def empty(*shape: builtins.int, dtype: DTypeLike | None = None, name: str | None = None, device: PlaceLike = None) -> Tensor: ...
empty_like = _creation.zeros_like
from oarlock.eager.modes import enable_grad as enable_grad
from oarlock.static.program import enable_static as enable_static
eq = _arithmetic.equal
from oarlock.eager.arithmetic import equal as equal
equal_ = _arithmetic.equal
from oarlock.eager.functions.logic import equal_all as equal_all
from oarlock.eager.functions.elementwise import erf as erf
erf_ = _elementwise.erf
from oarlock.eager.functions.special import erfinv as erfinv
erfinv_ = _special.erfinv
from oarlock.eager.functions.elementwise import exp as exp
exp_ = _elementwise.exp
@overload
def expand(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Return `x` repeated to `shape`, in which -1 keeps a size."""
@overload
def expand(x: Tensor, *shape: builtins.int, name: str | None = None) -> Tensor: ...
from oarlock.eager.functions.shapes import expand_as as expand_as
from oarlock.eager.functions.elementwise import expm1 as expm1
expm1_ = _elementwise.expm1
from oarlock.eager.functions.in_place import exponential_ as exponential_
from oarlock.eager.functions.creation import eye as eye
from oarlock.eager.settings import finfo as finfo
from oarlock.eager.functions.shapes import flatten as flatten
flatten_ = _shapes.flatten
from oarlock.eager.functions.shapes import flip as flip
float: _dtypes.DType
float16: _dtypes.DType
float32: _dtypes.DType
float64: _dtypes.DType
from oarlock.eager.functions.elementwise import floor as floor
floor_ = _elementwise.floor
from oarlock.eager.arithmetic import floor_divide as floor_divide
floor_divide_ = _arithmetic.floor_divide
floor_mod = _arithmetic.remainder
floor_mod_ = _arithmetic.remainder
from oarlock.eager.functions.elementwise import fmax as fmax
from oarlock.eager.functions.elementwise import fmin as fmin
from oarlock.eager.functions.elementwise import frac as frac
frac_ = _elementwise.frac
from oarlock.eager.functions.elementwise import frexp as frexp
from oarlock.eager.interchange import from_dlpack as from_dlpack
from oarlock.eager.interchange import from_numpy as from_numpy
from oarlock.eager.functions.creation import full as full
from oarlock.eager.functions.creation import full_like as full_like
from oarlock.eager.functions.special import gammainc as gammainc
gammainc_ = _special.gammainc
from oarlock.eager.functions.special import gammaincc as gammaincc
gammaincc_ = _special.gammaincc
gammaln = _special.lgamma
gammaln_ = _special.lgamma
from oarlock.eager.functions.gathering import gather as gather
from oarlock.eager.functions.gathering import gather_nd as gather_nd
from oarlock.eager.functions.elementwise import gcd as gcd
gcd_ = _elementwise.gcd
ge = _logic.greater_equal
from oarlock.eager.functions.in_place import geometric_ as geometric_
ger = _products.outer
from oarlock.amp.casting import get_autocast_dtype as get_autocast_dtype
from oarlock.eager.modes import get_default_dtype as get_default_dtype
from oarlock.eager.places import get_device as get_device
from oarlock.eager.settings import get_flags as get_flags
from oarlock.eager.settings import get_rng_state as get_rng_state
from oarlock.eager.autograd import grad as grad
greater = _logic.greater_than
from oarlock.eager.functions.logic import greater_equal as greater_equal
greater_equal_ = _logic.greater_equal
from oarlock.eager.functions.logic import greater_than as greater_than
greater_than_ = _logic.greater_than
from oarlock.eager.functional.normalization import group_norm as group_norm
gt = _logic.greater_than
half: _dtypes.DType
from oarlock.eager.functions.elementwise import heaviside as heaviside
from oarlock.eager.functions.statistics import histogram as histogram
from oarlock.eager.functions.statistics import histogram_bin_edges as histogram_bin_edges
from oarlock.eager.functions.statistics import histogramdd as histogramdd
from oarlock.eager.functions.joining import hsplit as hsplit
from oarlock.eager.functions.joining import hstack as hstack
from oarlock.eager.functions.elementwise import hypot as hypot
hypot_ = _elementwise.hypot
from oarlock.eager.functions.special import i0 as i0
i0_ = _special.i0
from oarlock.eager.functions.special import i0e as i0e
from oarlock.eager.functions.special import i1 as i1
from oarlock.eager.functions.special import i1e as i1e
from oarlock.eager.settings import iinfo as iinfo
from oarlock.eager.functions.complex_numbers import imag as imag
from oarlock.eager.recorder import in_dynamic_mode as in_dynamic_mode
from oarlock.eager.functions.elementwise import increment as increment
from oarlock.eager.functions.scattering import index_add as index_add
index_add_ = _scattering.index_add
from oarlock.eager.functions.scattering import index_fill as index_fill
index_fill_ = _scattering.index_fill
from oarlock.eager.functions.scattering import index_put as index_put
index_put_ = _scattering.index_put
from oarlock.eager.functions.gathering import index_sample as index_sample
from oarlock.eager.functions.gathering import index_select as index_select
inf: _builtins.float
from oarlock.eager.functions.products import inner as inner
int16: _dtypes.DType
int32: _dtypes.DType
int64: _dtypes.DType
int8: _dtypes.DType
inverse = _solving.inv
from oarlock.amp.casting import is_autocast_enabled as is_autocast_enabled
from oarlock.device import is_compiled_with_cuda as is_compiled_with_cuda
from oarlock.device import is_compiled_with_rocm as is_compiled_with_rocm
from oarlock.device import is_compiled_with_xpu as is_compiled_with_xpu
from oarlock.eager.functions.logic import is_complex as is_complex
from oarlock.eager.functions.logic import is_empty as is_empty
from oarlock.eager.functions.logic import is_floating_point as is_floating_point
from oarlock.eager.modes import is_grad_enabled as is_grad_enabled
from oarlock.eager.functions.logic import is_integer as is_integer
from oarlock.eager.functions.logic import is_tensor as is_tensor
from oarlock.eager.functions.logic import isclose as isclose
from oarlock.eager.functions.logic import isfinite as isfinite
from oarlock.eager.functions.ordering import isin as isin
from oarlock.eager.functions.logic import isinf as isinf
from oarlock.eager.functions.logic import isnan as isnan
from oarlock.eager.functions.logic import isneginf as isneginf
from oarlock.eager.functions.logic import isposinf as isposinf
from oarlock.eager.functions.complex_numbers import isreal as isreal
from oarlock.eager.functions.products import kron as kron
from oarlock.eager.functions.ordering import kthvalue as kthvalue
from oarlock.eager.functional.normalization import layer_norm as layer_norm
from oarlock.eager.functions.elementwise import lcm as lcm
lcm_ = _elementwise.lcm
from oarlock.eager.functions.elementwise import ldexp as ldexp
ldexp_ = _elementwise.ldexp
le = _arithmetic.less_equal
from oarlock.eager.functions.elementwise import lerp as lerp
lerp_ = _elementwise.lerp
less = _arithmetic.less_than
less_ = _arithmetic.less_than
from oarlock.eager.arithmetic import less_equal as less_equal
less_equal_ = _arithmetic.less_equal
from oarlock.eager.arithmetic import less_than as less_than
less_than_ = _arithmetic.less_than
from oarlock.eager.functions.special import lgamma as lgamma
lgamma_ = _special.lgamma
from oarlock.eager.functions.creation import linspace as linspace
from oarlock._checkpoint import load as load
from oarlock.eager.functions.elementwise import log as log
from oarlock.eager.functions.elementwise import log10 as log10
log10_ = _elementwise.log10
from oarlock.eager.functions.elementwise import log1p as log1p
log1p_ = _elementwise.log1p
from oarlock.eager.functions.elementwise import log2 as log2
log2_ = _elementwise.log2
log_ = _elementwise.log
from oarlock.eager.functions.sampling import log_normal as log_normal
from oarlock.eager.functions.in_place import log_normal_ as log_normal_
from oarlock.eager.functions.elementwise import logaddexp as logaddexp
from oarlock.eager.functions.scans import logcumsumexp as logcumsumexp
from oarlock.eager.functions.logic import logical_and as logical_and
logical_and_ = _logic.logical_and
from oarlock.eager.functions.logic import logical_not as logical_not
logical_not_ = _logic.logical_not
from oarlock.eager.functions.logic import logical_or as logical_or
logical_or_ = _logic.logical_or
from oarlock.eager.functions.logic import logical_xor as logical_xor
logical_xor_ = _logic.logical_xor
from oarlock.eager.functions.elementwise import logit as logit
logit_ = _elementwise.logit
from oarlock.eager.functions.creation import logspace as logspace
from oarlock.eager.functions.reduction import logsumexp as logsumexp
lt = _arithmetic.less_than
manual_seed = _generator.seed
from oarlock.eager.functions.scattering import masked_fill as masked_fill
masked_fill_ = _scattering.masked_fill
from oarlock.eager.functions.scattering import masked_scatter as masked_scatter
masked_scatter_ = _scattering.masked_scatter
from oarlock.eager.functions.gathering import masked_select as masked_select
from oarlock.eager.arithmetic import matmul as matmul
from oarlock.eager.functions.shapes import matrix_transpose as matrix_transpose
from oarlock.eager.functions.reduction import max as max
from oarlock.eager.functions.elementwise import maximum as maximum
from oarlock.eager.functions.reduction import mean as mean
from oarlock.eager.functions.statistics import median as median
from oarlock.eager.functions.creation import meshgrid as meshgrid
from oarlock.eager.functions.reduction import min as min
from oarlock.eager.functions.elementwise import minimum as minimum
from oarlock.eager.functions.products import mm as mm
mod = _arithmetic.remainder
mod_ = _arithmetic.remainder
from oarlock.eager.functions.ordering import mode as mode
from oarlock.eager.functions.shapes import moveaxis as moveaxis
from oarlock.eager.functions.ordering import msort as msort
mul = _arithmetic.multiply
mul_ = _arithmetic.multiply
from oarlock.eager.functions.special import multigammaln as multigammaln
multigammaln_ = _special.multigammaln
from oarlock.eager.functions.sampling import multinomial as multinomial
from oarlock.eager.functions.gathering import multiplex as multiplex
from oarlock.eager.arithmetic import multiply as multiply
multiply_ = _arithmetic.multiply
from oarlock.eager.functions.products import mv as mv
nan: _builtins.float
from oarlock.eager.functions.elementwise import nan_to_num as nan_to_num
nan_to_num_ = _elementwise.nan_to_num
from oarlock.eager.functions.reduction import nanmean as nanmean
from oarlock.eager.functions.statistics import nanmedian as nanmedian
from oarlock.eager.functions.statistics import nanquantile as nanquantile
from oarlock.eager.functions.reduction import nansum as nansum
from oarlock.eager.functions.shapes import narrow as narrow
ne = _arithmetic.not_equal
from oarlock.eager.arithmetic import neg as neg
neg_ = _arithmetic.neg
negative = _arithmetic.neg
newaxis: None
from oarlock.eager.functions.special import nextafter as nextafter
from oarlock.eager.modes import no_grad as no_grad
from oarlock.eager.functions.gathering import nonzero as nonzero
from oarlock.eager.functions.norms import norm as norm
from oarlock.eager.functions.sampling import normal as normal
from oarlock.eager.functions.in_place import normal_ as normal_
from oarlock.eager.arithmetic import not_equal as not_equal
not_equal_ = _arithmetic.not_equal
from oarlock.eager.functions.shapes import numel as numel
@overload
def ones(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None) -> Tensor:
    """Return a tensor of ones."""
@overload
def ones(*shape: builtins.int, dtype: DTypeLike | None = None, name: str | None = None, device: PlaceLike = None) -> Tensor: ...
from oarlock.eager.functions.creation import ones_like as ones_like
from oarlock.eager.functions.products import outer as outer
from oarlock.eager.functions.norms import pdist as pdist
@overload
def permute(input: Tensor, dims: Sequence[builtins.int]) -> Tensor:
    """Return a view with the axes in this order."""
@overload
def permute(input: Tensor, *dims: builtins.int) -> Tensor: ...
pi: _builtins.float
from oarlock.eager.functions.special import poisson as poisson
from oarlock.eager.functions.complex_numbers import polar as polar
from oarlock.eager.functions.special import polygamma as polygamma
polygamma_ = _special.polygamma
from oarlock.eager.functions.elementwise import positive as positive
from oarlock.eager.arithmetic import pow as pow
pow_ = _arithmetic.pow
from oarlock.eager.functions.reduction import prod as prod
from oarlock.eager.functions.scattering import put_along_axis as put_along_axis
put_along_axis_ = _scattering.put_along_axis
from oarlock.eager.functions.statistics import quantile as quantile
from oarlock.eager.functions.trigonometry import rad2deg as rad2deg
@overload
def rand(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None) -> Tensor:
    """Return uniform draws from [0, 1)."""
@overload
def rand(*shape: builtins.int, dtype: DTypeLike | None = None, name: str | None = None, device: PlaceLike = None) -> Tensor: ...
from oarlock.eager.functions.sampling import rand_like as rand_like
from oarlock.eager.functions.sampling import randint as randint
from oarlock.eager.functions.sampling import randint_like as randint_like
@overload
def randn(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None) -> Tensor:
    """Return draws from the standard normal distribution."""
@overload
def randn(*shape: builtins.int, dtype: DTypeLike | None = None, name: str | None = None, device: PlaceLike = None) -> Tensor: ...
from oarlock.eager.functions.sampling import randn_like as randn_like
from oarlock.eager.functions.sampling import randperm as randperm
range = _creation.closed_range
from oarlock.eager.functions.shapes import rank as rank
from oarlock.eager.functions.shapes import ravel as ravel
from oarlock.eager.functions.complex_numbers import real as real
from oarlock.eager.functions.elementwise import reciprocal as reciprocal
reciprocal_ = _elementwise.reciprocal
from oarlock.eager.functions.reduction import reduce_as as reduce_as
from oarlock.eager.arithmetic import remainder as remainder
remainder_ = _arithmetic.remainder
from oarlock.eager.functions.norms import renorm as renorm
renorm_ = _norms.renorm
from oarlock.eager.functions.gathering import repeat_interleave as repeat_interleave
@overload
def reshape(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Return a view of another shape, in which -1 is inferred and 0 keeps that axis's size."""
@overload
def reshape(x: Tensor, *shape: builtins.int, name: str | None = None) -> Tensor: ...
@overload
def reshape_(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Do `reshape` in place, and return the first argument."""
@overload
def reshape_(x: Tensor, *shape: builtins.int, name: str | None = None) -> Tensor: ...
reverse = _shapes.flip
from oarlock.eager.functions.shapes import roll as roll
from oarlock.eager.functions.shapes import rot90 as rot90
from oarlock.eager.functions.elementwise import round as round
round_ = _elementwise.round
row_stack = _joining.vstack
from oarlock.eager.functions.elementwise import rsqrt as rsqrt
rsqrt_ = _elementwise.rsqrt
from oarlock._checkpoint import save as save
from oarlock.eager.functions.elementwise import scale as scale
scale_ = _elementwise.scale
from oarlock.eager.functions.scattering import scatter as scatter
scatter_ = _scattering.scatter
from oarlock.eager.functions.scattering import scatter_add as scatter_add
scatter_add_ = _scattering.scatter_add
from oarlock.eager.functions.scattering import scatter_nd as scatter_nd
from oarlock.eager.functions.scattering import scatter_nd_add as scatter_nd_add
from oarlock.eager.functions.scattering import scatter_reduce as scatter_reduce
from oarlock.eager.functions.ordering import searchsorted as searchsorted
from oarlock.eager.generator import seed as seed
from oarlock.eager.functions.scattering import select_scatter as select_scatter
from oarlock.eager.modes import set_default_dtype as set_default_dtype
from oarlock.eager.places import set_device as set_device
from oarlock.eager.settings import set_flags as set_flags
from oarlock.eager.modes import set_grad_enabled as set_grad_enabled
from oarlock.eager.printing import set_printoptions as set_printoptions
from oarlock.eager.settings import set_rng_state as set_rng_state
sgn = _elementwise.sign
from oarlock.eager.functions.shapes import shape as shape
from oarlock.eager.functions.gathering import shard_index as shard_index
from oarlock.eager.functions.elementwise import sigmoid as sigmoid
sigmoid_ = _elementwise.sigmoid
from oarlock.eager.functions.elementwise import sign as sign
from oarlock.eager.functions.elementwise import signbit as signbit
from oarlock.eager.functions.trigonometry import sin as sin
sin_ = _trigonometry.sin
from oarlock.eager.functions.trigonometry import sinc as sinc
sinc_ = _trigonometry.sinc
from oarlock.eager.functions.trigonometry import sinh as sinh
sinh_ = _trigonometry.sinh
from oarlock.eager.functions.shapes import slice as slice
from oarlock.eager.functions.scattering import slice_scatter as slice_scatter
from oarlock.eager.functions.special import softmax as softmax
from oarlock.eager.functions.ordering import sort as sort
from oarlock.eager.functions.joining import split as split
from oarlock.eager.functions.elementwise import sqrt as sqrt
sqrt_ = _elementwise.sqrt
from oarlock.eager.functions.elementwise import square as square
square_ = _elementwise.square
from oarlock.eager.functions.shapes import squeeze as squeeze
squeeze_ = _shapes.squeeze
from oarlock.eager.functions.joining import stack as stack
from oarlock.eager.functions.special import standard_gamma as standard_gamma
@overload
def standard_normal(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None) -> Tensor:
    """Return draws from the standard normal distribution."""
@overload
def standard_normal(*shape: builtins.int, dtype: DTypeLike | None = None, name: str | None = None, device: PlaceLike = None) -> Tensor: ...
from oarlock.eager.functions.elementwise import stanh as stanh
from oarlock.eager.functions.reduction import std as std
from oarlock.eager.functions.shapes import strided_slice as strided_slice
sub = _arithmetic.subtract
sub_ = _arithmetic.subtract
from oarlock.eager.arithmetic import subtract as subtract
subtract_ = _arithmetic.subtract
from oarlock.eager.functions.reduction import sum as sum
from oarlock.hapi.model_summary import summary as summary
swapaxes = _shapes.transpose
swapdims = _shapes.transpose
from oarlock.eager.functions.shapes import t as t
t_ = _shapes.t
from oarlock.eager.functions.gathering import take as take
from oarlock.eager.functions.gathering import take_along_axis as take_along_axis
take_along_dim = _gathering.take_along_axis
from oarlock.eager.functions.trigonometry import tan as tan
tan_ = _trigonometry.tan
from oarlock.eager.functions.elementwise import tanh as tanh
tanh_ = _elementwise.tanh
from oarlock.eager.functions.joining import tensor_split as tensor_split
from oarlock.eager.functions.products import tensordot as tensordot
@overload
def tile(x: Tensor, repeat_times: ShapeLike, name: str | None = None) -> Tensor:
    """Return copies of `x` side by side, as many along each axis as `repeat_times` says."""
@overload
def tile(x: Tensor, *repeat_times: builtins.int, name: str | None = None) -> Tensor: ...
from oarlock.eager.interchange import to_dlpack as to_dlpack
from oarlock.eager.conversion import to_tensor as to_tensor
tolist = _tensor.Tensor.tolist
from oarlock.eager.functions.ordering import topk as topk
from oarlock.eager.functions.matrices import trace as trace
from oarlock.eager.functions.shapes import transpose as transpose
transpose_ = _shapes.transpose
from oarlock.eager.functions.scans import trapezoid as trapezoid
from oarlock.eager.functions.matrices import tril as tril
tril_ = _matrices.tril
from oarlock.eager.functions.matrices import tril_indices as tril_indices
from oarlock.eager.functions.matrices import triu as triu
triu_ = _matrices.triu
from oarlock.eager.functions.matrices import triu_indices as triu_indices
true_divide = _arithmetic.divide
from oarlock.eager.functions.elementwise import trunc as trunc
trunc_ = _elementwise.trunc
uint8: _dtypes.DType
from oarlock.eager.functions.joining import unbind as unbind
from oarlock.eager.functions.shapes import unflatten as unflatten
from oarlock.eager.functions.shapes import unfold as unfold
from oarlock.eager.functions.sampling import uniform as uniform
from oarlock.eager.functions.in_place import uniform_ as uniform_
from oarlock.eager.functions.ordering import unique as unique
from oarlock.eager.functions.ordering import unique_consecutive as unique_consecutive
from oarlock.eager.functions.shapes import unsqueeze as unsqueeze
unsqueeze_ = _shapes.unsqueeze
from oarlock.eager.functions.joining import unstack as unstack
from oarlock.eager.functions.matrices import vander as vander
from oarlock.eager.functions.reduction import var as var
from oarlock.eager.functions.products import vecdot as vecdot
@overload
def view(x: Tensor, shape_or_dtype: Any, name: str | None = None) -> Tensor:
    """Return a view of another shape, or a copy of the same bytes as another dtype."""
@overload
def view(x: Tensor, *shape_or_dtype: builtins.int, name: str | None = None) -> Tensor: ...
from oarlock.eager.functions.shapes import view_as as view_as
view_as_complex = _complex_numbers.as_complex
view_as_real = _complex_numbers.as_real
from oarlock.eager.functions.joining import vsplit as vsplit
from oarlock.eager.functions.joining import vstack as vstack
from oarlock.eager.functions.gathering import where as where
from oarlock.eager.functions.in_place import where_ as where_
@overload
def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None) -> Tensor:
    """Return a tensor of zeros."""
@overload
def zeros(*shape: builtins.int, dtype: DTypeLike | None = None, name: str | None = None, device: PlaceLike = None) -> Tensor: ...
from oarlock.eager.functions.creation import zeros_like as zeros_like
