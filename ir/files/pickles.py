"""Reading a pickle of arrays and plain containers, without running it.

`pickle.Unpickler` allocates what a file declares, and NumPy trusts the state that it is given. So
this follows the opcodes itself: it imports nothing, and builds arrays from checked parts.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import pathlib
import pickletools
import re
import types
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np

from oarlock.ir.files.access import FileFormatError, recognise, require, typed
from oarlock.ir.files.weights import is_safetensors

# The key of a state dict's table of tensor names, in Paddle's layout.
NAMES = "StructuredToParameterName@@"
PLAIN = (type(None), bool, int, float, complex, str, bytes)
# Objects that are nothing but their attributes, such as a script's arguments.
NAMESPACES = (argparse.Namespace, types.SimpleNamespace)
# The key of a dict that stands for a point in the random stream.
RANDOM_STATE = "OarlockRandomState@@"

_LITERALS = frozenset(
    "BININT BININT1 BININT2 LONG1 LONG4 BINFLOAT BINSTRING SHORT_BINSTRING BINBYTES "
    "SHORT_BINBYTES BINBYTES8 BINUNICODE SHORT_BINUNICODE BINUNICODE8 BYTEARRAY8".split()
)
_FRESH: dict[str, Callable[[], object]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
_DTYPE = re.compile(r"[biufcSU]\d{1,6}")
_TRUNCATED = "it is truncated: it ends before the data that it declares."


def is_plain_dtype(dtype: np.dtype[Any]) -> bool:
    """Return whether arrays of this dtype can be read back."""
    return bool(_DTYPE.fullmatch(dtype.str[1:]))


def is_key(item: object) -> bool:
    """Return whether `item` may be a key or in a set. Hashing nested tuples could take any time."""
    parts = item if type(item) is tuple else (item,)
    return all(type(part) in PLAIN or isinstance(part, np.number | np.str_) for part in parts)


def read_pickle(file: IO[bytes]) -> Any:
    """Return the next object in a file."""
    source = _Source(file if file.seekable() else io.BytesIO(file.read()))
    head = source.peek()
    other = "it is no checkpoint, which starts as a pickle of protocol 2 to 5."
    if is_safetensors(head):
        other = "it is in the safetensors format, which is read from a path."
    is_pickle = head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
    require(is_pickle and not is_safetensors(head), recognise(head) or other)
    machine = _Machine(source)
    for opcode, argument, _ in pickletools.genops(source):  # type: ignore[arg-type]
        machine.run(opcode.name, argument)
    (result,) = machine.stack
    return result


class _Source:
    """A file that refuses to allocate for more than it holds."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, start = file, file.tell()
        self.size = self._left = file.seek(0, io.SEEK_END) - start
        file.seek(start)

    def peek(self) -> bytes:
        head = self._file.read(64)
        self._file.seek(-len(head), io.SEEK_CUR)
        return head

    def read(self, count: int) -> bytes:
        require(count <= self._left, _TRUNCATED)
        self._left -= count
        return self._file.read(count)

    def readline(self) -> bytes:
        line = self._file.readline(256)
        self._left -= len(line)
        require(self._left, _TRUNCATED)
        return line


class _Unfinished:
    """An array or a dtype, which `finish` makes once its state has been read."""

    def __init__(self, finish: Callable[..., object]) -> None:
        self.finish = finish
        self.value: object = self


class _Global(str):
    """The name of a function that the file may ask for."""


