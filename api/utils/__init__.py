"""Utilities."""

from oarlock.eager.publishing import publish
from oarlock.eager.trees import flatten, map_structure
from oarlock.utils import unique_name

__all__ = ["flatten", "map_structure", "unique_name"]

publish(__name__)
