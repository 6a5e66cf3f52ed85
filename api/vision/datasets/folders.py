"""Data sets of the files below a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.io import Dataset
from oarlock.vision.reading import get_image_backend, image_load

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def default_loader(path: str) -> Any:
    """Return an image in red, green and blue, as the backend has it."""
    image = image_load(path)
    if get_image_backend() == "pil":
        with image:
            return image.convert("RGB")
    return image[..., ::-1].copy() if get_image_backend() == "cv2" else image


class _Files(Dataset[Any]):
    samples: list[Any]

    def __init__(
        self,
        root: str | os.PathLike[str],
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.transform = os.path.expanduser(root), transform
        self.loader = loader or default_loader
        self.extensions = IMG_EXTENSIONS if extensions is None else extensions
        endings = tuple(ending.lower() for ending in self.extensions)

        def files(top: str) -> list[str]:
            walk = sorted(os.walk(top, followlinks=True))
            paths = [
                os.path.join(folder, name) for folder, _, names in walk for name in sorted(names)
            ]
            return [*filter(is_valid_file or (lambda path: path.lower().endswith(endings)), paths)]

        self._find(files)
        if not self.samples:
            wanted = "that is_valid_file accepts" if is_valid_file else f"that ends in {endings}"
            raise RuntimeError(f"{type(self).__name__} found no file {wanted} below {self.root}.")

    def _find(self, files: Callable[[str], list[str]]) -> None:
        self.samples = files(self.root)

    def _load(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Files):
    """The images below `root`, with no labels. A sample is a list of one image.

    `is_valid_file`, if it is given, chooses the files instead of `extensions`.
    """

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]


class DatasetFolder(_Files):
    """The images in ``root/class_name/``, each with the number of its class in sorted order.

    `is_valid_file`, if it is given, chooses the files instead of `extensions`.
    """

    def _find(self, files: Callable[[str], list[str]]) -> None:
        self.classes = sorted(entry.name for entry in os.scandir(self.root) if entry.is_dir())
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        self.samples = [
            (path, number)
            for name, number in self.class_to_idx.items()
            for path in files(os.path.join(self.root, name))
        ]
        self.targets = [number for _, number in self.samples]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._load(path), target
