"""The numbering of layers' and parameters' names."""

from oarlock.eager.layers.unique_name import *  # noqa: F403
from oarlock.eager.publishing import publish as _publish

_publish(__name__)
