"""Published data sets, from files that are given or from Paddle's mirror.

A sample is an image and its label. With the backend "pil" the image is Pillow's, and with "cv2" an
array of floats.
"""

from __future__ import annotations

import gzip
import io
import os
import pickle
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import oarlock as paddle
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.io import Dataset
from oarlock.utils import download as downloading, try_import
from oarlock.vision.reading import chosen_backend
from oarlock.vision.transforms.images import Image

# Paddle's own folder, so that what it has fetched is not fetched again.
DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")
_MIRROR = "https://dataset.bj.bcebos.com"
_File = str | os.PathLike[str] | None
_Transform = Callable[[Any], Any] | None


class _UnavailableError(ValueError, AssertionError):
    """Paddle raises either."""


class _Published(Dataset[Any]):
    NAME: str
    _MODES: tuple[str, ...] = ("train", "test")

    def __init__(
        self, mode: str, transform: _Transform, download: bool, backend: str | None
    ) -> None:
        self.mode, self.transform, self._download = mode.lower(), transform, download
        if self.mode not in self._MODES:
            raise _UnavailableError(f"mode must be one of {self._MODES}, not {mode!r}.")
        self.backend, self.dtype = chosen_backend(backend), paddle.get_default_dtype()
        require_choice("backend", self.backend, ("pil", "cv2"))

    def _file(self, given: _File, url: str, md5: str) -> str:
        if given is not None:
            return os.fspath(given)
        folder = Path(DATA_HOME, self.NAME)
        if not self._download and not (folder / url.rpartition("/")[2]).is_file():
            raise _UnavailableError(f"Give the path of a copy of {url}, or pass download=True.")
        return downloading.get_path_from_url(url, folder, md5, decompress=False)

    def _image(self, image: Any) -> Image:
        """Return a sample's image, from Pillow's or from an array of bytes."""
        if self.backend == "cv2":
            image = np.array(image)
        elif isinstance(image, np.ndarray):
            image = try_import("PIL.Image").fromarray(image)
        image = image if self.transform is None else self.transform(image)
        return image.astype(self.dtype) if self.backend == "cv2" else image


def _read_idx(path: str, rank: int) -> np.ndarray:
    data = Path(path).read_bytes()
    data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
    if data[:4] != bytes([0, 0, 8, rank]):
        raise ValueError(f"{path} is no IDX file of {'images' if rank == 3 else 'labels'}.")
    shape = np.frombuffer(data, ">i4", rank, offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape)


