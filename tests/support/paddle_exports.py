"""The exports that `tests/inference/make_exports.py` made with PaddlePaddle, and its results."""

import zipfile
from pathlib import Path

import numpy as np

ARCHIVE = Path(__file__).parents[1] / "inference" / "exports.zip"
with zipfile.ZipFile(ARCHIVE) as _archive:
    FILES = {name: _archive.read(name) for name in _archive.namelist()}
# Such as "json/classifier" and "pdmodel/classifier".
RUNNABLE = [x.removesuffix(".npz") for x in FILES if x.endswith(".npz") and "refused" not in x]


def unpack(name, folder):
    """Write an export's files into `folder`, and return its program's."""
    suffix, stem = name.split("/")
    for key, data in FILES.items():
        if key.startswith(f"{name}."):
            (folder / Path(key).name).write_bytes(data)
    return folder / f"{stem}.{suffix}"


def runs(program):
    """Yield the inputs of each run of an unpacked export, and Paddle's outputs."""
    with np.load(program.with_suffix(".npz")) as arrays:
        for run in "01":
            yield tuple(
                [arrays[key] for key in arrays if key.startswith(f"{run} {side}")]
                for side in ("in", "out")
            )


def assert_same(got, wanted, tolerance=1e-5):
    got = got if isinstance(got, list) else [got]
    assert len(got) == len(wanted)
    for position, (ours, theirs) in enumerate(zip(got, wanted)):
        np.testing.assert_allclose(
            np.asarray(ours), theirs, 10 * tolerance, tolerance, err_msg=str(position), strict=True
        )
