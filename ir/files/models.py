"""A saved model: graphs and weights in one safetensors file."""

from __future__ import annotations

import json
import os
import tempfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oarlock.ir import dtypes
from oarlock.ir.files import access
from oarlock.ir.files.access import FileFormatError, FilePath, require, typed
from oarlock.ir.files.graphs import Data, GraphReader, GraphWriter
from oarlock.ir.files.paddle import exports
from oarlock.ir.files.weights import read_weights, write_weights
from oarlock.ir.graph import Graph, TensorType, Value
from oarlock.ir.sizes import Dim

FORMAT, VERSION, SUFFIX = "oarlock.model", 2, ".oarlock"
COUNTER_TYPE = TensorType((), dtypes.int64)


@dataclass(frozen=True)
class TensorSlot:
    """In nested arguments or results: the graph's input, or output, at this position."""

    position: int


class Weight(NamedTuple):
    """A parameter, a buffer, or another tensor that a model reads."""

    name: str
    keys: Sequence[str]  # In the state dict: none, or several if layers share it.
    kind: str  # "trainable", "frozen" (both are parameters) or "buffer".
    array: np.ndarray


class Computation(NamedTuple):
    """A graph on a model's arguments, then its weights, then the random counter."""

    graph: Graph
    results: Any


@dataclass(eq=False)
class SavedModel:
    """What a file holds. `training` is text if that mode could not be captured, and says why."""

    inputs: Sequence[Value]
    arguments: Any
    weights: Sequence[Weight]
    evaluation: Computation
    training: Computation | str
    # Only Paddle's exports name their outputs.
    output_names: Sequence[str] = field(default=(), kw_only=True)
    # The layer's other converted methods, each of which is in a file beside this one.
    methods: Sequence[str] = field(default=(), kw_only=True)

    def __deepcopy__(self, memo: object) -> SavedModel:
        # Nothing changes it, and a copy of a primitive would be another one.
        return self

    def __reduce__(self) -> tuple[Callable[[bytes], SavedModel], tuple[bytes]]:
        # As its file, which is the only form of a graph that later releases are sure to read.
        with tempfile.TemporaryDirectory() as folder:
            write_model(file := Path(folder, f"model{SUFFIX}"), self)
            return model_from_bytes, (file.read_bytes(),)


# For other kinds of file: the test of a name, and the reader. Paddle's exports are translated with
# tensor functions, which this layer lacks, so the `oarlock` package enters them here.
OTHER_READERS: dict[Callable[[str], bool], Callable[[str], SavedModel]] = {}


def weight_inputs(weights: Sequence[Weight]) -> list[Value]:
    """Return the inputs of a computation that follow the arguments."""
    values = [
        Value(TensorType(array.shape, dtypes.as_dtype(array.dtype)), keys[0] if keys else name)
        for name, keys, _, array in weights
    ]
    return [*values, Value(COUNTER_TYPE, "random counter")]


def write_model(path: FilePath, model: SavedModel) -> None:
    """Write `model` to `path`, which gets the suffix."""
    writer = GraphWriter()

    def computation(given: Computation) -> Data:
        return {"graph": writer.graph(given.graph), "results": _tree_data(given.results)}

    document = {
        "inputs": [{"name": value.name, "type": writer.item(value.type)} for value in model.inputs],
        "arguments": _tree_data(model.arguments),
        "weights": [dict(zip(("name", "keys", "kind"), weight)) for weight in model.weights],
        "evaluation": computation(model.evaluation),
    }
    if model.output_names:
        document["output_names"] = list(model.output_names)
    if model.methods:
        document["methods"] = list(model.methods)
    training = model.training if isinstance(model.training, str) else computation(model.training)
    if training != document["evaluation"]:
        document["training"] = training
    arrays = {f"weight:{i}": weight.array for i, weight in enumerate(model.weights)} | writer.arrays
    document["complex"] = [key for key, array in arrays.items() if array.dtype.kind == "c"]
    for key in document["complex"]:
        arrays[key] = np.stack([arrays[key].real, arrays[key].imag], -1)
    text = json.dumps(document, separators=(",", ":"))
    # Better to fail now, while the model is still in memory, than when it is loaded.
    _model(json.loads(text), dict(arrays), VERSION)
    metadata = {"format": FORMAT, "version": str(VERSION), "model": text}
    metadata["checksum"] = checksum(text, arrays)
    write_weights(access.file_name(path, SUFFIX), arrays, metadata)


def checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    """Return the CRC-32 of the document, and of each array's description and bytes."""
    total = zlib.crc32(text.encode())
    for key, array in sorted(arrays.items()):
        total = zlib.crc32(f"{key} {array.dtype.name} {list(array.shape)}".encode(), total)
        total = zlib.crc32(np.ravel(array).view(np.uint8).data, total)
    return f"{total:08x}"


