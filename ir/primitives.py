"""The primitives: the only operations that a graph holds.

Each is declared once, here. The file reader, the passes and the choice of what a backward pass
keeps all read that declaration::

    scatter = Primitive("scatter", "indexing", "x updates *indices", "combine")

Operands never promote: they have one dtype, which is also the result's unless noted. Axes are
non-negative, and attributes hashable. A size in an attribute may be a `Dim`.
"""

from __future__ import annotations

import enum

ALL: dict[str, Primitive] = {}


class Cost(enum.IntEnum):
    """What computing an element again costs, beside keeping it in memory."""

    FREE = 0  # No arithmetic at all.
    TRIVIAL = 1  # Less than a load from the cache.
    CHEAP = 2  # Less than a trip through main memory.
    EXPENSIVE = 3


FREE, TRIVIAL, CHEAP, EXPENSIVE = Cost


class Primitive:
    """An operation. Operands, attributes and subgraphs are named in words that spaces separate."""

    def __init__(
        self,
        name: str,
        family: str,
        operands: str = "x",
        attributes: str = "",
        *,
        subgraphs: str = "",
        kinds: str = "",
        cost: Cost = EXPENSIVE,
        can_fail: bool = False,
    ) -> None:
        self.name, self.family, self.cost = name, family, cost
        # The last operand stands for any number if it has a star. Subgraphs are given those.
        self.is_variadic = "*" in operands
        self.operand_count = len(operands.split()) - self.is_variadic
        self.subgraphs = tuple(subgraphs.split())
        self.attributes = frozenset([*attributes.split(), *self.subgraphs])
        # The kinds of dtype that it takes; none means all.
        self.kinds = tuple(kinds.split())
        # Whether it raises for some values. Such a node is never dead code.
        self.can_fail = can_fail
        ALL[name] = self

    def __repr__(self) -> str:
        return self.name


def _unary(name: str, kinds: str, cost: Cost = EXPENSIVE) -> Primitive:
    return Primitive(name, "elementwise", kinds=kinds, cost=cost)


def _binary(name: str, kinds: str, cost: Cost = EXPENSIVE) -> Primitive:
    return Primitive(name, "elementwise", "x y", kinds=kinds, cost=cost)


_NUMBERS, _INEXACT, _ORDERED = "int float complex", "float complex", "bool int float"

constant = Primitive("constant", "source", "", "literal", cost=FREE)
full = Primitive("full", "source", "", "shape value dtype", cost=FREE)
iota = Primitive("iota", "source", "", "size", cost=FREE)  # 0, 1, ..., size - 1 as int64

# Elementwise operands broadcast as in NumPy. Integers wrap around.
negative = _unary("negative", _NUMBERS, TRIVIAL)
absolute = _unary("absolute", _NUMBERS, CHEAP)  # real, for a complex operand
sign = _unary("sign", _NUMBERS, CHEAP)  # NaN for NaN
conj = _unary("conj", "complex")
exp = _unary("exp", _INEXACT)
expm1 = _unary("expm1", _INEXACT)
log = _unary("log", _INEXACT)
log1p = _unary("log1p", _INEXACT)
sqrt = _unary("sqrt", _INEXACT)
sin = _unary("sin", _INEXACT)
cos = _unary("cos", _INEXACT)
tanh = _unary("tanh", _INEXACT)
sigmoid = _unary("sigmoid", "float")
erf = _unary("erf", "float")
floor = _unary("floor", "float", CHEAP)
rint = _unary("rint", "float", CHEAP)  # ties go to even
invert = _unary("invert", "bool int", CHEAP)  # logical for bool, else bitwise
# The SplitMix64 output for each int64 counter; see `executor.reference.elementwise`.
random_bits = _unary("random_bits", "int")
# Float to integer truncates, saturates at int64's limits (NaN gives 0), and then wraps.
cast = Primitive("cast", "elementwise", "x", "dtype", cost=TRIVIAL)

