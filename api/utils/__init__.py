"""Utilities."""

from oarlock.eager.publishing import publish
from oarlock.utils import unique_name
from oarlock.utils.nested import flatten, map_structure

__all__ = ["flatten", "map_structure", "unique_name"]

publish(__name__)
