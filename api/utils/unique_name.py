"""The numbering of layers' and parameters' names."""

from oarlock.eager.missing_names import refuse_others
from oarlock.eager.unique_name import generate, guard, switch

__all__ = ["generate", "guard", "switch"]


refuse_others(__name__)
