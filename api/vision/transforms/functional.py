"""The functions behind the transforms. Each gives the kind of image that it takes."""

# ruff: noqa: F403
from oarlock.eager.publishing import publish as _publish
from oarlock.vision.transforms.colours import *
from oarlock.vision.transforms.geometry import *

_publish(__name__)
