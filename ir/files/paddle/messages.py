"""The protobuf messages of Paddle's files, with only the fields that are read."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType
from oarlock.ir.files.access import require

# Each field is name:number:type, with a star if it repeats.
_SCHEMA = {
    "Program": "blocks:1:*Block",
    "Block": "variables:3:*Variable operations:4:*Operation",
    "Variable": "name:1:string type:2:Type persistable:3:bool stop_gradient:6:bool",
    "Type": "kind:1:int32 dense:3:Dense",
    "Dense": "tensor:1:Tensor lod_level:2:int32",
    "Tensor": "dtype:1:int32 shape:2:*int64",
    "Operation": "inputs:1:*Slot outputs:2:*Slot name:3:string attributes:4:*Attribute",
    "Slot": "name:1:string variables:2:*string",
    "Scalar": "bool:2:bool int:3:int64 float:4:double",
    "Attribute": """
        name:1:string kind:2:int32 int:3:int32 float:4:float text:5:string ints:6:*int32
        floats:7:*float texts:8:*bytes bool:10:bool bools:11:*bool block:12:int32 long:13:int64
        blocks:14:*int32 longs:15:*int64 doubles:16:*double variable:17:string
        variables:18:*string double:19:double scalar:20:Scalar scalars:21:*Scalar
    """,
}
_DTYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128",
}  # fmt: skip


def numbered_dtype(number: int) -> DType:
    """Return the dtype that has this number in Paddle's files."""
    require(number in _DTYPES, f"it has a dtype, number {number}, that Oarlock lacks.")
    return dtypes.as_dtype(_DTYPES[number])


def parse(message: str, data: bytes) -> Any:
    """Return the message of this name that `data` encodes."""
    return _classes()[f"oarlock.{message}"].FromString(data)


@functools.cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, message_factory

    fields = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="oarlock.proto", package="oarlock")
    for message, entries in _SCHEMA.items():
        added = file.message_type.add(name=message)
        for name, number, kind in (entry.split(":") for entry in entries.split()):
            field = added.field.add(name=name, number=int(number))
            field.label = fields.LABEL_REPEATED if "*" in kind else fields.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in _SCHEMA:
                field.type, field.type_name = fields.TYPE_MESSAGE, f".oarlock.{kind}"
            else:
                field.type = getattr(fields, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])
