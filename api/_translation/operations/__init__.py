"""The rules of the table, by subject."""

from oarlock._translation.operations import (  # noqa: F401
    arithmetic,
    creation,
    detection,
    indexing,
    network,
    recurrent,
    reductions,
    shapes,
)
