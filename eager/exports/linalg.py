"""The functions of the module `oarlock.linalg`."""

# ruff: noqa: F403
from oarlock.eager.exports import functions as _top
from oarlock.eager.ops import norms as _norms
from oarlock.eager.ops.decompositions import *
from oarlock.eager.ops.public import wrap_functions as _wrap_functions
from oarlock.eager.ops.solving import *

cond, matrix_norm, vector_norm = _norms.cond, _norms.matrix_norm, _norms.vector_norm
cross, diagonal, matmul, norm = _top.cross, _top.diagonal, _top.matmul, _top.norm
matrix_transpose, vecdot = _top.matrix_transpose, _top.vecdot

_wrap_functions(globals(), "oarlock.linalg")
