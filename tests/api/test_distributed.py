"""Two local ranks, started as users start them."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import oarlock as paddle
from oarlock import distributed
from oarlock.distributed import fleet

JOB = Path(__file__).parent.parent / "support" / "parallel_job.py"
needs_mpi = pytest.mark.skipif(
    not (importlib.util.find_spec("mpi4py") and importlib.util.find_spec("threadpoolctl")),
    reason="needs the extra 'mpi'",
)


def launch(*task, ranks=2, options=()):
    command = [sys.executable, "-m", "oarlock.distributed.launch", f"--nproc_per_node={ranks}"]
    command += [*options, JOB, *task]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


@needs_mpi
def test_groups_messages_and_the_other_collectives(tmp_path):
    job = launch("other_collectives", ranks=3, options=["--log_dir", tmp_path])
    logs = [(tmp_path / f"workerlog.{rank}").read_text() for rank in range(3)]
    assert job.returncode == 0 and logs == [""] * 3, logs


@needs_mpi
def test_replicas_act_as_one_model(tmp_path):
    job = launch("replicas", tmp_path)
    assert job.returncode == 0 and not job.stderr, job.stderr


@needs_mpi
def test_spawn_gives_results_and_errors():
    job = subprocess.run(
        [sys.executable, JOB, "spawn"], capture_output=True, text=True, timeout=240
    )
    assert job.returncode == 0, job.stderr


@needs_mpi
@pytest.mark.parametrize(
    "names",
    ["PADDLE_TRAINER_ID PADDLE_TRAINERS_NUM", "RANK WORLD_SIZE", "SLURM_PROCID SLURM_NTASKS"],
)
def test_a_rank_that_mpi_cannot_join_does_not_train_alone(names):
    script = "import oarlock as paddle; paddle.Model(paddle.nn.Linear(1, 1))"
    settings = os.environ | dict(zip(names.split(), "14"))
    job = subprocess.run(
        [sys.executable, "-c", script], env=settings, capture_output=True, text=True
    )
    assert "started 4 processes, but MPI finds 1" in job.stderr


def test_fleet_alone_and_what_it_refuses():
    strategy, net = fleet.DistributedStrategy(), paddle.nn.Linear(1, 1)
    with pytest.raises(NotImplementedError, match="sharding"):
        strategy.sharding = True
    strategy.hybrid_configs = {"mp_degree": 2}
    with pytest.raises(NotImplementedError, match="mp_degree"):
        fleet.HybridCommunicateGroup(strategy)
    groups = fleet.HybridCommunicateGroup(fleet.DistributedStrategy())
    assert groups.get_model_parallel_group().ranks == groups.get_data_parallel_group().ranks == [0]
    ranks = groups.get_data_parallel_rank(), groups.get_model_parallel_rank(), fleet.local_rank()
    assert ranks == (0, 0, 0) and groups.get_model_parallel_world_size() == fleet.worker_num() == 1
    assert fleet.is_worker() and not fleet.is_server() and fleet.init_worker() is None
    assert fleet.distributed_scaler(net) is net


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
        ("never_sends", "has exited"),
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


@needs_mpi
def test_a_script_that_imports_paddle_is_launched_by_paddles_command(tmp_path):
    script = "import paddle.distributed as d; assert d.init_parallel_env().nranks == 2"
    (tmp_path / "train.py").write_text(script)
    command = [sys.executable, "-m", "oarlock", "run", "-m", "paddle.distributed.launch"]
    subprocess.run([*command, "--nproc_per_node=2", "train.py"], cwd=tmp_path, check=True)