def find_model(path: FilePath) -> str:
    """Return the file that a name, a prefix or a folder means; or one to explain a mistake by."""
    given = os.fspath(path)
    for name in (f"inference{SUFFIX}", f"model{SUFFIX}", *exports.USUAL_NAMES):
        if os.path.isfile(inside := os.path.join(given, name)) and not _has_suffixed(given):
            return inside
    own = access.file_name(path, SUFFIX)
    prefix = given.removesuffix(".pdiparams")
    theirs = [prefix + suffix for suffix in exports.SUFFIXES]
    candidates = [own, *[given] * (given == prefix), *theirs, given, f"{given}.pdparams"]
    # A script that saves a model goes on to name the file that Paddle would have written.
    candidates += [given.removesuffix(suffix) + SUFFIX for suffix in exports.SUFFIXES]
    return next((name for name in candidates if os.path.isfile(name)), own)


def model_from_bytes(content: bytes) -> SavedModel:
    """Return the model whose file has this content. Pickles of loaded layers name this function."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, f"model{SUFFIX}")).write_bytes(content)
        return read_model(str(file))


def _has_suffixed(prefix: str) -> bool:
    return any(os.path.isfile(prefix + suffix) for suffix in (SUFFIX, *exports.SUFFIXES))


def read_model(file: str) -> SavedModel:
    """Return the model in a file, ours or Paddle's, checked; or raise `FileFormatError`."""
    for is_theirs, read in OTHER_READERS.items():
        if is_theirs(file):
            return read(file)
    with access.reading(file):
        access.open_existing(file).close()
        require(not file.endswith(".pdiparams"), "its .json or .pdmodel must lie beside it.")
        checkpoint = (
            "it holds weights but no graph. Read it with load(), or export with jit.save()."
        )
        require(not file.endswith((".pdparams", ".pdopt")), checkpoint)
        arrays, metadata = read_weights(file)
        require(metadata.get("format") == FORMAT, checkpoint)
        version, text = int(metadata["version"]), metadata["model"]
        if not 1 <= version <= VERSION:
            raise FileFormatError(
                f"its format has version {version}, and this Oarlock reads 1 to {VERSION}. "
                "Upgrade Oarlock."
            )
        require(
            metadata["checksum"] == checksum(text, arrays), "it is corrupt: its checksum fails."
        )
        return _model(json.loads(text), arrays, version)


def _model(document: Data, arrays: dict[str, np.ndarray], version: int) -> SavedModel:
    for key in document["complex"]:
        arrays[key] = arrays[key].view(f"c{2 * arrays[key].itemsize}").squeeze(-1)
    reader = GraphReader(arrays, version)
    inputs = [Value(reader.type(x["type"]), typed(x["name"], str)) for x in document["inputs"]]
    unknown = [size for value in inputs for size in value.type.shape if isinstance(size, Dim)]
    require(all(size.name for size in unknown), "the size of an argument is an expression.")
    weights = []
    for position, entry in enumerate(document["weights"]):
        keys = [typed(key, str) for key in typed(entry["keys"], list)]
        require(entry["kind"] in ("trainable", "frozen", "buffer"), "a weight is of no known kind.")
        array = arrays[f"weight:{position}"]
        weights.append(Weight(typed(entry["name"], str), keys, entry["kind"], array))

    def computation(data: Data) -> Computation:
        symbols = frozenset(str(size.name) for size in unknown)
        graph = reader.graph(data["graph"], [*inputs, *weight_inputs(weights)], symbols)
        require(graph.updates.keys().isdisjoint(inputs), "its graph updates an argument.")
        return Computation(graph, _tree(data["results"], len(graph.outputs)))

    arguments = typed(_tree(document["arguments"], len(inputs)), list)
    evaluation, training = computation(document["evaluation"]), document.get("training")
    if not isinstance(training, str):
        training = evaluation if training is None else computation(training)
    names = [typed(name, str) for name in document.get("output_names", ())]
    require(len(names) in (0, len(evaluation.graph.outputs)), "it names too few or many outputs.")
    methods = [typed(name, str) for name in document.get("methods", ())]
    require(all(map(str.isidentifier, methods)), "a method's name is no identifier.")
    return SavedModel(
        inputs, arguments, weights, evaluation, training, output_names=names, methods=methods
    )


def _tree_data(tree: object) -> Data:
    if isinstance(tree, TensorSlot):
        return {"tensor": tree.position}
    if isinstance(tree, dict):
        return {"dict": [[key, _tree_data(item)] for key, item in tree.items()]}
    if isinstance(tree, (list, tuple)):
        return {type(tree).__name__: [_tree_data(item) for item in tree]}
    return tree


def _tree(data: Data, count: int, depth: int = 0) -> Any:
    require(depth <= access.MOST_NESTING, f"containers nest over {access.MOST_NESTING} deep.")
    match data:
        case {"tensor": int(position)} if 0 <= position < count:
            return TensorSlot(position)
        case {"dict": list(pairs)}:
            return {key: _tree(item, count, depth + 1) for key, item in pairs}
        case {"list": list(items)} | {"tuple": list(items)}:
            return (list if "list" in data else tuple)(_tree(x, count, depth + 1) for x in items)
    return typed(data, str, int, float, bool, type(None))
