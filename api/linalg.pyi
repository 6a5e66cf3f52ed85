# Written by .ci/write_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
import builtins
from collections.abc import Sequence
from typing import Any, overload

from oarlock.eager.functions.helpers import ShapeLike
from oarlock.eager.places import Place, PlaceLike
from oarlock.ir.dtypes import DTypeLike
from oarlock.eager.tensor import Tensor

from oarlock.eager.functions.decompositions import cholesky as cholesky
from oarlock.eager.functions.solving import cholesky_inverse as cholesky_inverse
from oarlock.eager.functions.solving import cholesky_solve as cholesky_solve
from oarlock.eager.functions.norms import cond as cond
from oarlock.eager.functions.solving import corrcoef as corrcoef
from oarlock.eager.functions.solving import cov as cov
from oarlock.eager.functions.products import cross as cross
from oarlock.eager.functions.solving import det as det
from oarlock.eager.functions.matrices import diagonal as diagonal
from oarlock.eager.functions.decompositions import eig as eig
from oarlock.eager.functions.decompositions import eigh as eigh
from oarlock.eager.functions.decompositions import eigvals as eigvals
from oarlock.eager.functions.decompositions import eigvalsh as eigvalsh
from oarlock.eager.functions.decompositions import householder_product as householder_product
from oarlock.eager.functions.solving import inv as inv
from oarlock.eager.functions.solving import lstsq as lstsq
from oarlock.eager.functions.decompositions import lu as lu
from oarlock.eager.functions.solving import lu_solve as lu_solve
from oarlock.eager.functions.decompositions import lu_unpack as lu_unpack
from oarlock.eager.arithmetic import matmul as matmul
from oarlock.eager.functions.solving import matrix_exp as matrix_exp
from oarlock.eager.functions.norms import matrix_norm as matrix_norm
from oarlock.eager.functions.solving import matrix_power as matrix_power
from oarlock.eager.functions.solving import matrix_rank as matrix_rank
from oarlock.eager.functions.shapes import matrix_transpose as matrix_transpose
from oarlock.eager.functions.solving import multi_dot as multi_dot
from oarlock.eager.functions.norms import norm as norm
from oarlock.eager.functions.decompositions import ormqr as ormqr
from oarlock.eager.functions.decompositions import pca_lowrank as pca_lowrank
from oarlock.eager.functions.solving import pinv as pinv
from oarlock.eager.functions.decompositions import qr as qr
from oarlock.eager.functions.solving import slogdet as slogdet
from oarlock.eager.functions.solving import solve as solve
from oarlock.eager.functions.decompositions import svd as svd
from oarlock.eager.functions.decompositions import svd_lowrank as svd_lowrank
from oarlock.eager.functions.decompositions import svdvals as svdvals
from oarlock.eager.functions.solving import triangular_solve as triangular_solve
from oarlock.eager.functions.products import vecdot as vecdot
from oarlock.eager.functions.norms import vector_norm as vector_norm
