"""Data sets of images: folders of your own, and published ones."""

from oarlock.eager.publishing import publish
from oarlock.vision.datasets.folders import DatasetFolder, ImageFolder
from oarlock.vision.datasets.published import (
    MNIST,
    VOC2012,
    Cifar10,
    Cifar100,
    FashionMNIST,
    Flowers,
)

__all__ = [
    "MNIST", "VOC2012", "Cifar10", "Cifar100", "DatasetFolder", "FashionMNIST", "Flowers",
    "ImageFolder",
]  # fmt: skip

publish(__name__)
