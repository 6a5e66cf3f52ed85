"""`save` and `load`: state dicts and nested containers, laid out as PaddlePaddle lays them out."""

from __future__ import annotations

import contextlib
import io
import json
import os
import pathlib
import pickle
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import IO, Any, cast

import numpy as np

from oarlock.eager.core import dispatch, handles
from oarlock.eager.core.modes import defaults, forbid_tracing
from oarlock.eager.core.numbers import ElementCount
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.settings import RandomState
from oarlock.executor.devices import CPU
from oarlock.ir import dtypes
from oarlock.ir.files import access, pickles, weights
from oarlock.ir.files.access import FilePath

# Keys with a meaning of their own. The first is Paddle's.
_PIECES = "UnpackBigParamInfor@@"
_KEY_ORDER = "oarlock.keys"

# What a conversion gives for an item that it leaves to `_convert` to take apart.
_CONTAINER = object()


def save(
    obj: object,
    path: FilePath | IO[bytes],
    protocol: int = 4,
    *,
    safetensors: bool = False,
    **configs: object,
) -> None:
    """Write a state dict, a tensor, or nested containers of tensors and plain values.

    `path` may be a binary file object. With `safetensors`, or that suffix, the file holds one flat
    dict of tensors. If the save fails, a file that was there stays whole.
    """
    forbid_tracing("save()")
    if any(configs.values()):
        raise NotImplementedError(f"save() does not support {sorted(configs)}.")
    if protocol not in (2, 3, 4):
        raise ValueError(f"protocol must be 2, 3 or 4, not {protocol!r}.")
    if not isinstance(path, (str, os.PathLike)):
        if safetensors:
            raise ValueError("A safetensors file is written to a path, not to a file object.")
        pickle.dump(_as_stored(obj), path, protocol)
    elif safetensors or _is_safetensors(path):
        _save_safetensors(obj, path)
    else:
        stored = _as_stored(obj)
        with access.replacing(path) as file:
            pickle.dump(stored, file, protocol)


def load(
    path: FilePath | IO[bytes],
    *,
    return_numpy: bool = False,
    keep_name_table: bool = False,
    safetensors: bool = False,
) -> Any:
    """Return what `save`, or PaddlePaddle's, wrote. Loading never runs code.

    Tensors are on the default device, or are arrays if `return_numpy`. A file that cannot be read
    raises `FileFormatError`. A safetensors file is recognised even without `safetensors`.
    """
    forbid_tracing("load()")
    make = _as_array if return_numpy else _as_tensor
    if not isinstance(path, (str, os.PathLike)):
        with access.reading(getattr(path, "name", "the file object")):
            return _restored(pickles.read_pickle(path), make, keep_name_table)
    with access.reading(os.fspath(path)), access.open_existing(path) as file:
        head = cast(io.BufferedReader, file).peek(9)
        if not (safetensors or _is_safetensors(path) or weights.is_safetensors(head)):
            return _restored(pickles.read_pickle(file), make, keep_name_table)
        arrays, metadata = weights.read_weights(path)
        if metadata.get("format") == "oarlock.model":
            raise access.FileFormatError("it is a saved model. Use jit.load().")
        order = [key for key in json.loads(metadata.get(_KEY_ORDER, "[]")) if key in arrays]
        return {key: make(arrays[key], None) for key in dict.fromkeys([*order, *arrays])}


def _is_safetensors(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".safetensors")


def _save_safetensors(state: object, path: FilePath) -> None:
    if not isinstance(state, Mapping) or not all(
        isinstance(key, str) and isinstance(item, (Tensor, np.ndarray))
        for key, item in state.items()
    ):
        raise TypeError(
            "A .safetensors file holds one flat dict of tensors. "
            "Save anything else under another suffix, such as .pdparams or .pdopt."
        )
    arrays = {
        key: CPU.put(handles.array(x, "save()")) if isinstance(x, Tensor) else x
        for key, x in state.items()
    }
    # The format sorts its keys.
    weights.write_weights(path, arrays, {_KEY_ORDER: json.dumps(list(arrays))})


