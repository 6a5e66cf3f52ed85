"""Linear algebra: factorisations, linear systems and norms."""

from oarlock.eager.functions import LINALG
from oarlock.eager.missing_names import refuse_others

__all__ = sorted(LINALG)

globals().update(LINALG)
refuse_others(__name__)
