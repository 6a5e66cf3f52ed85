"""Writing a saved model as ONNX. The ``onnx`` package is imported only then."""

from __future__ import annotations

import importlib.util

from oarlock.ir.files import access
from oarlock.ir.files.access import FilePath
from oarlock.ir.files.models import SavedModel


def write_onnx(path: FilePath, saved: SavedModel, opset_version: int = 18) -> None:
    """Write a saved model's evaluation mode to `path`, which gets the suffix."""
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("Export needs onnx: pip install 'oarlock[onnx]'.", name="onnx")
    from oarlock.onnx.model import build_model

    model = build_model(saved, opset_version)
    with access.replacing(access.file_name(path, ".onnx")) as file:
        file.write(model.SerializeToString())
