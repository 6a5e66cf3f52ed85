"""The numbering of layers' and parameters' names."""

from oarlock.eager.unique_name import generate, guard, switch

__all__ = ["generate", "guard", "switch"]
