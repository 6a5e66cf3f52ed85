"""Operations that rearrange elements."""

from __future__ import annotations

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Ints, Number, Size, Sizes, Tensors, rule
from oarlock.eager.nn_ops.padding import pad_axes
from oarlock.nn import functional as F

# More parts than any model has. A damaged count must not be taken at its word.
_MOST_PARTS = 10_000


@rule("reshape", old="reshape2 reshape: X ShapeTensor|Shape|shape")
def _reshape(x: Tensor, shape: Sizes) -> Tensor:
    return x.reshape(shape)


@rule("flatten", old="flatten_contiguous_range")
def _flatten(x: Tensor, start_axis: int, stop_axis: int) -> Tensor:
    return x.flatten(start_axis, stop_axis)


@rule("", old="flatten2 flatten")
def _as_matrix(x: Tensor, axis: int = 1) -> Tensor:
    return x.flatten(axis).flatten(0, axis - 1) if axis else x.reshape([1, -1])


@rule("squeeze", old="squeeze2 squeeze: X axes")
def _squeeze(x: Tensor, axis: Ints) -> Tensor:
    return x.squeeze(axis or None)


@rule("unsqueeze", old="unsqueeze2 unsqueeze: X AxesTensor|AxesTensorList|axes")
def _unsqueeze(x: Tensor, axis: Ints) -> Tensor:
    return x.unsqueeze(axis)


@rule("transpose", old="transpose2 transpose: X perm=axis")
def _transpose(x: Tensor, perm: Ints) -> Tensor:
    return x.transpose(perm)


@rule("expand", old="expand_v2: X Shape|expand_shapes_tensor|shape")
def _expand(x: Tensor, shape: Sizes) -> Tensor:
    return x.expand(shape)


@rule("expand_as", old="expand_as_v2: X Y")
def _expand_as(x: Tensor, y: Tensor | None, target_shape: Ints | None) -> Tensor:
    return x.expand(target_shape or [] if y is None else y.shape)


@rule("broadcast_tensors", old="broadcast_tensors")
def _broadcast_tensors(inputs: Tensors) -> Tensors:
    return paddle.broadcast_tensors(inputs)


@rule("tile", old="tile: X RepeatTimes|repeat_times_tensor|repeat_times")
@rule("", old="expand: X ExpandTimes|expand_times_tensor|expand_times")
def _tile(x: Tensor, repeat_times: Sizes) -> Tensor:
    return x.tile(repeat_times)


@rule("repeat_interleave")
def _repeat(x: Tensor, repeats: int, axis: int) -> Tensor:
    return x.repeat_interleave(repeats, axis)


@rule("repeat_interleave_with_tensor_index")
@rule("", old="repeat_interleave: X RepeatsTensor|Repeats axis=dim")
def _repeat_each(x: Tensor, repeats: Tensor | int, axis: int) -> Tensor:
    return x.repeat_interleave(repeats, axis)


@rule("concat", old="concat: X AxisTensor|axis")
def _concat(x: Tensors, axis: int) -> Tensor:
    return paddle.concat(x, axis)


@rule("stack", old="stack: X -> Y")
def _stack(x: Tensors, axis: int = 0) -> Tensor:
    # The sizes of a shape may be 0-d or vectors of one, as the operations before gave them.
    if len({each.ndim for each in x}) > 1:
        x = [each.reshape([]) for each in x]
    return paddle.stack(x, axis)


def _count(parts: int) -> int:
    if parts > _MOST_PARTS:
        raise ValueError(f"it cuts a tensor into {parts} parts")
    return parts


@rule("split", old="split: X SectionsTensorList|sections AxisTensor|axis")
def _split(x: Tensor, sections: Sizes | None, axis: int, num: int = 0) -> Tensors:
    return list(x.split(_count(num) or sections or [], axis))


@rule("split_with_num")
def _split_evenly(x: Tensor, axis: int, num: int) -> Tensors:
    return list(x.split(_count(num), axis))


@rule("unstack", old="unstack: X -> Y")
@rule("unbind", old="unbind")
def _unbind(x: Tensor, axis: int = 0, num: int = 0) -> Tensors:
    return [part.squeeze(axis) for part in x.split(_count(num or int(x.shape[axis])), axis)]


