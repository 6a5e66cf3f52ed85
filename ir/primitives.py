"""The primitives: the only operations that a graph holds.

Each has a shape rule (`ir.shape_rules`), a reference kernel (`executor.reference`) and a gradient
rule (`eager.gradients`). The comments give operands and attributes. Operands never promote: they
have one dtype, which is also the result's unless noted. Axes are non-negative, and attributes
hashable. A size in an attribute may be a `Dim`; back ends see only graphs with known sizes.
"""

from __future__ import annotations

ALL: dict[str, Primitive] = {}


class Primitive:
    """An operation's name, and what passes need to know about it."""

    def __init__(self, name: str, family: str, *, can_fail: bool = False) -> None:
        self.name = name
        self.family = family
        # Whether it raises for some values. Such a node is never dead code.
        self.can_fail = can_fail
        ALL[name] = self

    def __repr__(self) -> str:
        return self.name


def _elementwise(name: str, *, can_fail: bool = False) -> Primitive:
    return Primitive(name, "elementwise", can_fail=can_fail)


# Sources have no operands.
constant = Primitive("constant", "source")  # literal: a `Literal`
full = Primitive("full", "source")  # shape, value, dtype
iota = Primitive("iota", "source")  # size: 0, 1, ..., size - 1 as int64

# Elementwise operands broadcast as in NumPy. Integers wrap around.
negative = _elementwise("negative")
absolute = _elementwise("absolute")  # real, for a complex operand
sign = _elementwise("sign")  # NaN for NaN
conj = _elementwise("conj")  # only for complex operands
exp = _elementwise("exp")
expm1 = _elementwise("expm1")
log = _elementwise("log")
log1p = _elementwise("log1p")
sqrt = _elementwise("sqrt")
sin = _elementwise("sin")
cos = _elementwise("cos")
tanh = _elementwise("tanh")
sigmoid = _elementwise("sigmoid")
erf = _elementwise("erf")
floor = _elementwise("floor")
rint = _elementwise("rint")  # ties go to even
invert = _elementwise("invert")  # logical for bool, else bitwise
# dtype. Float to integer truncates, saturates at int64's limits (NaN gives 0), and then wraps.
cast = _elementwise("cast")
# The SplitMix64 output for each int64 counter; see `executor.reference.elementwise`.
random_bits = _elementwise("random_bits")
add = _elementwise("add")  # "or" for bool
subtract = _elementwise("subtract")
multiply = _elementwise("multiply")  # "and" for bool
divide = _elementwise("divide")
floor_divide = _elementwise("floor_divide")  # as in Python; an integer divisor of 0 gives 0
remainder = _elementwise("remainder")  # has the divisor's sign; an integer divisor of 0 gives 0
power = _elementwise("power")  # an integer to a negative power is truncated
maximum = _elementwise("maximum")  # NaN wins
minimum = _elementwise("minimum")  # NaN wins
atan2 = _elementwise("atan2")
bitwise_and = _elementwise("bitwise_and")
bitwise_or = _elementwise("bitwise_or")
bitwise_xor = _elementwise("bitwise_xor")
shift_left = _elementwise("shift_left")  # a count outside [0, width) shifts every bit out
shift_right = _elementwise("shift_right")  # arithmetic; likewise
equal = _elementwise("equal")  # bool, as are the next three
not_equal = _elementwise("not_equal")
less = _elementwise("less")
less_equal = _elementwise("less_equal")
where = _elementwise("where")  # (bool condition, x, y)
# (x, bool ok); error, message: x, but raises error(message) unless every ok is true.
check = _elementwise("check", can_fail=True)
# (integer index); size, wrap, error, what: the index as int64, in [0, size). With wrap, a negative
# index counts from the end. Raises `error` for one out of range.
checked_index = _elementwise("checked_index", can_fail=True)

# axes (ascending), keepdim. NaN wins in max and min, which also serve as any and all.
reduce_sum = Primitive("reduce_sum", "reduction")
reduce_prod = Primitive("reduce_prod", "reduction")
reduce_max = Primitive("reduce_max", "reduction")
reduce_min = Primitive("reduce_min", "reduction")
# axes, keepdim: the int64 row-major position, within those axes, of the first extreme (or NaN).
argmax = Primitive("argmax", "reduction")
argmin = Primitive("argmin", "reduction")
# shape: undoes a broadcast. Specialisation turns it into reduce_sum, so back ends never see it.
sum_to = Primitive("sum_to", "sizes")