class MNIST(_Published):
    """Handwritten digits of 28 by 28 pixels. `mode` is "train" or "test"."""

    NAME = "mnist"
    URL_PREFIX = f"{_MIRROR}/mnist/"
    TRAIN_IMAGE_MD5 = "f68b3c2dcbeaaa9fbdd348bbdeb94873"
    TRAIN_LABEL_MD5 = "d53e105ee54ea40749a09fcbcd1e9432"
    TEST_IMAGE_MD5 = "9fb629c4189551a2d022fa330f9573f3"
    TEST_LABEL_MD5 = "ec29112dd5afa0611ce80d1b7f02629c"

    def __init__(
        self,
        image_path: _File = None,
        label_path: _File = None,
        mode: str = "train",
        transform: _Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, download, backend)
        stem = self.URL_PREFIX + ("train" if self.mode == "train" else "t10k")
        sums = [getattr(self, f"{self.mode.upper()}_{part}_MD5") for part in ("IMAGE", "LABEL")]
        self.image_path = self._file(image_path, f"{stem}-images-idx3-ubyte.gz", sums[0])
        self.label_path = self._file(label_path, f"{stem}-labels-idx1-ubyte.gz", sums[1])
        images = _read_idx(self.image_path, 3)
        self._size = images.shape[1:]
        self.images = images.reshape(len(images), -1).astype("float32")
        self.labels = _read_idx(self.label_path, 1).astype("int64")[:, None]

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        image = self.images[idx].reshape(self._size)
        image = image.astype("uint8") if self.backend == "pil" else image
        return self._image(image), self.labels[idx].copy()

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in the form of `MNIST`."""

    NAME = "fashion-mnist"
    URL_PREFIX = f"{_MIRROR}/fashion_mnist/"
    TRAIN_IMAGE_MD5 = "8d4fb7e6c68d591d4c3dfef9ec88bf0d"
    TRAIN_LABEL_MD5 = "25c81989df183df01b3e8a0aad5dffbe"
    TEST_IMAGE_MD5 = "bef4ecab320f06d8554ea6380940ec79"
    TEST_LABEL_MD5 = "bb300cfdad3c16e7a12a480ee83cd310"


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_numpy = module.partition(".")[0] == "numpy"
        if is_numpy and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        if (module, name) == ("_codecs", "encode"):
            return super().find_class(module, name)
        raise ValueError(f"A batch of CIFAR holds only arrays and lists, not {module}.{name}.")


class Cifar10(_Published):
    """Colour images of 32 by 32 pixels in ten classes. `mode` is "train" or "test"."""

    NAME = "cifar"
    URL, MD5 = f"{_MIRROR}/cifar/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"
    _MEMBERS, _LABELS = {"train": "data_batch", "test": "test_batch"}, b"labels"

    def __init__(
        self,
        data_file: _File = None,
        mode: str = "train",
        transform: _Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, download, backend)
        self.data_file, self.data = self._file(data_file, self.URL, self.MD5), []
        with tarfile.open(self.data_file) as archive:
            for member in sorted(archive, key=lambda member: member.name):
                is_wanted = Path(member.name).name.startswith(self._MEMBERS[self.mode])
                if is_wanted and (file := archive.extractfile(member)):
                    batch = _ArrayUnpickler(file, encoding="bytes").load()
                    self.data += list(zip(batch[b"data"], batch[self._LABELS]))

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        pixels, label = self.data[idx]
        return self._image(pixels.reshape(3, 32, 32).transpose(1, 2, 0)), np.array(label, "int64")

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """Like `Cifar10`, in a hundred classes."""

    URL, MD5 = f"{_MIRROR}/cifar/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"
    _MEMBERS, _LABELS = {"train": "train", "test": "test"}, b"fine_labels"


def _open(data: bytes) -> Image:
    return try_import("PIL.Image").open(io.BytesIO(data))


def _members(path: str, folders: tuple[str, ...]) -> dict[str, bytes]:
    """Return the files of an archive that lie in these folders, by their names."""
    with tarfile.open(path) as archive:
        return {
            Path(member.name).name: file.read()
            for member in archive
            if Path(member.name).parent.name in folders and (file := archive.extractfile(member))
        }


class Flowers(_Published):
    """Photographs of 102 kinds of flower, labelled from 1. `mode` is "train", "valid" or "test".

    As in Paddle, "train" is the largest part, which its authors set aside for testing.
    """

    NAME, _MODES = "flowers", ("train", "valid", "test")
    URL_PREFIX = "https://paddlemodels.bj.bcebos.com/flowers/"
    DATA_MD5 = "52808999861908f626f3c1f4e79d11fa"
    LABEL_MD5 = "e0620be6f572b9609742df49c70aed4d"
    SETID_MD5 = "a5357ecc9cb78c4bef273ce3793fc85c"

    def __init__(
        self,
        data_file: _File = None,
        label_file: _File = None,
        setid_file: _File = None,
        mode: str = "train",
        transform: _Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        from scipy.io import loadmat

        super().__init__(mode, transform, download, backend)
        data = self._file(data_file, f"{self.URL_PREFIX}102flowers.tgz", self.DATA_MD5)
        labels = self._file(label_file, f"{self.URL_PREFIX}imagelabels.mat", self.LABEL_MD5)
        parts = self._file(setid_file, f"{self.URL_PREFIX}setid.mat", self.SETID_MD5)
        self.labels = loadmat(labels)["labels"][0]
        self.indexes = loadmat(parts)[{"train": "tstid", "test": "trnid"}.get(self.mode, "valid")][
            0
        ]
        files = _members(data, ("jpg",))
        self._files = [files[f"image_{number:05}.jpg"] for number in self.indexes]

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        label = self.labels[self.indexes[idx] - 1]
        return self._image(_open(self._files[idx])), np.array([label], "int64")

    def __len__(self) -> int:
        return len(self.indexes)


class VOC2012(_Published):
    """Photographs whose label is an image of classes. `mode` is "train", "valid" or "test".

    As in Paddle, "train" is the authors' "trainval", and "test" is their "train".
    """

    NAME, _MODES = "voc2012", ("train", "valid", "test")
    URL, MD5 = f"{_MIRROR}/voc/VOCtrainval_11-May-2012.tar", "6cd6e144f989b92b3379bac3b3de84fd"

    def __init__(
        self,
        data_file: _File = None,
        mode: str = "train",
        transform: _Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, download, backend)
        self.data_file = self._file(data_file, self.URL, self.MD5)
        files = _members(self.data_file, ("Segmentation", "JPEGImages", "SegmentationClass"))
        part = {"train": "trainval", "test": "train", "valid": "val"}[self.mode]
        names = files[f"{part}.txt"].decode().split()
        self._files = [(files[f"{name}.jpg"], files[f"{name}.png"]) for name in names]

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image, label = map(_open, self._files[idx])
        return self._image(image), label if self.backend == "pil" else np.array(label, self.dtype)

    def __len__(self) -> int:
        return len(self._files)
