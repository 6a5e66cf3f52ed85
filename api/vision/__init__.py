"""Images: reading them, data sets, transforms, model families and the operations of detectors."""

from oarlock.eager.publishing import publish
from oarlock.vision import datasets, models, ops, transforms
from oarlock.vision.reading import get_image_backend, image_load, set_image_backend

__all__ = [
    "datasets", "get_image_backend", "image_load", "models", "ops", "set_image_backend",
    "transforms",
]  # fmt: skip

publish(__name__)
