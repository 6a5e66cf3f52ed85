"""Data sets, downloads and published weights, from small files and a server on this host."""

import functools
import gzip
import http.server
import io
import os
import pickle
import tarfile
import threading
import zipfile

import numpy as np
import pytest
import scipy.io
from modes import assert_same

import oarlock as paddle
from oarlock import vision
from oarlock.utils import download
from oarlock.vision import datasets, models
from oarlock.vision.datasets import published
from oarlock.vision.models import weights

pillow = pytest.importorskip("PIL.Image")
pytest.importorskip("tqdm")
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), "uint8")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve a new folder. Give it, and its address."""
    (folder := tmp_path / "served").mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(published, "DATA_HOME", tmp_path / "data")
    monkeypatch.setattr(download, "WEIGHTS_HOME", tmp_path / "weights")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def archive(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


def encoded(array):
    pillow.fromarray(array).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def test_a_download_is_checked_and_kept(server, tmp_path, capsys):
    folder, address = server
    (folder / "a.txt").write_text("abc")
    right, into = "900150983cd24fb0d6963f7d28e17f72", tmp_path / "into"
    with pytest.raises(RuntimeError, match=f"MD5 sum is {right}, not 0.*another way"):
        download.get_path_from_url(f"{address}/a.txt", into, "0")
    assert os.listdir(into) == []
    (into / "a.txt").write_text("damaged")
    path = download.get_path_from_url(f"{address}/a.txt", into, right)
    assert download.md5file(path) == right and "100%" in capsys.readouterr().err
    (folder / "a.txt").unlink()
    assert download.get_path_from_url(f"{address}/a.txt", into, right) == path
    with pytest.raises(RuntimeError, match="404"):
        download.get_weights_path_from_url(f"{address}/a.txt")
    assert not download.is_url(path)


def test_archives_are_unpacked_within_their_folder(server, tmp_path):
    (folder, address), into = server, tmp_path / "into"
    archive(folder / "one.tgz", {"top/a": b"1", "top/b": b"2"})
    with zipfile.ZipFile(folder / "loose.zip", "w") as loose:
        loose.writestr("a", "1"), loose.writestr("b", "2")
    for name, top in [("one.tgz", "top"), ("loose.zip", "loose"), ("one.tgz", "top")]:
        assert download.get_path_from_url(f"{address}/{name}", into) == str(into / top)
        assert (into / top / "b").read_text() == "2"
    archive(folder / "bad.tgz", {"../../outside": b""})
    with pytest.raises(tarfile.TarError):
        download.get_path_from_url(f"{address}/bad.tgz", into)
    assert not (into / "outside").exists()


@pytest.mark.parametrize("cls", [datasets.MNIST, datasets.FashionMNIST])
def test_digits(cls, server, monkeypatch):
    folder, address = server
    monkeypatch.setattr(cls, "URL_PREFIX", f"{address}/")
    images, labels = PIXELS[:, :28, :28, 0], np.array([7, 0, 2], "uint8")
    for part, name, x in [("IMAGE", "images-idx3", images), ("LABEL", "labels-idx1", labels)]:
        header = bytes([0, 0, 8, x.ndim]) + np.array(x.shape, ">i4").tobytes()
        (path := folder / f"t10k-{name}-ubyte.gz").write_bytes(gzip.compress(header + x.tobytes()))
        monkeypatch.setattr(cls, f"TEST_{part}_MD5", download.md5file(path))
    with pytest.raises(ValueError, match="download=True"):
        cls(mode="test", download=False)
    data = cls(mode="test", transform=np.array)
    assert len(data) == 3
    assert_same(data[2], (images[2], np.array([2])))
    again = cls(data.image_path, data.label_path, download=False, backend="cv2")
    assert_same(again[0][0], images[0].astype("float32"))


def test_cifar(tmp_path):
    rows = PIXELS.transpose(0, 3, 1, 2).reshape(3, -1)
    batch = pickle.dumps({b"data": rows, b"labels": [4, 5, 6], b"fine_labels": [40, 50, 60]}, 2)
    files = {"c/data_batch_1": batch, "c/data_batch_2": batch, "c/train": batch}
    path = archive(tmp_path / "c.tgz", files | {"c/test_batch": pickle.dumps(print)})
    data = datasets.Cifar10(path, transform=np.array, download=False)
    assert len(data) == 6
    assert_same(data[4], (PIXELS[1], np.array(5)))
    assert datasets.Cifar100(path, download=False)[2][1] == 60
    with pytest.raises(ValueError, match="only arrays and lists, not builtins.print"):
        datasets.Cifar10(path, "test", download=False)


def test_flowers_and_segments(tmp_path):
    files = {f"jpg/image_{i + 1:05}.jpg": encoded(x) for i, x in enumerate(PIXELS)}
    scipy.io.savemat(tmp_path / "l.mat", {"labels": [[9, 8, 7]]})
    scipy.io.savemat(tmp_path / "s.mat", {"tstid": [[3, 1]], "trnid": [[2]], "valid": [[1]]})
    given = archive(tmp_path / "f.tgz", files), tmp_path / "l.mat", tmp_path / "s.mat"
    data = datasets.Flowers(*given, transform=np.array, download=False)
    assert_same([data[0], len(data)], [(PIXELS[2], np.array([7])), 2])
    files = {"V/Segmentation/val.txt": b"a\n", "V/JPEGImages/a.jpg": encoded(PIXELS[0])}
    path = archive(tmp_path / "v.tgz", files | {"V/SegmentationClass/a.png": encoded(PIXELS[1])})
    data = datasets.VOC2012(path, "valid", download=False, backend="cv2")
    assert_same([data[0], len(data)], [tuple(PIXELS[:2].astype("float32")), 1])


def test_folders(tmp_path):
    for name, x in zip(["dog/b.PNG", "cat/deep/c.png", "dog/a.png"], PIXELS):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(encoded(x))
    (tmp_path / "dog/notes.txt").write_text("")
    data = datasets.DatasetFolder(tmp_path, transform=np.array)
    assert data.classes == ["cat", "dog"] and data.targets == [0, 1, 1]
    assert_same(data[1], (PIXELS[2], 1))
    notes = datasets.ImageFolder(tmp_path, os.path.basename, is_valid_file=lambda p: "notes" in p)
    assert (notes[0], len(notes)) == (["notes.txt"], 1)
    with pytest.raises(RuntimeError, match="found no file that ends in"):
        datasets.DatasetFolder(tmp_path, extensions=[".gif"])
    vision.set_image_backend("tensor")
    try:
        assert vision.get_image_backend() == "tensor"
        assert_same(vision.image_load(tmp_path / "dog/a.png").numpy(), PIXELS[2].transpose(2, 0, 1))
    finally:
        vision.set_image_backend("pil")


def test_published_weights(server, monkeypatch):
    folder, address = server
    trained, path = (
        models.shufflenet_v2_x0_25().state_dict(),
        folder / "shufflenet_v2_x0_25.pdparams",
    )
    paddle.save(trained, path)
    monkeypatch.setattr(weights, "FILES", {address: {path.stem: download.md5file(path)}})
    assert_same(models.shufflenet_v2_x0_25(pretrained=True)._fc.weight, trained["_fc.weight"])
    with pytest.raises(ValueError, match="No weights are published for mobilenetv1_0.25"):
        models.mobilenet_v1(True, 0.25)
