"""PIR, the JSON format that Paddle writes from version 3."""

from __future__ import annotations

import json
from typing import Any

from oarlock.ir import dtypes
from oarlock.ir.files.access import require, typed
from oarlock.ir.files.paddle.program import (
    MOST_NESTED_BLOCKS,
    Block,
    Operation,
    Program,
    Stored,
    declared,
)

_Json = dict[str, Any]

NEWEST_VERSION = 4
_DTYPES = {
    "bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "c64": "complex64",
    "c128": "complex128",
}  # fmt: skip
# Paddle's own operations, and those that hold its programs together.
_DIALECTS = ("0", "1", "2")
# The operand that an operation with a trailing underscore overwrites, where that is not the first.
_OVERWRITTEN = {"assign_out_": 1, "batch_norm_": None, "sync_batch_norm_": None, "where_": 1}


def read_pir(data: bytes) -> Program:
    """Return the program in the bytes of a ``.json``."""
    document = json.loads(data)
    is_program = isinstance(document, dict) and "base_code" in document
    require(is_program and document["base_code"]["magic"] == "pir", "it holds no program.")
    version = typed(document["base_code"]["version"], int)
    require(
        version <= NEWEST_VERSION,
        f"it has version {version} of PIR, and this Oarlock reads up to {NEWEST_VERSION}. "
        "Upgrade Oarlock, or export it with Paddle 3.3.",
    )
    reader = _Reader()
    (region,) = document["program"]["regions"]
    reader.program.block = reader.block(region, 0)
    reader.program.fetches = [reader.fetches[column] for column in sorted(reader.fetches)]
    return reader.program


class _Reader:
    def __init__(self) -> None:
        self.program = Program(is_pir=True)
        self.fetches: dict[int, tuple[str, str]] = {}
        self._variables: dict[int, str] = {}  # By the number of a value.

    def block(self, region: _Json, depth: int) -> Block:
        require(depth <= MOST_NESTED_BLOCKS, f"blocks nest over {MOST_NESTED_BLOCKS} deep.")
        if not region["blocks"]:
            return Block()
        (given,) = region["blocks"]
        block = Block(arguments=[self._define(each["#"], each["TT"]) for each in given["args"]])
        for entry in given["ops"]:
            if entry["#"] == "p":
                block.operations += self._parameter(entry)
                continue
            operation = self._operation(entry, depth)
            name = operation.attributes.get("name")
            if operation.name in ("data", "feed"):
                (variable,) = operation.outputs[0]
                self.program.feeds.append((typed(name, str), variable))
                # A loop that grows an input also takes the sizes out of the input's type.
                shape, dtype = self.program.types[variable]
                self.program.types[variable] = declared(
                    operation.attributes.get("shape", shape), dtype
                )
            elif operation.name == "fetch":
                column = typed(operation.attributes["col"], int)
                self.fetches[column] = typed(name, str), operation.inputs[0][0]
            elif operation.name == "yield":
                block.results = [(slot or [""])[0] for slot in operation.inputs.values()]
            elif operation.name != "shadow_output":
                block.operations.append(operation)
        return block

    def _define(self, number: int, type: _Json) -> str:
        variable = self._variables[typed(number, int)] = f"%{number}"
        if type["#"] == "0.t_dtensor":
            element, shape = type["D"][0]["#"].removeprefix("0.t_"), type["D"][1]
            require(element in _DTYPES, f"it has a dtype, {element[:20]}, that Oarlock lacks.")
            self.program.types[variable] = declared(shape, dtypes.as_dtype(_DTYPES[element]))
        return variable

    def _parameter(self, entry: _Json) -> list[Operation]:
        variable = self._define(entry["O"]["%"], entry["O"]["TT"])
        is_stored, stops_gradient, is_trainable = entry.get("OA") or (1, 0, 1)
        if not is_stored:  # Room for a kernel's own state, such as a recurrent layer's dropout.
            shape, dtype = self.program.types[variable]
            return [Operation("empty", {}, {0: [variable]}, {"shape": [*shape], "dtype": dtype})]
        stored = Stored(variable, bool(is_trainable) and not stops_gradient)
        first = self.program.weights.setdefault(typed(entry["A"][3], str), stored)
        self._variables[entry["O"]["%"]] = first.variable
        return []

    def _operation(self, entry: _Json, depth: int) -> Operation:
        dialect, _, name = entry["#"].partition(".")
        name = name if dialect in _DIALECTS else entry["#"]
        # Number 0 stands for an operand that is left out.
        inputs = [[self._variables[x["%"]]] if x["%"] else [] for x in entry["I"]]
        blocks = [self.block(region, depth + 1) for region in entry.get("regions", ())]
        outputs = [[self._define(x["%"], x["TT"])] if x["%"] else [] for x in entry["O"]]
        if name.endswith("_") and (position := _OVERWRITTEN.get(name, 0)) is not None and outputs:
            outputs[0] = inputs[position]
            self._variables[entry["O"][0]["%"]] = inputs[position][0]
        attributes = {typed(x["N"], str): _attribute(x["AT"]) for x in entry["A"]}
        # Two operations are named split.
        name = "unpack" if entry["#"] == "0.split" else "pick" if entry["#"] == "0.slice" else name
        inputs = [[name for slot in inputs for name in slot]] if name == "combine" else inputs
        slots = dict(enumerate(inputs)), dict(enumerate(outputs))
        return Operation(name.removesuffix("_"), *slots, attributes, blocks)


def _attribute(item: _Json) -> Any:
    if "VD" in item:  # JSON has no infinity and no NaN.
        return float(item["VD"])
    if item["#"] == "0.a_array":
        return [_attribute(each) for each in item["D"]]
    # A scalar is its dtype and its value.
    return item["D"][1] if item["#"] == "1.a_scalar" else item.get("D")
