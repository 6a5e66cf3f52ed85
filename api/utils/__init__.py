"""Utilities."""

from oarlock.eager.core.trees import flatten, map_structure
from oarlock.eager.publishing import publish
from oarlock.utils import dlpack, download, unique_name
from oarlock.utils.requirements import deprecated, require_version, run_check, try_import

__all__ = [
    "deprecated", "dlpack", "download", "flatten", "map_structure", "require_version", "run_check",
    "try_import", "unique_name",
]  # fmt: skip

publish(__name__)
