"""Slow and plain NumPy forms of the functionals that work on windows, pixels and alignments."""

import itertools

import numpy as np
import scipy.ndimage
import scipy.special


def windows(x, window, stride, padding=0, fill=0.0, dilation=1):
    """Return ``[batch, channels, *positions, *window]``."""
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * rank, constant_values=fill)
    spans = [(size - 1) * dilation + 1 for size in np.broadcast_to(window, rank)]
    found = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    return found[(..., *[slice(None, None, stride)] * rank, *[slice(None, None, dilation)] * rank)]


def pooled(reduce, x, window, stride, padding=0, fill=0.0):
    return reduce(windows(x, window, stride, padding, fill), axis=tuple(range(2 - x.ndim, 0)))


def conv(x, weight, bias, stride=1, padding=0, dilation=1, groups=1):
    at, within = "xyz"[: x.ndim - 2], "uvw"[: x.ndim - 2]
    patches = windows(x, weight.shape[2:], stride, padding, 0, dilation)
    pairs = zip(np.split(patches, groups, 1), np.split(weight, groups))
    parts = [np.einsum(f"nc{at}{within},oc{within}->no{at}", *pair) for pair in pairs]
    return np.concatenate(parts, 1) + bias.reshape(-1, *[1] * len(at))


def conv_transpose(x, weight, bias, stride, padding):
    sizes = [(n - 1) * stride + k for n, k in zip(x.shape[2:], weight.shape[2:])]
    y = np.zeros((len(x), weight.shape[1], *sizes))
    for at in np.ndindex(x.shape[2:]):
        region = [slice(i * stride, i * stride + k) for i, k in zip(at, weight.shape[2:])]
        y[(..., *region)] += np.tensordot(x[(..., *at)], weight, 1)
    y = y[(..., *(slice(padding, size - padding) for size in sizes))]
    return y + bias.reshape(-1, *[1] * len(sizes))


def between_edges(reduce, x, spans):
    """Reduce each spatial axis over the (start, stop) pairs that ``spans(size)`` gives."""
    for axis in range(2, x.ndim):
        parts = [reduce(x.take(range(*span), axis), axis=axis) for span in spans(x.shape[axis])]
        x = np.stack(parts, axis)
    return x


def adaptive(reduce, x, count):
    return between_edges(
        reduce, x, lambda n: [(i * n // count, -(-(i + 1) * n // count)) for i in range(count)]
    )


def only_maxima(x):
    largest = pooled(np.max, x, 2, 2)
    for axis in range(2, x.ndim):
        largest = largest.repeat(2, axis)
    return np.where(x == largest, x, 0)


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def zoomed(x, sizes, align_corners):
    factors = [1, 1, *np.divide(sizes, x.shape[2:])]
    return scipy.ndimage.zoom(x, factors, order=1, mode="nearest", grid_mode=not align_corners)


def sampled(x, grid, mode):
    def one(image, points):
        pixels = (
            (np.moveaxis(points[..., ::-1], -1, 0) + 1)
            / 2
            * (np.array(image.shape) - 1)[:, None, None]
        )
        return scipy.ndimage.map_coordinates(image, pixels, order=1, mode=mode)

    return np.array([[one(image, points) for image in images] for images, points in zip(x, grid)])


def attention(query, key, value, mask):
    scores = np.einsum("bqhd,bkhd->bhqk", query, key) / np.sqrt(query.shape[-1]) + mask
    return np.einsum("bhqk,bkhd->bqhd", scipy.special.softmax(scores, -1), value)


def ctc(logits, label):
    """Sum over every path that collapses to `label`."""
    chances, total = scipy.special.softmax(logits, -1), 0
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [symbol for symbol, _ in itertools.groupby(path) if symbol] == label:
            total += chances[range(len(path)), path].prod()
    return -np.log(total)


def transducer(scores, label):
    def rest(time, done):
        if time == len(scores):
            return float(done == len(label))
        total = np.exp(scores[time, done, 0]) * rest(time + 1, done)
        if done < len(label):
            total += np.exp(scores[time, done, label[done]]) * rest(time, done + 1)
        return total

    return -np.log(rest(0, 0))
