"""Classifiers of images, whose state dicts have the keys of Paddle's.

With `num_classes` of 0 or less a model has no last layer, and without `with_pool` no last pooling.
``pretrained=True`` downloads the weights that Paddle trained on ImageNet.
"""

# ruff: noqa: F403
from oarlock.eager.publishing import publish as _publish
from oarlock.vision.models.branching import *
from oarlock.vision.models.dense import *
from oarlock.vision.models.inception import *
from oarlock.vision.models.mobile import *
from oarlock.vision.models.plain import *
from oarlock.vision.models.residual import *
from oarlock.vision.models.shuffling import *

_publish(__name__)
