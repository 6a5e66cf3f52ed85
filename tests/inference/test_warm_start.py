"""A second process takes a predictor's compiled graphs from the disk."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from paddle_exports import assert_same, unpack

import oarlock as paddle
from oarlock.inference import Config, create_predictor
from oarlock.static import InputSpec

SCRIPT = """
import pathlib, sys
from paddle_exports import assert_same, runs
from oarlock import inference
from oarlock.executor.cpu import compiled

if sys.argv[1] == "warm":
    del compiled.lower
for file in map(pathlib.Path, sys.argv[2:]):
    predictor = inference.create_predictor(inference.Config(file))
    for inputs, wanted in runs(file):
        assert_same(predictor.run(inputs), wanted)
"""


def test_a_warm_start_lowers_nothing(tmp_path):
    files = [
        unpack(f"json/{name}", tmp_path) for name in ("transformer", "recurrent", "generation")
    ]
    support = str(Path(__file__).parents[1] / "support")
    for seed, (state, order) in enumerate({"cold": files, "warm": files[::-1]}.items()):
        settings = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONHASHSEED": str(seed + 1)}
        environment = os.environ | settings | {"PYTHONPATH": support}
        subprocess.run([sys.executable, "-c", SCRIPT, state, *order], env=environment, check=True)


def test_an_entry_serves_only_its_own_graph_and_the_sizes_that_pass_its_guards(tmp_path):
    specs = [InputSpec([None, 2]), InputSpec([None, 2])]
    for number in (2.0, 3.0):
        paddle.jit.save(lambda x, y, n=number: x[3:].sum() * n + y, tmp_path / "m", specs)
        for rows in (9, 2, 9, 3):
            x, y = np.ones((rows, 2), "float32"), np.ones((4, 2), "float32")
            got = create_predictor(Config(tmp_path / "m")).run([x, y])
            assert_same(got, [x[3:].sum() * np.float32(number) + y])
