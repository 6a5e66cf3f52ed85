"""Elementwise operations, activations and products."""

from __future__ import annotations

import functools
from collections.abc import Callable

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Ints, Number, Tensors, rule
from oarlock.ir.dtypes import DType
from oarlock.nn import functional as F

# Each is PIR's name and ours; a name after a colon is that of the older format.
_UNARY = """
    abs acos acosh angle asin asinh atan atanh bitwise_not ceil conj cos cosh digamma erf erfinv exp
    expm1 floor imag isfinite:isfinite_v2 isinf:isinf_v2 isnan:isnan_v2 lgamma log log10 log1p log2
    logical_not real reciprocal rsqrt sign sin sinh sqrt square tan tanh trunc as_complex as_real
"""
_ACTIVATIONS = "relu sigmoid silu softsign"
_BINARY = """
    add:elementwise_add subtract:elementwise_sub multiply:elementwise_mul maximum:elementwise_max
    minimum:elementwise_min remainder:elementwise_mod floor_divide:elementwise_floordiv
    fmax:elementwise_fmax fmin:elementwise_fmin heaviside:elementwise_heaviside equal not_equal
    less_than less_equal greater_than greater_equal logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor divide complex copysign kron dot bmm equal_all
"""


def _unary(name: str, old: str, function: Callable[[Tensor], Tensor]) -> None:
    @rule(name, old=old or name)
    def apply(x: Tensor) -> Tensor:
        return function(x)


