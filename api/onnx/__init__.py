"""Exporting a model to ONNX. It needs the ``onnx`` extra."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.eager.core.modes import ModeContext
from oarlock.eager.publishing import publish
from oarlock.ir.files.access import FilePath
from oarlock.jit.saving import refuse_options
from oarlock.onnx.writing import named_operators, write_onnx
from oarlock.tracer.exporting import capture_model

__all__ = ["export"]

# The operators that the rules use mean the same in each of these.
_OPSETS = range(18, 22)


def export(
    layer: Callable[..., object],
    path: FilePath,
    input_spec: Sequence[object] | None = None,
    opset_version: int = 18,
    **configs: object,
) -> None:
    """Write what a layer computes in evaluation mode to ``path + ".onnx"``.

    `input_spec` is as for `jit.save`. An operation that has no ONNX form raises
    `NotImplementedError`, which names the line that used it.
    """
    refuse_options("onnx.export()", configs)
    if opset_version not in _OPSETS:
        raise NotImplementedError(f"opset_version must be in {list(_OPSETS)}, not {opset_version}.")
    with ModeContext("kept_names", named_operators()):
        model = capture_model(layer, input_spec, for_training=False)
    write_onnx(path, model, opset_version)


publish(__name__)
