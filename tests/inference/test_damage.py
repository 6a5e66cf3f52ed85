"""A damaged export is refused quickly, with `FileFormatError`, or else it is a model.

``OARLOCK_TEST_FILES=20000`` makes a long run.
"""

import io
import json
import os
import random
import struct

import pytest
from paddle_exports import FILES, RUNNABLE, unpack

import oarlock as paddle
from oarlock._translation.loading import read_export
from oarlock.ir.files.paddle import messages
from oarlock.ir.files.paddle.program import MOST_PROGRAM_BYTES

COUNT = int(os.environ.get("OARLOCK_TEST_FILES", "60"))
NUMBERS = [0, 1, -1, 2, -2, 7, 1000, 10**6, 2**31 - 1, -(2**31)]
ODD = [*NUMBERS, 2**63, 1e300, float("nan"), True, None, "", "x", [], [[]], {}]


def damaged_bytes(data, draws):
    data = bytearray(data)
    for _ in range(draws.randint(1, 3)):
        at = draws.randrange(len(data) + 1)
        data[at : at + draws.choice([1, 1, 1, 9, len(data)])] = draws.randbytes(
            draws.choice([1, 1, 0])
        )
    return bytes(data)


def damaged_json(data, draws):
    document, places = json.loads(data), []
    pending = [document]
    for item in pending:
        for key in item if isinstance(item, dict) else range(len(item)):
            places.append((item, key))
            pending += [item[key]] * isinstance(item[key], (dict, list))
    numbers = [(item, key) for item, key in places if type(item[key]) is int and key != "%"]
    item, key = draws.choice(draws.choice([places, numbers]))
    other, name = draws.choice(places)
    item[key] = draws.choice(
        [draws.choice(ODD), draws.choice(NUMBERS), json.loads(json.dumps(other[name]))]
    )
    return json.dumps(document).encode()


def damaged_message(data, draws):
    program = messages.parse("Program", data)
    block = draws.choice(program.blocks)
    operation, other = draws.choices(block.operations, k=2)
    kind = draws.randrange(6)
    if kind == 0:
        operation.name = other.name
    elif kind == 1 and operation.inputs and block.variables:
        draws.choice(operation.inputs).variables[:] = [draws.choice(block.variables).name]
    elif kind == 2 and block.variables:
        draws.choice(block.variables).type.dense.tensor.shape[:] = draws.choices(NUMBERS, k=2)
    else:
        for attribute in draws.sample([*operation.attributes], len(operation.attributes) // 3):
            attribute.int = attribute.block = attribute.long = draws.choice(NUMBERS)
            for numbers in (attribute.ints, attribute.longs):
                numbers[:] = [draws.choice([n, *NUMBERS]) for n in numbers]
    return program.SerializeToString()


@pytest.mark.parametrize("part", ["structure", "bytes", "weights"])
@pytest.mark.parametrize("suffix", ["json", "pdmodel"])
def test_random_damage(suffix, part):
    names, refused = [name for name in RUNNABLE if name.startswith(suffix)], 0
    if part == "weights":
        names = [name for name in names if f"{name}.pdiparams" in FILES]
    for seed in range(COUNT):
        draws = random.Random(seed)
        name = draws.choice(names)
        program, weights = FILES[f"{name}.{suffix}"], FILES.get(f"{name}.pdiparams", b"")
        if part == "structure":
            program = (damaged_json if suffix == "json" else damaged_message)(program, draws)
        elif part == "bytes":
            program = damaged_bytes(program, draws)
        else:
            weights = damaged_bytes(weights, draws)
        try:
            read_export(io.BytesIO(program), io.BytesIO(weights), f"seed {seed}")
        except paddle.FileFormatError as error:
            refused += 1
            assert len(str(error)) < 1000
    assert refused > COUNT // 10


def test_weights_that_do_not_fit_are_explained(tmp_path):
    file = unpack("json/classifier", tmp_path)
    own = FILES["json/classifier.pdiparams"]
    causes = {
        own[:-1]: "weights end before linear_0.w_0",
        own + b"\0": "more weights than the program",
        FILES["json/transformer.pdiparams"]: r"float32\[8\] in the program, but float32\[20, 8\]",
        b"version https://git-lfs.github.com/spec/v1": "git lfs pull",
        struct.pack("<IQII", 0, 2**60, 0, 4): "no .pdiparams",
    }
    for data, cause in causes.items():
        file.with_suffix(".pdiparams").write_bytes(data)
        with pytest.raises(paddle.FileFormatError, match=cause):
            paddle.jit.load(file)


def test_programs_that_are_too_much_are_explained(tmp_path):
    file = unpack("json/branches", tmp_path)
    document = json.loads(file.read_bytes())
    region = document["program"]["regions"][0]
    for _ in range(20):
        operation = {"#": "1.if", "A": [], "I": [], "O": [], "regions": [region]}
        region = {"blocks": [{"args": [], "ops": [operation]}]}
    causes = {
        json.dumps(document | {"program": {"regions": [region]}}): "nest over 16",
        json.dumps(
            document | {"base_code": {"magic": "pir", "version": 99}}
        ): "version 99.*Upgrade",
        '{"a":' + "[" * 100_000: "corrupt",
        '{"hidden_size": 8}': "holds no program",
        "<!DOCTYPE html>": "web page",
    }
    for text, cause in causes.items():
        file.write_text(text)
        with pytest.raises(paddle.FileFormatError, match=cause):
            paddle.jit.load(file)
    os.truncate(file, MOST_PROGRAM_BYTES + 1)
    with pytest.raises(paddle.FileFormatError, match="over 256 MB"):
        paddle.jit.load(file)


def test_a_weight_cannot_name_a_file_outside_its_folder(tmp_path):
    data = FILES["pdmodel/classifier.pdmodel"]
    (tmp_path / "__model__").write_bytes(data.replace(b"batch_norm2d", b"../outside_x"))
    with pytest.raises(paddle.FileFormatError, match="named like a path"):
        paddle.jit.load(tmp_path)


def test_a_program_that_paddle_has_optimised_is_refused(tmp_path):
    file = unpack("pdmodel/classifier", tmp_path)
    program = messages.parse("Program", file.read_bytes())
    conv = next(each for each in program.blocks[0].operations if each.name == "conv2d")
    conv.attributes.add(name="fuse_activation", kind=2, text="relu")
    file.write_bytes(program.SerializeToString())
    with pytest.raises(paddle.FileFormatError, match="conv2d with fuse_activation"):
        paddle.jit.load(file)