@rule("flip", old="flip")
def _flip(x: Tensor, axis: Ints) -> Tensor:
    return x.flip(axis)


@rule("roll", old="roll: X ShiftsTensor|shifts")
def _roll(x: Tensor, shifts: Sizes, axis: Ints) -> Tensor:
    return x.roll(shifts, axis or None)


@rule("tril", old="tril_triu")
def _tril(x: Tensor, diagonal: int = 0, lower: bool = True) -> Tensor:
    return x.tril(diagonal) if lower else x.triu(diagonal)


@rule("triu")
def _triu(x: Tensor, diagonal: int = 0) -> Tensor:
    return x.triu(diagonal)


@rule("diag", old="diag_v2")
def _diag(x: Tensor, offset: int = 0, padding_value: float = 0) -> Tensor:
    return paddle.diag(x, offset, padding_value)


@rule("diagonal", old="diagonal: Input")
def _diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return paddle.diagonal(x, offset, axis1, axis2)


@rule("diag_embed", old="diag_embed: Input")
def _diag_embed(x: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return paddle.diag_embed(x, offset, dim1, dim2)


@rule("crop", old="crop_tensor: X Shape|ShapeTensor|shape Offsets|OffsetsTensor|offsets")
def _crop(x: Tensor, shape: Sizes, offsets: Sizes) -> Tensor:
    is_rest = [isinstance(size, int) and size == -1 for size in shape]
    pairs = zip(offsets, shape, is_rest, strict=True)
    return x[tuple(slice(start, None if rest else start + size) for start, size, rest in pairs)]


def _padded(x: Tensor, pairs: list[tuple[Size, Size]], mode: str, value: Number) -> Tensor:
    if mode != "constant":
        return pad_axes(x, tuple(pairs), "replicate" if mode == "edge" else mode)
    return F.pad(x, [size for pair in pairs for size in pair], value=value)


@rule("pad", old="pad: X pad_value")
def _pad(x: Tensor, pad_value: Number, paddings: Ints) -> Tensor:
    return _padded(x, list(zip(paddings[::2], paddings[1::2])), "constant", pad_value)


@rule("", old="pad2d: X Paddings|paddings")
def _pad2d(x: Tensor, paddings: Sizes, mode: str, pad_value: float, data_format: str) -> Tensor:
    return _pad3d(x, [*paddings[2:], *paddings[:2]], mode, pad_value, data_format)


@rule("pad3d", old="pad3d: X Paddings|paddings pad_value=value")
def _pad3d(x: Tensor, paddings: Sizes, mode: str, pad_value: float, data_format: str) -> Tensor:
    pairs = list(zip(paddings[::2], paddings[1::2]))[::-1]
    pairs.insert(0 if data_format[1] == "C" else len(pairs), (0, 0))
    return _padded(x, [(0, 0), *pairs], mode, pad_value)


@rule("pixel_shuffle", old="pixel_shuffle")
def _pixel_shuffle(x: Tensor, upscale_factor: int, data_format: str = "NCHW") -> Tensor:
    return F.pixel_shuffle(x, upscale_factor, data_format)


@rule("pixel_unshuffle", old="pixel_unshuffle")
def _pixel_unshuffle(x: Tensor, downscale_factor: int, data_format: str = "NCHW") -> Tensor:
    return F.pixel_unshuffle(x, downscale_factor, data_format)


@rule("channel_shuffle", old="channel_shuffle")
@rule("", old="shuffle_channel: X groups=group")
def _channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW") -> Tensor:
    return F.channel_shuffle(x, groups, data_format)


@rule("temporal_shift", old="temporal_shift")
def _temporal_shift(
    x: Tensor, seg_num: int, shift_ratio: float, data_format: str = "NCHW"
) -> Tensor:
    return F.temporal_shift(x, seg_num, shift_ratio, data_format=data_format)


@rule("unfold", old="unfold: X -> Y")
def _unfold(
    x: Tensor, kernel_sizes: Ints, strides: Ints, paddings: Ints, dilations: Ints
) -> Tensor:
    return F.unfold(x, kernel_sizes, strides, paddings, dilations)
