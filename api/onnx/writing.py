"""Writing a saved model as ONNX. The ``onnx`` package is imported only then."""

from __future__ import annotations

import importlib.util

from oarlock.ir.files import access
from oarlock.ir.files.access import FilePath
from oarlock.ir.files.models import SavedModel


def _require_onnx() -> None:
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("Export needs onnx: pip install 'oarlock[onnx]'.", name="onnx")


def named_operators() -> frozenset[str]:
    """Return the names of the composites for which ONNX has operators."""
    _require_onnx()
    from oarlock.onnx.composites import NAMED_RULES

    return frozenset(NAMED_RULES)


def write_onnx(path: FilePath, saved: SavedModel, opset_version: int = 18) -> None:
    """Write a saved model's evaluation mode to `path`, which gets the suffix."""
    _require_onnx()
    from oarlock.onnx.model import build_model

    model = build_model(saved, opset_version)
    with access.replacing(access.file_name(path, ".onnx")) as file:
        file.write(model.SerializeToString())
