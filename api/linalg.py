"""Linear algebra: factorisations, linear systems and norms."""

from oarlock._missing import refuse_others
from oarlock.eager.functions import LINALG

__all__ = sorted(LINALG)

globals().update(LINALG)
refuse_others(__name__)
