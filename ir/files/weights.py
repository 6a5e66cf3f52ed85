"""Named arrays in the safetensors format."""

from __future__ import annotations

import json
from collections.abc import Mapping

import numpy as np

from oarlock.ir import dtypes
from oarlock.ir.files.access import (
    FileFormatError,
    FilePath,
    open_existing,
    recognise,
    replacing,
    require,
)

_DTYPES = {
    "BOOL": "bool", "U8": "uint8", "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64", "C64": "complex64",
}  # fmt: skip


def write_weights(
    path: FilePath, arrays: Mapping[str, np.ndarray], metadata: dict[str, str]
) -> None:
    """Write arrays, and some text about them."""
    import safetensors.numpy

    for name, array in arrays.items():
        if array.dtype.name not in _DTYPES.values() or name == "__metadata__":
            raise TypeError(f"safetensors cannot hold {array.dtype} as {name!r}. Use .pdparams.")
    # The library reads an array's memory in order, whatever its strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content = safetensors.numpy.save(dense, metadata)
    with replacing(path) as file:
        file.write(content)


def is_safetensors(head: bytes) -> bool:
    """Return whether a file that starts with `head` has the length of a header, and then JSON."""
    return head[4:9] == b"\0\0\0\0{"


def read_weights(path: FilePath) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the arrays of a file by name, and its metadata."""
    import safetensors

    with open_existing(path) as file:
        head = file.read(64)
        require(head[8:9] == b"{", recognise(head) or "it is not in the safetensors format.")
        file.seek(0)
        content = file.read()
    try:
        entries = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise FileFormatError(recognise(head) or f"it is truncated or corrupt ({error}).") from None
    header = json.loads(content[8 : 8 + int.from_bytes(head[:8], "little")])
    arrays = {}
    for name in sorted(entries):
        entry = entries.pop(name)
        require(entry["dtype"] in _DTYPES, f"{name!r} is {entry['dtype']}, which is no dtype here.")
        dtype = dtypes.as_dtype(_DTYPES[entry["dtype"]]).numpy
        flat = np.frombuffer(entry["data"], dtype)
        arrays[name] = np.require(flat.reshape(entry["shape"]), requirements=["W", "A"])
    return arrays, header.get("__metadata__") or {}
