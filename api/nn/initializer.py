"""Initializers of parameters."""

from oarlock.eager.layers.initializers import *  # noqa: F403
from oarlock.eager.publishing import publish as _publish

_publish(__name__)
