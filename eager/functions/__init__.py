"""The public tensor functions, in modules by subject. Each is a composition of primitives.

Oarlock's own code calls the modules' plain functions. `PUBLIC` and `LINALG` hold what users call.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from oarlock.eager.functions import (
    calling,
    complex_numbers,
    creation,
    decompositions,
    einstein,
    elementwise,
    gathering,
    in_place,
    joining,
    logic,
    matrices,
    norms,
    ordering,
    products,
    reduction,
    sampling,
    scans,
    scattering,
    shapes,
    solving,
    special,
    statistics,
    trigonometry,
)
from oarlock.eager.tensor import Tensor

_Table = dict[str, Callable[..., Any]]


def _exported(*modules: ModuleType) -> _Table:
    return {name: getattr(module, name) for module in modules for name in module.__all__}


def _public(module: str, plain: _Table) -> _Table:
    return {name: calling.as_public(function, module, name) for name, function in plain.items()}


_plain: _Table = _exported(
    *(creation, sampling, elementwise, trigonometry, special, complex_numbers, logic, in_place),
    *(reduction, scans, ordering, statistics, norms, products, einstein),
    *(shapes, joining, matrices, gathering, scattering),
) | {
    "inverse": solving.inv,
    "cholesky": decompositions.cholesky,
    "eigvalsh": decompositions.eigvalsh,
    "range": creation.closed_range,
    "tolist": Tensor.tolist,
}

# The names of `oarlock`, and those of `oarlock.linalg`.
PUBLIC = _public("oarlock", _plain | in_place.derive(_plain))
LINALG = _public(
    "oarlock.linalg",
    _exported(decompositions, solving)
    | {name: getattr(norms, name) for name in ("cond", "matrix_norm", "vector_norm")},
) | {name: PUBLIC[name] for name in "cross diagonal matmul matrix_transpose norm vecdot".split()}
