"""The protobuf format, ``.pdmodel``, which Paddle wrote before version 3."""

from __future__ import annotations

from typing import Any

from oarlock.ir.files.access import require, typed
from oarlock.ir.files.paddle import messages
from oarlock.ir.files.paddle.program import (
    MOST_NESTED_BLOCKS,
    Block,
    Operation,
    Program,
    Slots,
    Stored,
    declared,
)

_DENSE_TENSOR, _TENSOR_ARRAY = 7, 13
# The field that holds an attribute of each kind.
_FIELDS = """
    int float text ints floats texts bool bools block long blocks longs doubles variable variables
    double scalar scalars
""".split()


def read_pdmodel(data: bytes) -> Program:
    """Return the program in the bytes of a ``.pdmodel``."""
    blocks, program = messages.parse("Program", data).blocks, Program(is_pir=False)
    require(blocks, "it holds no program.")
    program.block = _block(dict(enumerate(blocks)), 0, 0)
    ends: dict[str, dict[int, tuple[str, str]]] = {"feed": {}, "fetch": {}}
    for operation in program.block.operations:
        if operation.name in ends:
            (name,) = (
                operation.outputs["Out"] if operation.name == "feed" else operation.inputs["X"]
            )
            ends[operation.name][typed(operation.attributes["col"], int)] = name, name
    program.feeds, program.fetches = ([x[i] for i in sorted(x)] for x in ends.values())
    program.block.operations = [x for x in program.block.operations if x.name not in ends]
    # Older files do not say that running statistics take no gradient; but operations write them.
    written = {name for x in program.block.walk() for slot in x.outputs.values() for name in slot}
    for variable in (variable for block in blocks for variable in block.variables):
        name, dense = typed(variable.name, str), variable.type.dense
        if variable.type.kind != _DENSE_TENSOR or name in program.types:
            continue
        require(
            not dense.lod_level or (name, name) not in program.feeds,
            f"its input {name} is a LoD tensor. Export the model for padded sequences.",
        )
        dtype = messages.numbered_dtype(dense.tensor.dtype)
        # An input that the program assigns to is declared with the sizes that it gets last.
        is_stale = name in written and (name, name) in program.feeds
        shape = [-1 if is_stale else size for size in dense.tensor.shape]
        program.types[name] = declared(shape, dtype)
        if variable.persistable:
            program.weights[name] = Stored(name, not variable.stop_gradient and name not in written)
    return program


def _block(unread: dict[int, Any], index: int, depth: int) -> Block:
    require(index in unread, "a block is missing, or is used twice.")
    require(depth <= MOST_NESTED_BLOCKS, f"blocks nest over {MOST_NESTED_BLOCKS} deep.")
    source = unread.pop(index)
    # Here an array exists once it is declared, and a write names it only as its result.
    arrays = [each.name for each in source.variables if each.type.kind == _TENSOR_ARRAY]
    block = Block([Operation("create_array", {}, {"Out": [name]}, {}) for name in arrays])
    for given in source.operations:
        operation = Operation(
            typed(given.name, str), _slots(given.inputs), _slots(given.outputs), {}
        )
        for attribute in given.attributes:
            name, field = attribute.name, _FIELDS[attribute.kind]
            value = getattr(attribute, field)
            if field == "block":
                operation.blocks.append(_block(unread, value, depth + 1))
            elif field in ("variable", "variables"):
                operation.inputs[name] = [value] if field == "variable" else list(value)
            elif field in ("scalar", "scalars"):
                found = _scalar(value) if field == "scalar" else [*map(_scalar, value)]
                operation.attributes[name] = found
            elif field != "texts":  # Those are notes, such as the exporter's call stack.
                operation.attributes[name] = list(value) if field.endswith("s") else value
        if operation.name == "write_to_array":
            operation.inputs["Array"] = operation.outputs["Out"]
        block.operations.append(operation)
    return block


def _slots(slots: Any) -> Slots:
    return {slot.name: list(slot.variables) for slot in slots if slot.variables}


def _scalar(scalar: Any) -> float:
    require(scalar.ListFields(), "an attribute is a complex number.")
    return scalar.ListFields()[0][1]
