"""Sharing a tensor's memory with other libraries."""

from oarlock.eager.ops.interchange import from_dlpack, to_dlpack
from oarlock.eager.publishing import publish

__all__ = ["from_dlpack", "to_dlpack"]

publish(__name__)
