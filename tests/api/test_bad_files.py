"""Old files keep loading; damaged and foreign ones raise `FileFormatError`, and nothing else."""

import contextlib
import io
import json
import random
import tracemalloc
from pathlib import Path

import pytest
import safetensors.numpy

import oarlock as paddle
from oarlock.ir.files import models

FILES = Path(__file__).parent / "files"
LOADERS = {
    "state.pdparams": paddle.load,
    "state.safetensors": paddle.load,
    "version_1.oarlock": paddle.jit.load,
}


def test_the_kept_files_load():
    for name in ("state.pdparams", "state.safetensors"):
        state = paddle.load(FILES / name)
        assert {key: x.tolist() for key, x in state.items()} == {"w": [[1, 2], [3, 4]], "n": 7}
    # y = relu(x @ [[1, 2], [3, 4]]) if x.sum() > 0 else -x; then y is halved until y.max() <= 1.
    model = paddle.jit.load(FILES / "version_1.oarlock")
    assert model(paddle.to_tensor([[1.0, 1.0]])).tolist() == [[0.5, 0.75]]
    assert model(paddle.to_tensor([[-2.0, 1.0], [0.0, 0.0]])).tolist() == [[1, -0.5], [0, 0]]


def test_version_2_keeps_its_loops():
    # The running sums of the rows; then the last row is doubled until its sum is 20 or more.
    model = paddle.jit.load(FILES / "version_2.oarlock")
    assert model(paddle.to_tensor([[1.0, 2], [3, 4]])).tolist() == [[1, 2], [4, 6], [8, 12]]


def test_version_1_keeps_its_gradient_stops():
    # y = x * x.detach()
    x = paddle.to_tensor([3.0], stop_gradient=False)
    paddle.jit.load(FILES / "version_1_detach.oarlock")(x).backward()
    assert x.grad.tolist() == [3]


@contextlib.contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def loads(load, path):
    try:
        return load(path) is not None
    except paddle.FileFormatError as error:
        assert str(path) in str(error)
        return False


@pytest.mark.parametrize("name", LOADERS)
def test_mutated_and_truncated_bytes(name, tmp_path):
    rng, original, path = random.Random(0), (FILES / name).read_bytes(), tmp_path / name
    LOADERS[name](FILES / name)
    with little_memory():
        for _ in range(150):
            content = bytearray(original)
            for _ in range(rng.randint(1, 3)):
                start = rng.randrange(len(content))
                content[start : start + rng.choice([1, 1, 4])] = rng.randbytes(
                    rng.choice([1, 1, 4])
                )
            path.write_bytes(content)
            loads(LOADERS[name], path)
        for length in rng.sample(range(len(original)), 60):
            path.write_bytes(original[:length])
            assert not loads(LOADERS[name], path)


def rewrite_model(path, change, **metadata):
    """Write the kept model with another document, and a checksum that fits."""
    arrays = safetensors.numpy.load_file(FILES / "version_1.oarlock")
    with safetensors.safe_open(FILES / "version_1.oarlock", "numpy") as file:
        metadata = file.metadata() | metadata
    change(document := json.loads(metadata["model"]))
    text = json.dumps(document)
    metadata |= {"model": text, "checksum": models.checksum(text, arrays)}
    safetensors.numpy.save_file(arrays, path, metadata)


def slots(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        yield from slots(data[key]) if isinstance(data[key], (dict, list)) else ()


def test_mutated_graphs(tmp_path):
    rng, path = random.Random(0), tmp_path / "model.oarlock"

    def mutate(document):
        (owner, key), (donor, other) = rng.choices(list(slots(document)), k=2)
        copied = json.loads(json.dumps(donor[other]))
        owner[key] = rng.choice(
            [copied, copied, -1, 0, 1, 3, 2**62, None, "while", [], {}, [0] * 70]
        )

    outcomes = set()
    for _ in range(250):
        rewrite_model(path, mutate)
        outcomes.add(loads(paddle.jit.show, path))
    assert outcomes == {True, False}


def first_node(**changes):
    return lambda document: document["evaluation"]["graph"]["nodes"].insert(0, changes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("system", [], {}, "'system', an operation that this version lacks"),
        ("add", [0], {}, "cannot take 1 operand"),
        ("cumsum", [0], {"axis": 2}, "axis cannot be 2"),
        ("reshape", [1], {"shape": [5]}, "Cannot reshape"),
        ("special", [0], {"function": "seterr"}, "function cannot be seterr"),
        ("check", [0, 0], {"error": "SystemExit", "message": ""}, "SystemExit"),
        ("iota", [], {"size": 2**50}, "over 2..40 elements"),
        ("iota", [], {"size": {"sum": [[1, 9]]}}, "a size that nothing gives"),
    ],
)
def test_a_graph_is_checked_when_it_is_loaded(op, inputs, attributes, cause, tmp_path):
    rewrite_model(tmp_path / "m.oarlock", first_node(op=op, inputs=inputs, attributes=attributes))
    with pytest.raises(paddle.FileFormatError, match=f"m.oarlock.*{cause}"):
        paddle.jit.load(tmp_path / "m")


def test_newer_and_foreign_models_are_explained(tmp_path):
    rewrite_model(tmp_path / "new.oarlock", lambda _: None, version="3")
    (tmp_path / "theirs.json").write_text('{"base_code":{"magic":"pir"}}')
    (tmp_path / "older.pdmodel").write_bytes(b"\n\x01\x02")
    causes = {"new": "version 3.*Upgrade", "theirs": "corrupt", "older": "corrupt"}
    for name, cause in {**causes, FILES / "state.pdparams": "weights but no graph"}.items():
        with pytest.raises(paddle.FileFormatError, match=cause):
            paddle.jit.load(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"PK\x03\x04", "zip archive"),
        (b'{"base_code":{}}', "PaddlePaddle program"),
        (b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b".", "truncated"),
        (b"\x80\x04N" + b"\x85" * 5000 + b".", "nest over 100"),
        (b"\x80\x04]\x94h\x00a.", "hold themselves"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_bad_checkpoints_are_refused_quickly(content, cause):
    with little_memory(), pytest.raises(paddle.FileFormatError, match=cause):
        paddle.load(io.BytesIO(content))
