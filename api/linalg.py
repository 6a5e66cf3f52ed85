"""Linear algebra: factorisations, linear systems and norms."""

from oarlock.eager.exports.linalg import *  # noqa: F403
from oarlock.eager.publishing import publish as _publish

_publish(__name__)
