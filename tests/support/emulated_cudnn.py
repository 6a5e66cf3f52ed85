"""Stands for the module ``cudnn``: it checks cuDNN's documented constraints, and computes in NumPy.

It knows only what cuDNN would be told. ``check_cudnn.py`` makes the same calls of the real package.
"""

from types import SimpleNamespace

import numpy as np

from oarlock.executor.reference.table import KERNELS
from oarlock.ir import dtypes, primitives as p


class Tensor:
    def __init__(self, dim=None, stride=None, data_type=None):
        self.dim, self.stride, self.data_type, self.is_output = dim, stride, data_type, False

    def _with(self, **fields):
        vars(self).update(fields)
        return self

    def set_output(self, is_output):
        return self._with(is_output=is_output)

    def set_dim(self, dim):
        return self._with(dim=dim)

    def set_stride(self, stride):
        return self._with(stride=stride)

    def set_data_type(self, data_type):
        return self._with(data_type=data_type)


class Graph:
    def __init__(self, front_end):
        self._front_end, self._tensors, self.notes = front_end, [], []
        self._is_built = False

    def tensor(self, **fields):
        self._tensors.append(Tensor(**fields))
        return self._tensors[-1]

    def _convolution(self, primitive, operands, padding, stride, dilation):
        result = self.tensor()
        x, w, y = {
            p.conv: (*operands, result),
            p.conv_input_gradient: (result, *operands[::-1]),
            p.conv_weight_gradient: (operands[0], result, operands[1]),
        }[primitive]

        def check():
            assert len(x.dim) in (4, 5) and len(padding) == len(stride) == len(x.dim) - 2
            for each in (x, w, y):
                order = [1, *range(len(x.dim) - 1, 1, -1), 0]
                packed = np.cumprod([1, *(each.dim[axis] for axis in order[:-1])])
                assert [each.stride[axis] for axis in order] == packed.tolist(), "not NHWC"
            assert x.dim[1] % w.dim[1] == 0 and w.dim[0] % (x.dim[1] // w.dim[1]) == 0
            along = zip(x.dim[2:], w.dim[2:], padding, stride, dilation, strict=True)
            sizes = [(n + 2 * pad - (k - 1) * d - 1) // s + 1 for n, k, pad, s, d in along]
            assert y.dim == [x.dim[0], w.dim[0], *sizes]

        def compute(*arrays):
            geometry = {"strides": (*stride,), "dilations": (*dilation,)}
            geometry |= {"padding": (*zip(padding, padding),), "groups": x.dim[1] // w.dim[1]}
            geometry |= {} if primitive is p.conv else {"shape": (*result.dim,)}
            return [KERNELS[primitive](np, *arrays, **geometry)]

        self._set(primitive.name, operands, [result], check, compute)
        return result

    def conv_fprop(self, *, image, weight, **geometry):
        return self._convolution(p.conv, (image, weight), **geometry)

    def conv_dgrad(self, *, loss, filter, **geometry):
        return self._convolution(p.conv_input_gradient, (loss, filter), **geometry)

    def conv_wgrad(self, *, image, loss, **geometry):
        return self._convolution(p.conv_weight_gradient, (image, loss), **geometry)

    def sdpa(self, *, q, k, v, generate_stats, **options):
        assert generate_stats
        o, stats = self.tensor(), self.tensor()

        def compute(q, k, v):
            scores = _scores(q, k, **options)
            stats = np.logaddexp.reduce(scores, -1, keepdims=True)
            return np.exp(scores - stats) @ v, stats

        self._set("attention", (q, k, v), (o, stats), lambda: _check(stats, q, k, v, o), compute)
        return o, stats

    def sdpa_backward(self, *, q, k, v, o, dO, stats, use_deterministic_algorithm, **options):
        slopes = [self.tensor() for _ in range(3)]
        self.notes += ["NONDETERMINISTIC"] * use_deterministic_algorithm

        def check():
            _check(stats, q, k, v, o, dO, *slopes)
            assert o.stride == dO.stride and [x.dim for x in slopes] == [q.dim, k.dim, v.dim]

        def compute(q, k, v, o, d_o, stats):
            weights = np.exp(_scores(q, k, **options) - stats)
            slope = weights * (d_o @ v.mT - (d_o * o).sum(-1, keepdims=True))
            return slope @ k, slope.mT @ q, weights.mT @ d_o

        self._set("attention_gradient", (q, k, v, o, dO, stats), slopes, check, compute)
        return slopes

    def _set(self, *fields):
        self.name, self._operands, self._results, self.validate, self._compute = fields

    def build_operation_graph(self):
        assert all(each.is_output for each in self._results)
        assert all(type(n) is int and n > 0 for x in self._tensors for n in x.dim + x.stride)

    def create_execution_plans(self, modes):
        assert modes

    def deselect_numeric_notes(self, notes):
        self.notes += notes

    def deselect_workspace_greater_than(self, nbytes):
        assert nbytes >= self.get_workspace_size()

    def check_support(self):
        if not self._front_end.supports(self):
            raise RuntimeError("No engine supports this graph.")

    def build_plans(self):
        self._is_built = True
        self._front_end.built.append(self)

    def get_workspace_size(self):
        return 2**20 + 16

    def execute(self, addresses, workspace, handle):
        assert self._is_built and addresses.keys() == set(self._tensors)
        assert all(address % 16 == 0 for address in (workspace, *addresses.values()))
        front_end = self._front_end

        def array(x):
            return front_end.array_at(addresses[x], x.dim, x.data_type.numpy, x.stride)

        def action():
            found = self._compute(*(np.asarray(array(x), np.float64) for x in self._operands))
            for result, values in zip(self._results, found, strict=True):
                array(result)[...] = values * front_end.error

        front_end.driver.start(action, handle.stream, [])


def _scores(q, k, attn_scale, use_causal_mask):
    scores = q @ k.mT * attn_scale
    return np.where(np.tri(*scores.shape[-2:]) > 0, scores, -np.inf) if use_causal_mask else scores


def _check(stats, *matrices):
    for x in matrices:
        assert len(x.dim) == 4 and x.data_type.is_narrow and x.dim[3] % 8 == 0 and x.dim[3] <= 128
        assert x.stride[3] == 1 and all(s % 8 == 0 for s in x.stride[:3])
    batch, heads, length, _ = matrices[0].dim
    assert stats.dim == [batch, heads, length, 1] and stats.data_type is dtypes.float32
    assert stats.stride == [heads * length, length, 1, 1]


class _Names:
    def __getattr__(self, name):
        return name


class FrontEnd:
    """A test may set `supports`, or the factor `error` by which every result is off."""

    data_type = SimpleNamespace(FLOAT=dtypes.float32, HALF=dtypes.float16, BFLOAT16=dtypes.bfloat16)
    heur_mode = numerical_note = _Names()

    def __init__(self, driver, array_at):
        self.driver, self.array_at = driver, array_at
        self.supports, self.error, self.built = lambda graph: True, 1, []

    def create_handle(self):
        return SimpleNamespace(stream=0)

    def set_stream(self, handle, stream):
        handle.stream = stream

    def pygraph(self, *, compute_data_type, **_):
        assert compute_data_type is dtypes.float32
        return Graph(self)
