"""Linear algebra: factorisations, linear systems and norms."""

from oarlock._missing import refuse_others as _refuse_others
from oarlock.eager.functions import LINALG as _FUNCTIONS

__all__ = sorted(_FUNCTIONS)

__getattr__ = _refuse_others(__name__)


globals().update(_FUNCTIONS)