def _binary(name: str, old: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(name, old=f"{old or name}: X Y")
    def apply(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
        # The older format may line the shorter shape up with `axis`, not with the end.
        if axis >= 0 and (spare := abs(x.ndim - y.ndim) - axis) > 0:
            ones = (..., *[None] * spare)
            x, y = (x, y[ones]) if x.ndim > y.ndim else (x[ones], y)
        return function(x, y)


def _divide_keeping_dtype(x: Tensor, y: Tensor) -> Tensor:
    return x / y if x.dtype.kind != "int" else (x - x.sign() * (x.abs() % y.abs())) // y


for _names, _module, _enter in (
    (_UNARY, paddle, _unary),
    (_ACTIVATIONS, F, _unary),
    (_BINARY, paddle, _binary),
):
    for _name, _, _old in (word.partition(":") for word in _names.split()):
        _enter(_name, _old, getattr(_module, _name))
_unary("logsigmoid", "", F.log_sigmoid)
_unary("tanh_shrink", "", F.tanhshrink)
_binary("elementwise_pow", "", paddle.pow)
_binary("", "elementwise_div", _divide_keeping_dtype)


@rule("atan2", old="atan2: X1 X2")
def _atan2(x: Tensor, y: Tensor) -> Tensor:
    return paddle.atan2(x, y)


@rule("cast", old="cast: X dtype=out_dtype")
def _cast(x: Tensor, dtype: DType) -> Tensor:
    return x.astype(dtype)


@rule("scale", old="scale: X ScaleTensor|scale")
def _scale(x: Tensor, scale: Number = 1, bias: Number = 0, bias_after_scale: bool = True) -> Tensor:
    def times(y: Tensor) -> Tensor:
        return y if isinstance(scale, float) and scale == 1 else y * as_operand_for(x, scale)

    def plus(y: Tensor) -> Tensor:
        return y if isinstance(bias, float) and bias == 0 else y + as_operand_for(x, bias)

    return plus(times(x)) if bias_after_scale else times(plus(x))


def as_operand_for(x: Tensor, number: Number) -> Number:
    """Return a number as a kernel for the dtype of `x` takes it."""
    if isinstance(number, Tensor):
        return number.astype(x.dtype)
    if x.dtype.kind != "int" or not isinstance(number, float):
        return number
    limits = paddle.iinfo(x.dtype)
    return int(min(max(number, limits.min), limits.max))


@rule("increment", old="increment: X value=step")
def _increment(x: Tensor, value: float = 1) -> Tensor:
    return x + as_operand_for(x, value)


@rule("pow", old="pow: X FactorTensor|factor")
def _pow(x: Tensor, y: Number) -> Tensor:
    return x ** as_operand_for(x, y)


@rule("clip", old="clip: X Min|min Max|max")
def _clip(x: Tensor, min: Number, max: Number) -> Tensor:
    return x.clip(as_operand_for(x, min), as_operand_for(x, max))


@rule("round", old="round")
def _round(x: Tensor, decimals: int = 0) -> Tensor:
    return paddle.round(x, decimals)


@rule("logit", old="logit")
def _logit(x: Tensor, eps: float = 0) -> Tensor:
    return paddle.logit(x, eps or None)


@rule("stanh", old="stanh")
def _stanh(x: Tensor, scale_a: float, scale_b: float) -> Tensor:
    return paddle.stanh(x, scale_a, scale_b)


@rule("isclose")
def _isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool = False) -> Tensor:
    return paddle.isclose(x, y, rtol, atol, equal_nan)


@rule("bitwise_left_shift")
def _shift_left(x: Tensor, y: Tensor, is_arithmetic: bool = True) -> Tensor:
    return paddle.bitwise_left_shift(x, y, is_arithmetic)


@rule("bitwise_right_shift")
def _shift_right(x: Tensor, y: Tensor, is_arithmetic: bool = True) -> Tensor:
    return paddle.bitwise_right_shift(x, y, is_arithmetic)


@rule("maxout", old="maxout")
def _maxout(x: Tensor, groups: int, axis: int = 1) -> Tensor:
    return F.maxout(x, groups, axis)


@rule("mv", old="mv: X Vec")
def _mv(x: Tensor, vector: Tensor) -> Tensor:
    return x @ vector


@rule("cross", old="cross: X Y axis=dim")
def _cross(x: Tensor, y: Tensor, axis: int) -> Tensor:
    return paddle.cross(x, y, axis)


@rule("where", old="where: Condition X Y")
def _where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return paddle.where(condition, x, y)


@rule("masked_fill")
def _masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return paddle.where(mask, value.astype(x.dtype), x)


@rule("lerp", old="lerp: X Y Weight")
def _lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return paddle.lerp(x, y, weight)


@rule("add_n", old="sum")
def _add_n(inputs: Tensors) -> Tensor:
    return functools.reduce(paddle.add, inputs)


@rule("relu6", old="relu6")
def _relu6(x: Tensor, threshold: float = 6) -> Tensor:
    return F.hardtanh(x, 0, threshold)


@rule("hardtanh", old="brelu")
def _hardtanh(x: Tensor, t_min: float = 0, t_max: float = 24) -> Tensor:
    return F.hardtanh(x, t_min, t_max)


@rule("hardswish", old="hard_swish")
def _hardswish(x: Tensor, threshold: float = 6, scale: float = 6, offset: float = 3) -> Tensor:
    return x * F.hardtanh(x + offset, 0, threshold) * (1 / scale)


@rule("hardsigmoid", old="hard_sigmoid")
def _hardsigmoid(x: Tensor, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    return F.hardsigmoid(x, slope, offset)


@rule("swish", old="swish")
def _swish(x: Tensor, beta: float = 1) -> Tensor:
    return F.silu(x) if beta == 1 else x * F.sigmoid(x * beta)


@rule("leaky_relu", old="leaky_relu: X negative_slope=alpha")
def _leaky_relu(x: Tensor, negative_slope: float = 0.02) -> Tensor:
    return F.leaky_relu(x, negative_slope)


@rule("prelu", old="prelu: X Alpha")
def _prelu(x: Tensor, alpha: Tensor, data_format: str = "NCHW", mode: str = "all") -> Tensor:
    if mode == "element":
        return paddle.where(x > 0, x, x * alpha)
    return F.prelu(x, alpha.flatten(), data_format)


@rule("gelu", old="gelu")
def _gelu(x: Tensor, approximate: bool = False) -> Tensor:
    return F.gelu(x, approximate)


@rule("elu", old="elu")
def _elu(x: Tensor, alpha: float = 1) -> Tensor:
    return F.elu(x, alpha)


@rule("celu", old="celu")
def _celu(x: Tensor, alpha: float = 1) -> Tensor:
    return F.celu(x, alpha)


@rule("selu", old="selu")
def _selu(x: Tensor, scale: float, alpha: float) -> Tensor:
    return F.selu(x, scale, alpha)


@rule("softplus", old="softplus")
def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return F.softplus(x, beta, threshold)


@rule("mish", old="mish")
def _mish(x: Tensor) -> Tensor:
    return F.mish(x)


@rule("softshrink", old="softshrink: X threshold=lambda")
def _softshrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    return F.softshrink(x, threshold)


@rule("hardshrink", old="hard_shrink")
def _hardshrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    return F.hardshrink(x, threshold)


@rule("thresholded_relu", old="thresholded_relu")
def _thresholded_relu(x: Tensor, threshold: float = 1, value: float = 0) -> Tensor:
    return paddle.where(x > threshold, x, value)


@rule("matmul", old="matmul_v2: X Y transpose_x=trans_x transpose_y=trans_y")
@rule("", old="matmul: X Y transpose_x=transpose_X transpose_y=transpose_Y")
def _matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1
) -> Tensor:
    product = paddle.matmul(x, y, transpose_x, transpose_y)
    return product if alpha == 1 else product * alpha


@rule("matmul_with_flatten", old="mul: X Y")
def _flat_matmul(x: Tensor, y: Tensor, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Tensor:
    product = x.flatten(x_num_col_dims) @ y.flatten(y_num_col_dims).flatten(0, -2)
    return product.reshape([*x.shape[:x_num_col_dims], *y.shape[y_num_col_dims:]])


@rule("addmm", old="addmm: Input X Y beta=Beta alpha=Alpha")
def _addmm(input: Tensor, x: Tensor, y: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return paddle.addmm(input, x, y, beta, alpha)


@rule("einsum", old="einsum: Operands")
def _einsum(operands: Tensors, equation: str) -> Tensor:
    return paddle.einsum(equation, *operands)


@rule("inverse", old="inverse: Input -> Output")
def _inverse(x: Tensor) -> Tensor:
    return paddle.linalg.inv(x)


@rule("fft_c2c", old="fft_c2c")
def _fft(x: Tensor, axes: Ints, normalization: str, forward: bool) -> Tensor:
    return (paddle.fft.fftn if forward else paddle.fft.ifftn)(x, None, axes, normalization)


@rule("fft_r2c", old="fft_r2c")
def _real_fft(x: Tensor, axes: Ints, normalization: str, forward: bool, onesided: bool) -> Tensor:
    if not onesided:
        return _fft(x, axes, normalization, forward)
    return (paddle.fft.rfftn if forward else paddle.fft.ihfftn)(x, None, axes, normalization)


@rule("fft_c2r", old="fft_c2r")
def _fft_to_real(
    x: Tensor, axes: Ints, normalization: str, forward: bool, last_dim_size: int = 0
) -> Tensor:
    sizes = [*(x.shape[axis] for axis in axes[:-1]), last_dim_size] if last_dim_size else None
    return (paddle.fft.hfftn if forward else paddle.fft.irfftn)(x, sizes, axes, normalization)
