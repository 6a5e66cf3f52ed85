"""The tensor functions of the module `oarlock`: those in each ``__all__``, and a few more."""

# ruff: noqa: F403, F405
from oarlock.eager.core.tensor import Tensor as _Tensor
from oarlock.eager.nn_ops.activations import softmax_along_dim as _softmax
from oarlock.eager.ops import (
    creation as _creation,
    decompositions as _decompositions,
    solving as _solving,
)
from oarlock.eager.ops.complex_numbers import *
from oarlock.eager.ops.creation import *
from oarlock.eager.ops.cumulative import *
from oarlock.eager.ops.einsum import *
from oarlock.eager.ops.elementwise import *
from oarlock.eager.ops.gathering import *
from oarlock.eager.ops.in_place import *
from oarlock.eager.ops.in_place import changing_type as _changing_type, keeping_shape as _in_place
from oarlock.eager.ops.joining import *
from oarlock.eager.ops.logic import *
from oarlock.eager.ops.matrices import *
from oarlock.eager.ops.norms import *
from oarlock.eager.ops.ordering import *
from oarlock.eager.ops.products import *
from oarlock.eager.ops.public import wrap_functions as _wrap_functions
from oarlock.eager.ops.reduction import *
from oarlock.eager.ops.sampling import *
from oarlock.eager.ops.scattering import *
from oarlock.eager.ops.shapes import *
from oarlock.eager.ops.special import *
from oarlock.eager.ops.statistics import *
from oarlock.eager.ops.trigonometry import *

cholesky, eigvalsh, inverse = _decompositions.cholesky, _decompositions.eigvalsh, _solving.inv
range, softmax, tolist = _creation.closed_range, _softmax, _Tensor.tolist

abs_ = _in_place(abs)
acos_ = _in_place(acos)
acosh_ = _in_place(acosh)
add_ = _in_place(add)
addmm_ = _in_place(addmm)
asin_ = _in_place(asin)
asinh_ = _in_place(asinh)
atan_ = _in_place(atan)
atanh_ = _in_place(atanh)
baddbmm_ = _in_place(baddbmm)
bitwise_and_ = _in_place(bitwise_and)
bitwise_invert_ = _in_place(bitwise_invert)
bitwise_left_shift_ = _in_place(bitwise_left_shift)
bitwise_not_ = _in_place(bitwise_not)
bitwise_or_ = _in_place(bitwise_or)
bitwise_right_shift_ = _in_place(bitwise_right_shift)
bitwise_xor_ = _in_place(bitwise_xor)
ceil_ = _in_place(ceil)
clamp_ = _in_place(clamp)
clip_ = _in_place(clip)
copysign_ = _in_place(copysign)
cos_ = _in_place(cos)
cosh_ = _in_place(cosh)
digamma_ = _in_place(digamma)
div_ = _in_place(div)
divide_ = _in_place(divide)
equal_ = _in_place(equal)
erf_ = _in_place(erf)
erfinv_ = _in_place(erfinv)
exp_ = _in_place(exp)
expm1_ = _in_place(expm1)
floor_ = _in_place(floor)
floor_divide_ = _in_place(floor_divide)
floor_mod_ = _in_place(floor_mod)
frac_ = _in_place(frac)
gammainc_ = _in_place(gammainc)
gammaincc_ = _in_place(gammaincc)
gammaln_ = _in_place(gammaln)
gcd_ = _in_place(gcd)
greater_equal_ = _in_place(greater_equal)
greater_than_ = _in_place(greater_than)
hypot_ = _in_place(hypot)
i0_ = _in_place(i0)
index_add_ = _in_place(index_add)
index_fill_ = _in_place(index_fill)
index_put_ = _in_place(index_put)
lcm_ = _in_place(lcm)
ldexp_ = _in_place(ldexp)
lerp_ = _in_place(lerp)
less_ = _in_place(less)
less_equal_ = _in_place(less_equal)
less_than_ = _in_place(less_than)
lgamma_ = _in_place(lgamma)
log_ = _in_place(log)
log10_ = _in_place(log10)
log1p_ = _in_place(log1p)
log2_ = _in_place(log2)
logical_and_ = _in_place(logical_and)
logical_not_ = _in_place(logical_not)
logical_or_ = _in_place(logical_or)
logical_xor_ = _in_place(logical_xor)
logit_ = _in_place(logit)
masked_fill_ = _in_place(masked_fill)
masked_scatter_ = _in_place(masked_scatter)
mod_ = _in_place(mod)
mul_ = _in_place(mul)
multigammaln_ = _in_place(multigammaln)
multiply_ = _in_place(multiply)
nan_to_num_ = _in_place(nan_to_num)
neg_ = _in_place(neg)
not_equal_ = _in_place(not_equal)
polygamma_ = _in_place(polygamma)
pow_ = _in_place(pow)
put_along_axis_ = _in_place(put_along_axis)
reciprocal_ = _in_place(reciprocal)
remainder_ = _in_place(remainder)
renorm_ = _in_place(renorm)
round_ = _in_place(round)
rsqrt_ = _in_place(rsqrt)
scale_ = _in_place(scale)
scatter_ = _in_place(scatter)
scatter_add_ = _in_place(scatter_add)
sigmoid_ = _in_place(sigmoid)
sin_ = _in_place(sin)
sinc_ = _in_place(sinc)
sinh_ = _in_place(sinh)
sqrt_ = _in_place(sqrt)
square_ = _in_place(square)
sub_ = _in_place(sub)
subtract_ = _in_place(subtract)
tan_ = _in_place(tan)
tanh_ = _in_place(tanh)
tril_ = _in_place(tril)
triu_ = _in_place(triu)
trunc_ = _in_place(trunc)

cast_ = _changing_type(cast)
cumprod_ = _changing_type(cumprod)
cumsum_ = _changing_type(cumsum)
flatten_ = _changing_type(flatten)
reshape_ = _changing_type(reshape)
squeeze_ = _changing_type(squeeze)
t_ = _changing_type(t)
transpose_ = _changing_type(transpose)
unsqueeze_ = _changing_type(unsqueeze)

_wrap_functions(globals(), "oarlock")
