"""Finding the files of an export, and reading its program and its weights."""

from __future__ import annotations

import math
import os
import struct
from typing import BinaryIO

import numpy as np

from oarlock.ir.files import access
from oarlock.ir.files.access import require
from oarlock.ir.files.paddle import messages
from oarlock.ir.files.paddle.pdmodel import read_pdmodel
from oarlock.ir.files.paddle.pir import read_pir
from oarlock.ir.files.paddle.program import MOST_PROGRAM_BYTES, Declared, Program

SUFFIXES = (".json", ".pdmodel")
# What the model zoos call the program in a model's folder.
USUAL_NAMES = (*(stem + end for stem in ("inference", "model") for end in SUFFIXES), "__model__")
_MOST_HEADER_BYTES = 1024


def is_program(file: str) -> bool:
    """Return whether a file's name is that of a Paddle program."""
    return file.endswith(SUFFIXES) or os.path.basename(file) == "__model__"


def weights_beside(file: str) -> str:
    """Return where a program's weights are: one file, or else a folder with a file for each."""
    folder, own = os.path.dirname(file) or ".", f"{os.path.splitext(file)[0]}.pdiparams"
    if os.path.basename(file) != "__model__":
        return own
    joined = os.path.join(folder, "__params__")
    return joined if os.path.exists(joined) else folder


def read_program(file: BinaryIO) -> Program:
    """Return the program in a file of either format."""
    require(
        _bytes_left(file) <= MOST_PROGRAM_BYTES,
        f"it is over {MOST_PROGRAM_BYTES >> 20} MB, which no program is. Is it the weights?",
    )
    data = file.read()
    if (cause := access.recognise(data[:256])) not in (None, access.PADDLE_PROGRAM):
        raise access.FileFormatError(cause)
    program = read_pir(data) if data.startswith(b"{") else read_pdmodel(data)
    require(program.fetches, "it has no outputs. Export the model with jit.save().")
    return program


def read_weights(program: Program, source: str | BinaryIO) -> dict[str, np.ndarray]:
    """Return a program's weights by name, from a ``.pdiparams`` or a folder of files."""
    types = {
        name: program.types[program.weights[name].variable] for name in sorted(program.weights)
    }
    if not isinstance(source, str):
        arrays = {name: _tensor(source, name, type) for name, type in types.items()}
        require(not source.read(1), "there are more weights than the program has. " + _MISMATCH)
        return arrays
    if types and not os.path.isdir(source):
        with access.open_existing(source) as file:
            return read_weights(program, file)
    arrays = {}
    for name, type in types.items():
        require(os.path.basename(name) == name, f"a weight is named like a path, {name[:100]!r}.")
        with access.open_existing(os.path.join(source, name)) as file:
            arrays[name] = _tensor(file, name, type)
    return arrays


_MISMATCH = "Use the program and the weights of one export, or download them again."


def _bytes_left(file: BinaryIO) -> int:
    here = file.tell()
    return file.seek(0, os.SEEK_END) - file.seek(here)


def _tensor(file: BinaryIO, name: str, wanted: Declared) -> np.ndarray:
    cut_short = f"the weights end before {name[:100]} does. {_MISMATCH}"
    require(len(head := file.read(20)) == 20, cut_short)
    version, lod_levels, inner_version, length = struct.unpack("<IQII", head)
    if version or lod_levels or inner_version or length > _MOST_HEADER_BYTES:
        cause = access.recognise(head + file.read(64)) or f"it is no .pdiparams. {_MISMATCH}"
        raise access.FileFormatError(f"as for the file of its weights, {cause}")
    header = messages.parse("Tensor", file.read(length))
    shape, dtype = tuple(header.shape), messages.numbered_dtype(header.dtype)
    require(
        len(shape) == len(wanted.shape)
        and all(size >= 0 and own in (size, -1) for size, own in zip(shape, wanted.shape))
        and dtype is wanted.dtype,
        f"{name[:100]} is {wanted.dtype.name}{list(wanted.shape)} in the program, but "
        f"{dtype.name}{list(shape)} in the weights. {_MISMATCH}",
    )
    # Before any memory is taken.
    require(math.prod(shape) * dtype.itemsize <= _bytes_left(file), cut_short)
    array = np.empty(shape, dtype.numpy)
    file.readinto(array.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
    return array.view(np.uint8) != 0 if dtype.kind == "bool" and shape else array