class _Machine:
    def __init__(self, source: _Source) -> None:
        self.stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[int, object] = {}
        # Protocol 2 spells bytes as text, so the same data may be converted twice.
        self._bytes_left = 2 * source.size
        self._functions: dict[str, Callable[..., object]] = {
            "collections.OrderedDict": lambda items=(): _fill(OrderedDict(), _flat(items)),
            "builtins.tuple": lambda items: typed(items, tuple),
            "builtins.set": lambda items: set(_keys(items)),
            "builtins.frozenset": lambda items: frozenset(_keys(items)),
            "builtins.complex": lambda real, imag: complex(typed(real, float), imag),
            "builtins.bytes": lambda: b"",
            "builtins.eval": _paddles_dense_tensor,
            "_codecs.encode": lambda text, encoding: self._bytes(text),
            "numpy.dtype": _dtype,
            "numpy.ndarray": _never_called,
            "numpy.core.multiarray._reconstruct": lambda *_: _Unfinished(self._array),
            "numpy.core.multiarray.scalar": self._scalar,
            "numpy.core.numeric._frombuffer": self._array_of_buffer,
            "argparse.Namespace": lambda: argparse.Namespace(),
            "types.SimpleNamespace": lambda: types.SimpleNamespace(),
            "pathlib.PosixPath": self._path,
            "pathlib._local.PosixPath": self._path,
            "pathlib.WindowsPath": self._path,
            "paddle.base.libpaddle.GeneratorState": lambda: _Unfinished(self._random_state),
        }

    def run(self, name: str, argument: Any) -> None:
        """Do what one opcode says."""
        if name in _LITERALS:
            self.stack.append(argument)
        elif name in _FRESH:
            self.stack.append(_FRESH[name]())
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            item = self._memo[argument]
            self.stack.append(item.value if isinstance(item, _Unfinished) else item)
        elif name == "MARK":
            self._outer_stacks.append(self.stack)
            self.stack = []
        elif name == "GLOBAL":
            self.stack.append(self._global(argument.replace(" ", ".")))
        elif name not in ("PROTO", "FRAME", "STOP"):
            result = self._combine(name, self._operands(name))
            self.stack.append(result)

    def _operands(self, name: str) -> list[Any]:
        if name in ("TUPLE", "FROZENSET", "APPENDS", "SETITEMS", "ADDITEMS"):
            items, self.stack = self.stack, self._outer_stacks.pop()
            return items
        counts = {"TUPLE1": 1, "APPEND": 1, "BUILD": 1, "TUPLE3": 3}
        return [self.stack.pop() for _ in range(counts.get(name, 2))][::-1]

    def _combine(self, name: str, items: list[Any]) -> Any:
        match name:
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(items)
            case "FROZENSET":
                return frozenset(_keys(items))
            case "APPEND" | "APPENDS":
                typed(self.stack[-1], list).extend(items)
                return self.stack.pop()
            case "ADDITEMS":
                typed(self.stack[-1], set).update(_keys(items))
                return self.stack.pop()
            case "SETITEM" | "SETITEMS":
                return _fill(typed(self.stack.pop(), dict, OrderedDict), items)
            case "STACK_GLOBAL":
                return self._global(".".join(items))
            case "REDUCE" | "NEWOBJ":
                arguments = typed(items[1], tuple)
                self._spend(sum(len(x) for x in arguments if isinstance(x, (list, tuple))))
                return self._functions[typed(items[0], _Global)](*arguments)
            case "BUILD" if type(self.stack[-1]) in NAMESPACES:
                self._spend(len(typed(items[0], dict)))
                vars(self.stack[-1]).update({typed(key, str): x for key, x in items[0].items()})
                return self.stack.pop()
            case "BUILD":
                unfinished = typed(self.stack.pop(), _Unfinished)
                unfinished.value = unfinished.finish(*typed(items[0], tuple))
                return unfinished.value
        raise ValueError(f"the pickle opcode {name} makes neither an array nor a container")

    def _global(self, name: str) -> _Global:
        known = name.replace("__builtin__.", "builtins.").replace("numpy._core.", "numpy.core.")
        if known not in self._functions:
            raise FileFormatError(
                f"it asks for {name[:100]!r}, and loading never runs code. A checkpoint may hold "
                "only tensors, arrays, numbers, text, paths, namespaces and plain containers."
            )
        return _Global(known)

    def _spend(self, count: int) -> None:
        self._bytes_left -= count
        require(self._bytes_left >= 0, "it makes more data than it holds.")

    def _bytes(self, data: Any) -> bytes:
        self._spend(len(typed(data, bytes, bytearray, str)))
        return data.encode("latin-1") if isinstance(data, str) else data

    def _array(self, _: int, shape: object, dtype: Any, is_fortran: bool, data: Any) -> np.ndarray:
        require(isinstance(dtype, np.dtype), "it is corrupt: an array has no dtype.")
        flat = np.frombuffer(self._bytes(data), dtype)
        array = flat.reshape(typed(shape, tuple), order="F" if is_fortran is True else "C")
        return array.astype(dtype.newbyteorder("="), order="C")

    def _array_of_buffer(
        self, data: object, dtype: object, shape: object, order: str, axes: object = None
    ) -> np.ndarray:
        array = self._array(1, shape, dtype, order == "F", data)
        return array if axes is None else array.transpose(typed(axes, tuple)).copy()

    def _scalar(self, dtype: object, data: object) -> object:
        # No array holds text of length 0.
        if isinstance(dtype, np.dtype) and not dtype.itemsize:
            return dtype.type()
        return self._array(1, (), dtype, False, data)[()]

    def _path(self, *parts: Any) -> pathlib.Path:
        self._spend(sum(len(typed(part, str)) for part in parts))
        return pathlib.Path(*parts)

    def _random_state(self, device: int, seed: int, offset: int, engine: Any) -> dict[str, int]:
        """Paddle's generator is another, so its state only decides a point in our stream."""
        self._spend(len(typed(engine, list)))
        numbers = [typed(number, int) for number in (seed, offset, *engine)]
        digest = hashlib.sha256(repr(numbers).encode()).digest()
        return {RANDOM_STATE: int.from_bytes(digest[:7], "little")}


def _dtype(code: str, *_: object) -> _Unfinished:
    plain = _DTYPE.fullmatch(typed(code, str))
    require(plain, f"it holds an array of type {code[:20]!r}, which is not numbers or text.")
    return _Unfinished(lambda version, order, *_: np.dtype(code).newbyteorder(typed(order, str)))


def _paddles_dense_tensor(*arguments: object) -> np.ndarray:
    """Paddle writes a static program's tensor as ``eval("data", {"data": array})``."""
    match arguments:
        case (str("data"), {"data": np.ndarray() as array}):
            return array
    raise FileFormatError("it asks for 'builtins.eval', and loading never runs code.")


def _never_called(*_: object) -> None:
    raise FileFormatError("it makes an array without giving its data.")


def _keys(items: list[Any]) -> list[Any]:
    require(all(map(is_key, typed(items, list))), "a key is not a number, text or a flat tuple.")
    return items


def _flat(pairs: Iterable[Any]) -> list[Any]:
    return [part for key, item in typed(pairs, list, tuple) for part in (key, item)]


def _fill(target: dict[Any, Any], items: list[Any]) -> dict[Any, Any]:
    target.update(zip(_keys(items[::2]), items[1::2], strict=True))
    return target