add = _binary("add", "", TRIVIAL)  # "or" for bool
subtract = _binary("subtract", _NUMBERS, TRIVIAL)
multiply = _binary("multiply", "", TRIVIAL)  # "and" for bool
divide = _binary("divide", _INEXACT, CHEAP)
floor_divide = _binary("floor_divide", "int float")  # as in Python; an integer over 0 gives 0
remainder = _binary("remainder", "int float")  # has the divisor's sign; likewise
power = _binary("power", _NUMBERS)  # an integer to a negative power is truncated
maximum = _binary("maximum", _ORDERED, TRIVIAL)  # NaN wins
minimum = _binary("minimum", _ORDERED, TRIVIAL)  # NaN wins
atan2 = _binary("atan2", "float")
bitwise_and = _binary("bitwise_and", "bool int", CHEAP)
bitwise_or = _binary("bitwise_or", "bool int", CHEAP)
bitwise_xor = _binary("bitwise_xor", "bool int")
shift_left = _binary("shift_left", "int")  # a count outside [0, width) shifts every bit out
shift_right = _binary("shift_right", "int")  # arithmetic; likewise
equal = _binary("equal", "", CHEAP)  # bool, as are the next three
not_equal = _binary("not_equal", "", CHEAP)
less = _binary("less", _ORDERED, CHEAP)
less_equal = _binary("less_equal", _ORDERED, CHEAP)
where = Primitive("where", "elementwise", "condition x y", cost=TRIVIAL)

# Gives x, but raises error(message) unless every ok is true.
check = Primitive("check", "elementwise", "x ok", "error message", can_fail=True)
# The index as int64, in [0, size). With wrap, a negative one counts from the end.
checked_index = Primitive(
    "checked_index", "elementwise", "index", "size wrap error what", can_fail=True
)

# Axes ascend. NaN wins in max and min, which also serve as any and all.
reduce_sum = Primitive("reduce_sum", "reduction", "x", "axes keepdim", kinds=_NUMBERS)
reduce_prod = Primitive("reduce_prod", "reduction", "x", "axes keepdim", kinds=_NUMBERS)
reduce_max = Primitive("reduce_max", "reduction", "x", "axes keepdim", kinds=_ORDERED)
reduce_min = Primitive("reduce_min", "reduction", "x", "axes keepdim", kinds=_ORDERED)
# The int64 row-major position, within those axes, of the first extreme (or NaN).
argmax = Primitive("argmax", "reduction", "x", "axes keepdim", kinds=_ORDERED)
argmin = Primitive("argmin", "reduction", "x", "axes keepdim", kinds=_ORDERED)
# Undoes a broadcast. Specialisation turns it into reduce_sum, so back ends never see it.
sum_to = Primitive("sum_to", "sizes", "x", "shape")

cumsum = Primitive("cumsum", "cumulative", "x", "axis", kinds=_NUMBERS)
cumprod = Primitive("cumprod", "cumulative", "x", "axis", kinds=_NUMBERS)

# The result of a view may share its operand's memory.
reshape = Primitive("reshape", "view", "x", "shape", cost=FREE)
transpose = Primitive("transpose", "view", "x", "axes", cost=FREE)
broadcast = Primitive("broadcast", "view", "x", "shape", cost=FREE)
# result[i] = x[starts + i * steps]. A step may be negative.
slice_ = Primitive("slice", "view", "x", "starts steps shape", cost=FREE)
# Over the last axes: [..., *sizes] -> [..., *positions, *window].
windows = Primitive("windows", "view", "x", "window strides dilations", cost=FREE)
# Gives x, and lets no gradient through.
stop_gradient = Primitive("stop_gradient", "view", cost=FREE)

# Gives x with a slice replaced. Padding updates a slice of `full`.
update_slice = Primitive("update_slice", "movement", "x value", "starts steps", cost=CHEAP)
concat = Primitive("concat", "movement", "first *others", "axis")
# The adjoint of windows, which adds each back where it came from.
overlap_add = Primitive("overlap_add", "movement", "x", "shape strides dilations")

# Indices are int64, broadcast together, select along the leading axes and are in range.
gather = Primitive("gather", "indexing", "x *indices")
# combine is "set" (the last writer wins), "add", "multiply", "max" or "min". The updates have the
# shape that gather would give.
scatter = Primitive("scatter", "indexing", "x updates *indices", "combine")

