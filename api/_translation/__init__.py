"""Translating PaddlePaddle's exports into saved models, by way of the tensor functions.

`table` binds an operation of either format to its rule in `operations`. `blocks` applies the
rules under the recorder of `recording`, and `loading` makes a saved model of the graph.
"""

from __future__ import annotations

from oarlock.ir.files import models
from oarlock.ir.files.paddle import exports


def _translate(file: str) -> models.SavedModel:
    # On first use: few programs need the table.
    from oarlock._translation.loading import load_export

    return load_export(file)


def install() -> None:
    """Let everything that reads a saved model read Paddle's too."""
    models.OTHER_READERS[exports.is_program] = _translate
