"""Two local ranks, started as users start them."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import oarlock as paddle
from oarlock import distributed

JOB = Path(__file__).parent.parent / "support" / "parallel_job.py"
needs_mpi = pytest.mark.skipif(
    not (importlib.util.find_spec("mpi4py") and importlib.util.find_spec("threadpoolctl")),
    reason="needs the extra 'mpi'",
)


def launch(task):
    command = [sys.executable, "-m", "oarlock.distributed.launch", "--nproc_per_node", "2"]
    return subprocess.run([*command, JOB, task], capture_output=True, text=True, timeout=240)


@needs_mpi
def test_two_ranks_train_as_one_process_with_the_whole_batch_and_share_the_cores():
    job = launch("works")
    assert job.returncode == 0 and not job.stderr, job.stderr
    assert int(job.stdout.split()[-1]) <= max(os.cpu_count() // 2, 1)


@needs_mpi
@pytest.mark.parametrize(
    ("task", "text"),
    [
        ("raises", "KeyError: 'only on rank 1'"),
        ("exits", "has exited"),
        ("disagrees", "another tensor"),
    ],
)
def test_a_fault_on_one_rank_ends_the_job(task, text):
    job = launch(task)
    assert job.returncode != 0 and text in job.stderr


def test_without_a_launcher_the_job_is_one_process():
    x, parts = paddle.to_tensor([1.0, 2.0]), []
    distributed.all_reduce(x)
    distributed.all_gather(parts, x)
    assert (distributed.get_rank(), distributed.get_world_size()) == (0, 1)
    assert [part.tolist() for part in parts] == [[1, 2]]
    with pytest.raises(ValueError, match="no rank 1"):
        distributed.broadcast(x, 1)