def _convert(root: object, convert: Callable[[object], object]) -> Any:
    """Return nested containers as plain ones, with each other item converted once."""
    done: dict[int, tuple[Any, Any]] = {}

    def visit(item: object, depth: int) -> Any:
        if id(item) not in done:
            result = convert(item)
            done[id(item)] = item, rebuild(item, depth) if result is _CONTAINER else result
        return done[id(item)][1]

    def rebuild(item: Any, depth: int) -> Any:
        if depth > access.MOST_NESTING:
            raise ValueError(
                f"Containers nest over {access.MOST_NESTING} deep, or hold themselves."
            )
        if isinstance(item, (dict, set, frozenset)) and not all(map(pickles.is_key, item)):
            raise TypeError("A key, or a member of a set, must be a number, text or a flat tuple.")
        if isinstance(item, dict):
            pairs = [(key, visit(part, depth + 1)) for key, part in item.items()]
            return OrderedDict(pairs) if isinstance(item, OrderedDict) else dict(pairs)
        for kind in (list, tuple, set, frozenset):
            if isinstance(item, kind):
                return kind([visit(part, depth + 1) for part in item])
        if type(item) in pickles.NAMESPACES:
            namespace = type(item)()
            vars(namespace).update(rebuild(vars(item), depth))
            return namespace
        if type(item) is type(pathlib.Path()):
            return item
        if type(item) is bytearray:
            return bytes(item)
        if isinstance(item, ElementCount):
            return int(item)
        is_array = type(item) is np.ndarray or isinstance(item, np.generic)
        if type(item) in pickles.PLAIN or (is_array and pickles.is_plain_dtype(item.dtype)):
            return item
        raise TypeError(
            "A checkpoint holds tensors, arrays, numbers, text and plain containers, but not this "
            f"{type(item).__name__}. Save its state_dict(), or convert it to plain values."
        )

    return visit(root, 1)


def _as_stored(obj: object) -> Any:
    named: dict[int, tuple[str, np.ndarray]] = {}

    def convert(item: object) -> Any:
        if isinstance(item, Tensor):
            array = _as_array(np.asarray(CPU.put(handles.array(item, "save()")), order="C"), None)
            return named.setdefault(id(item), (item.name, array))
        return (
            {pickles.RANDOM_STATE: item.position} if isinstance(item, RandomState) else _CONTAINER
        )

    stored = _convert(obj, convert)
    if not isinstance(obj, dict):
        return stored
    # A state dict: tensors at the top alone, beside at most some dicts of plain values.
    keys = [key for key, item in obj.items() if isinstance(item, Tensor)]
    rest = [item for item in obj.values() if not isinstance(item, Tensor)]
    if not all(isinstance(item, dict) for item in rest) or _holds(rest, _is_tensor):
        return stored
    names = {key: stored[key][0] for key in keys}
    return {**stored, **{key: stored[key][1] for key in keys}, pickles.NAMES: names}


def _is_tensor(item: object) -> bool:
    return isinstance(item, Tensor)


def _is_named_array(item: object) -> bool:
    return type(item) is tuple and tuple(map(type, item)) == (str, np.ndarray)


def _holds(root: object, test: Callable[[object], bool]) -> bool:
    found = []

    def note(item: object) -> object:
        found.append(test(item))
        return None if found[-1] or isinstance(item, RandomState) else _CONTAINER

    _convert(root, note)
    return any(found)


def _restored(stored: Any, make: Callable[[np.ndarray, Any], Any], keep_names: bool) -> Any:
    names = None
    if isinstance(stored, dict):
        for key, parts in stored.pop(_PIECES, {}).items():
            pieces = [access.typed(stored.pop(name), np.ndarray) for name in parts["slices"]]
            stored[key] = np.concatenate(pieces).reshape(access.typed(parts["OriginShape"], tuple))
        names = stored.get(pickles.NAMES) if keep_names else stored.pop(pickles.NAMES, None)
        for key, name in ({} if names is None else names).items():
            if key in stored:
                stored[key] = access.typed(name, str), access.typed(stored[key], np.ndarray)
    # As in Paddle, arrays stay arrays only in a file that says which ones were tensors.
    marks_tensors = names is not None or _holds(stored, _is_named_array)

    def convert(item: Any) -> Any:
        if _is_named_array(item):
            return make(item[1], item[0])
        if type(item) is np.ndarray and not marks_tensors:
            return make(item, None)
        if type(item) is dict and item.keys() == {pickles.RANDOM_STATE}:
            return RandomState(access.typed(item[pickles.RANDOM_STATE], int))
        return _CONTAINER

    return _convert(stored, convert)


def _as_array(array: np.ndarray, name: str | None) -> np.ndarray:
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array


def _as_tensor(array: np.ndarray, name: str | None) -> Tensor | np.ndarray:
    # An array that no tensor can hold, such as one of text, stays as it is.
    with contextlib.suppress(TypeError):
        device, dtype = defaults.device, dtypes.as_dtype(array.dtype)
        # Shared, because a file may give one array two names.
        tensor = dispatch.from_array(device.put(array.view(dtype.numpy)), device, shared=True)
        if name is not None:
            tensor.name = name
        return tensor
    return array