# Ranks of 2 or more; batch axes broadcast.
matmul = Primitive("matmul", "contraction", "x y", kinds=_NUMBERS)
# x is [batch, channels, *sizes], w is [outputs, channels / groups, *window], y is the result.
# The padding has a pair for each axis.
_GEOMETRY = "strides padding dilations groups"
conv = Primitive("conv", "contraction", "x w", _GEOMETRY, kinds="float")
conv_input_gradient = Primitive(
    "conv_input_gradient", "contraction", "y w", f"shape {_GEOMETRY}", kinds="float"
)
conv_weight_gradient = Primitive(
    "conv_weight_gradient", "contraction", "x y", f"shape {_GEOMETRY}", kinds="float"
)

# The "library" family has no generated kernels: the reference kernel runs between native calls.
# Stable and int64; NaN is largest.
argsort = Primitive("argsort", "library", "x", "axis descending", kinds=_ORDERED)
# The elementwise function of `scipy.special` that has this name.
special = Primitive("special", "library", "x *others", "function", kinds="float")
nextafter = Primitive("nextafter", "library", "x y", kinds="float")
imag = Primitive("imag", "library", kinds="complex")  # the real part is a cast
complex_ = Primitive("complex", "library", "real imag", kinds="float")
bitcast = Primitive("bitcast", "library", "x", "dtype")  # the same bytes; the last size adapts
# The discrete Fourier transform, or its inverse, over the last `rank` axes. It is divided by the
# number of points to the power `scaling` / 2. With a `real_size` other than 0, the signal is real
# and that long on the last axis, and its spectrum holds only the frequencies that are not negative.
fft = Primitive("fft", "library", "x", "rank inverse real_size scaling", kinds=_INEXACT)


def _lapack(name: str, operands: str, attributes: str = "", *, can_fail: bool) -> Primitive:
    """Declare a call on the last two axes. Batch axes broadcast."""
    return Primitive(name, "library", operands, attributes, kinds=_INEXACT, can_fail=can_fail)


solve = _lapack("solve", "a b", can_fail=True)
triangular_solve = _lapack("triangular_solve", "a b", "upper unit", can_fail=False)
cholesky = _lapack("cholesky", "x", can_fail=True)  # reads and gives a lower triangle
# Both factors in one matrix, LAPACK's int32 pivots (from 1), and the int64 order of the rows.
lu = _lapack("lu", "x", can_fail=False)
qr = _lapack("qr", "x", "complete", can_fail=False)  # q, r
svd = _lapack("svd", "x", "complete", can_fail=True)  # u, s, vh
eigh = _lapack("eigh", "x", can_fail=True)  # reads the lower triangle: values, vectors
eig = _lapack("eig", "x", can_fail=True)  # complex values and vectors

# The result over all the processes of a job, and the next 0-d int64 ticket. The kind is "sum",
# "max", "min", "prod", "broadcast" or "gather".
collective = Primitive(
    "collective", "library", "x ticket", "kind root ranks starts_run", can_fail=True
)

# These find sizes while the graph runs, and give them to the symbols in their `new_sizes`.
nonzero = Primitive("nonzero", "sizes", "mask", "new_sizes")  # the true positions of a vector
read_size = Primitive("read_size", "sizes", "x", "new_sizes")  # gives its 0-d int64 operand

# The test is a 0-d bool, and `shapes` are those of the results.
cond = Primitive(
    "cond", "control", "test *operands", "shapes new_sizes", subgraphs="if_false if_true"
)
# The body maps (*carried, *captured) to the next carried values. The first of those is a 0-d bool,
# and the body runs for as long as it is true. If carried values grow, `shapes` are theirs, and
# `new_sizes` are the symbols in those that change from trip to trip.
while_ = Primitive("while", "control", "*operands", "shapes new_sizes", subgraphs="body")
# Makes `length` trips, from the last to the first if `reverse`. The operands are `carried` values,
# then `sequences` of that length, then captured values. The body takes a row in place of each
# sequence, and gives the next carried values and any others. The results are the last carried
# values, and those others stacked.
scan = Primitive(
    "scan", "control", "*operands", "carried sequences length reverse", subgraphs="body"
)

# Gives what its body gives. A back end that knows the name, with its (key, value) options, may
# compute that in its own way. For any other, a pass puts the body in the node's place.
composite = Primitive("composite", "composite", "*operands", "name options", subgraphs="body")