cumsum = Primitive("cumsum", "scan")  # axis
cumprod = Primitive("cumprod", "scan")  # axis

reshape = Primitive("reshape", "movement")  # shape
transpose = Primitive("transpose", "movement")  # axes
broadcast = Primitive("broadcast", "movement")  # shape
# starts, steps, shape: result[i] = x[starts + i * steps]. A step may be negative.
slice_ = Primitive("slice", "movement")
# (x, value); starts, steps: x with that slice replaced. Padding updates a slice of `full`.
update_slice = Primitive("update_slice", "movement")
concat = Primitive("concat", "movement")  # (*parts); axis
# window, strides, dilations, over the last axes: [..., *sizes] -> [..., *positions, *window].
windows = Primitive("windows", "movement")
# shape, strides, dilations: the adjoint of windows, which adds each back where it came from.
overlap_add = Primitive("overlap_add", "movement")

# Indices are int64, broadcast together, select along the leading axes and are in range.
gather = Primitive("gather", "indexing")  # (x, *indices)
# (x, updates, *indices); combine: "set" (the last writer wins), "add", "multiply", "max" or "min".
# updates has the shape that gather would give.
scatter = Primitive("scatter", "indexing")

matmul = Primitive("matmul", "contraction")  # ranks of 2 or more; batch axes broadcast
# x is [batch, channels, *sizes], w is [outputs, channels / groups, *window], y is the result.
# strides, padding (a pair for each axis), dilations, groups; the gradients also take their shape.
conv = Primitive("conv", "contraction")  # (x, w)
conv_input_gradient = Primitive("conv_input_gradient", "contraction")  # (y, w)
conv_weight_gradient = Primitive("conv_weight_gradient", "contraction")  # (x, y)

# The "library" family has no generated kernels: the reference kernel runs between native calls.
argsort = Primitive("argsort", "library")  # axis, descending: stable, int64, NaN is largest
# (*operands); function: the name of an elementwise function of `scipy.special`.
special = Primitive("special", "library")
nextafter = Primitive("nextafter", "library")
imag = Primitive("imag", "library")  # the real part is a cast
complex_ = Primitive("complex", "library")  # (real, imag)
bitcast = Primitive("bitcast", "library")  # dtype: the same bytes; the last size adapts
# LAPACK calls, on the last two axes. Batch axes broadcast.
solve = Primitive("solve", "library", can_fail=True)  # (a, b)
triangular_solve = Primitive("triangular_solve", "library")  # (a, b); upper, unit
cholesky = Primitive("cholesky", "library", can_fail=True)  # reads and gives a lower triangle
# Both factors in one matrix, LAPACK's int32 pivots (from 1), and the int64 order of the rows.
lu = Primitive("lu", "library")
qr = Primitive("qr", "library")  # complete: q, r
svd = Primitive("svd", "library", can_fail=True)  # complete: u, s, vh
eigh = Primitive("eigh", "library", can_fail=True)  # reads the lower triangle: values, vectors
eig = Primitive("eig", "library", can_fail=True)  # complex values and vectors

# (x, 0-d int64 ticket); kind ("sum", "max", "min", "prod", "broadcast" or "gather"), root, ranks,
# starts_run: the result over all the processes of a job, and the next ticket.
collective = Primitive("collective", "library", can_fail=True)

# These find sizes while the graph runs, and give them to the symbols in their `new_sizes`.
nonzero = Primitive("nonzero", "sizes")  # (bool vector); new_sizes: the int64 true positions
read_size = Primitive("read_size", "sizes")  # (0-d int64); new_sizes: its operand

# (0-d bool, *operands); branches (if false, if true), shapes (of the results), new_sizes.
cond = Primitive("cond", "control")
# (*carried, *captured); body: (*carried, *captured) -> carried. The first carried value is a 0-d
# bool, and the body runs for as long as it is true.
while_ = Primitive("while", "control")
