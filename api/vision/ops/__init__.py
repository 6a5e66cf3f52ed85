"""The operations of detectors. A box is ``(x1, y1, x2, y2)``, unless a function says otherwise."""

# ruff: noqa: F403
from oarlock.eager.publishing import publish as _publish
from oarlock.vision.ops.boxes import *
from oarlock.vision.ops.convolutions import *
from oarlock.vision.ops.files import *
from oarlock.vision.ops.regions import *
from oarlock.vision.ops.suppression import *
from oarlock.vision.ops.yolo import *

_publish(__name__)
