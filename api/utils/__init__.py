"""Utilities."""

from oarlock.eager.missing_names import refuse_others
from oarlock.utils import unique_name
from oarlock.utils.nested import flatten, map_structure

__all__ = ["flatten", "map_structure", "unique_name"]

refuse_others(__name__)
