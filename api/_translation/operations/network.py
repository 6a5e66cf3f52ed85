"""Convolutions, pooling, normalisation and resizing."""

from __future__ import annotations

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Ints, Sizes, rule
from oarlock.eager.core import basic
from oarlock.eager.nn_ops import arguments
from oarlock.eager.nn_ops.convolution import convolve, convolve_transposed
from oarlock.nn import functional as F


def _layout(x: Tensor, data_format: str) -> str:
    """Return the layout for the rank of `x`: files write NCHW, NHWC or AnyLayout for any."""
    space = {3: "L", 4: "HW", 5: "DHW"}.get(x.ndim, "")
    return f"N{space}C" if data_format.endswith("C") and space else f"NC{space}"


def _padding(paddings: Ints, algorithm: str) -> Ints | str:
    return paddings if algorithm == "EXPLICIT" else algorithm


@rule("conv2d conv3d depthwise_conv2d")
@rule("", old="conv2d conv3d depthwise_conv2d: Input Filter bias=Bias -> Output")
def _conv(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None,
    strides: Ints,
    paddings: Ints,
    dilations: Ints,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    steps = strides, _padding(paddings, padding_algorithm)
    spacing = 1 if padding_algorithm == "SAME" else dilations  # As Paddle's kernels do.
    return convolve(x.ndim - 2, x, filter, bias, *steps, spacing, groups, _layout(x, data_format))


_TRANSPOSED = "conv2d_transpose conv3d_transpose depthwise_conv2d_transpose"


@rule(_TRANSPOSED, old=f"{_TRANSPOSED}: Input Filter bias=Bias -> Output")
def _conv_transpose(
    x: Tensor,
    filter: Tensor,
    output_size: Sizes | None,
    bias: Tensor | None,
    strides: Ints,
    paddings: Ints,
    dilations: Ints,
    output_padding: Ints | None,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    extra = 0 if output_size else output_padding or 0
    steps = strides, _padding(paddings, padding_algorithm), extra, dilations
    layout = _layout(x, data_format)
    return convolve_transposed(
        x.ndim - 2, x, filter, bias, *steps, groups, output_size or None, layout
    )


@rule("pool2d pool3d", old="pool2d pool3d: X ksize")
def _pool(
    x: Tensor,
    kernel_size: Sizes,
    strides: Ints,
    paddings: Ints,
    pooling_type: str,
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    arguments.require_choice("pooling_type", pooling_type, ("max", "avg"))
    layout, rank = _layout(x, data_format), x.ndim - 2
    x = arguments.channels_first(x, layout)
    if global_pooling or adaptive and all(isinstance(n, int) and n == 1 for n in kernel_size):
        y = (x.amax if pooling_type == "max" else x.mean)(list(range(2, x.ndim)), keepdim=True)
    elif adaptive:
        y = getattr(F, f"adaptive_{pooling_type}_pool{rank}d")(x, kernel_size)
    else:
        options = {"ceil_mode": ceil_mode} | (
            {"exclusive": exclusive} if pooling_type == "avg" else {}
        )
        padding = _padding(paddings, padding_algorithm)
        y = getattr(F, f"{pooling_type}_pool{rank}d")(x, kernel_size, strides, padding, **options)
    return arguments.to_layout(y, layout)


_WITH_INDEX = "max_pool2d_with_index max_pool3d_with_index"


@rule(_WITH_INDEX, old=f"{_WITH_INDEX}: X kernel_size=ksize -> Out Mask")
def _max_pool_with_index(
    x: Tensor,
    kernel_size: Ints,
    strides: Ints,
    paddings: Ints,
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Tensor, ...]:
    rank = x.ndim - 2
    if adaptive or global_pooling:
        counts = 1 if global_pooling else kernel_size
        return tuple(getattr(F, f"adaptive_max_pool{rank}d")(x, counts, return_mask=True))
    pool = getattr(F, f"max_pool{rank}d")
    return tuple(pool(x, kernel_size, strides, paddings, return_mask=True, ceil_mode=ceil_mode))


@rule("unpool", old="unpool: X Indices output_size")
def _unpool(
    x: Tensor,
    indices: Tensor,
    output_size: Sizes,
    ksize: Ints,
    strides: Ints,
    paddings: Ints | None,
    padding: Ints | None,
) -> Tensor:
    is_given = all(not isinstance(size, int) or size > 0 for size in output_size)
    size = output_size if is_given else None
    return F.max_unpool2d(x, indices, ksize, strides, padding or paddings or 0, output_size=size)


_STATISTICS = "X Mean Variance Scale Bias data_format=data_layout -> Y"


@rule("batch_norm sync_batch_norm", old=f"batch_norm sync_batch_norm: {_STATISTICS}")
def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float = 1e-5,
    is_test: bool = False,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    by_batch = not (use_global_stats or is_test and not trainable_statistics)
    # Copies, since an exported model's running statistics stay as they are.
    running = (mean.clone(), variance.clone()) if by_batch else (mean, variance)
    layout = _layout(x, data_format)
    return F.batch_norm(x, *running, scale, bias, by_batch, epsilon=epsilon, data_format=layout)


@rule("affine_channel", old="affine_channel: X Scale Bias")
def _affine_channel(x: Tensor, scale: Tensor, bias: Tensor, data_layout: str = "NCHW") -> Tensor:
    axis = _layout(x, data_layout).index("C")
    return x * arguments.along(scale, axis, x.ndim) + arguments.along(bias, axis, x.ndim)


@rule("layer_norm", old="layer_norm: X Scale Bias -> Y")
def _layer_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float, begin_norm_axis: int
) -> Tensor:
    shape = x.shape[begin_norm_axis:]
    scale, bias = (None if each is None else each.reshape(shape) for each in (scale, bias))
    return F.layer_norm(x, shape, scale, bias, epsilon)


@rule("group_norm", old="group_norm: X Scale Bias data_format=data_layout -> Y")
def _group_norm(
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    groups: int,
    data_format: str = "NCHW",
) -> Tensor:
    return F.group_norm(x, groups, epsilon, scale, bias, _layout(x, data_format))


@rule("instance_norm", old="instance_norm: X Scale Bias -> Y")
def _instance_norm(x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    return F.instance_norm(x, weight=scale, bias=bias, eps=epsilon, data_format=_layout(x, "NCHW"))


@rule("dropout", old="dropout: X Seed dropout_prob mode=dropout_implementation")
def _dropout(
    x: Tensor,
    seed_tensor: Tensor | None,
    p: float,
    is_test: bool = False,
    mode: str = "downgrade_in_infer",
) -> Tensor:
    mode = "upscale_in_train" if mode == "upscale_in_train" else "downscale_in_infer"
    return F.dropout(x, p, training=not is_test, mode=mode)


_MODES = ("nearest", "linear", "bilinear", "bicubic", "trilinear")
_RESIZING = " ".join(f"{mode}_interp" for mode in _MODES)
_OLD_RESIZING = f"{_RESIZING} {_RESIZING.replace('_interp', '_interp_v2')}"


@rule(_RESIZING, old=f"{_OLD_RESIZING}: X OutSize SizeTensor Scale data_format=data_layout")
def _interpolate(
    x: Tensor,
    out_size: Sizes | None,
    size_tensor: Sizes | None,
    scale_tensor: list[float] | None,
    scale: list[float] | None,
    interp_method: str,
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    layout, rank = _layout(x, data_format), x.ndim - 2
    x = arguments.channels_first(x, layout)
    size = size_tensor or out_size
    scale = scale_tensor or scale
    if size or not scale or min(scale) <= 0:
        size, scale = size or [out_d, out_h, out_w][-rank:], None
    elif len(scale) == 1:
        scale = scale * rank
    if interp_method != "nearest":
        y = F.interpolate(x, size, scale, interp_method, align_corners, align_mode)
    elif align_corners:
        y = _nearest_to_corners(x, F.interpolate(x, size, scale).shape)
    elif scale and all(factor.is_integer() for factor in scale):
        y = _repeated(x, [int(factor) for factor in scale])
    else:
        y = F.interpolate(x, size, scale)
    return arguments.to_layout(y, layout)


def _repeated(x: Tensor, times: Ints) -> Tensor:
    """Repeat each pixel. With no indices, and channels last, this fuses with its neighbours."""
    x = x.moveaxis(1, -1)
    batch, *sizes, channels = x.sizes
    pairs = list(zip(sizes, times, strict=True))
    x = basic.reshape(x, (batch, *(n for size in sizes for n in (size, 1)), channels))
    x = basic.broadcast(x, (batch, *(n for pair in pairs for n in pair), channels))
    return basic.reshape(x, (batch, *(size * n for size, n in pairs), channels)).moveaxis(-1, 1)


def _nearest_to_corners(x: Tensor, shape: Sizes) -> Tensor:
    for axis in range(2, x.ndim):
        steps = paddle.full([], shape[axis] - 1, "float32").clip(1)
        points = paddle.arange(shape[axis], dtype="float32") * ((x.shape[axis] - 1) / steps)
        x = x.index_select((points + 0.5).astype("int64"), axis)
    return x


@rule("grid_sample", old="grid_sampler: X Grid -> Output")
def _grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    return F.grid_sample(x, grid, mode, padding_mode, align_corners)


@rule("affine_grid", old="affine_grid: Theta OutputShape|output_shape -> Output")
def _affine_grid(theta: Tensor, output_shape: Sizes, align_corners: bool = True) -> Tensor:
    return F.affine_grid(theta, output_shape, align_corners)
