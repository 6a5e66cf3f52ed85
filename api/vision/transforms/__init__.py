"""Transforms of images: Pillow's, arrays laid out HWC, and tensors laid out CHW."""

# ruff: noqa: F403
from oarlock.eager.publishing import publish as _publish
from oarlock.vision.transforms import functional as functional
from oarlock.vision.transforms.fixed import *
from oarlock.vision.transforms.functional import *
from oarlock.vision.transforms.randomised import *

_publish(__name__, functional)
