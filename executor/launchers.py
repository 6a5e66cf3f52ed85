"""What the program that started this process says of its place in a job."""

from __future__ import annotations

import os
from typing import NamedTuple


class Placement(NamedTuple):
    """A rank, the number of ranks, and the rank among those on this host."""

    launcher: str
    rank: int
    size: int
    local_rank: int


# The variables of each. An MPI launcher comes first, because it may run within any of the others.
_LAUNCHERS = (
    ("mpiexec", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("Paddle's launcher", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_RANK"),
    ("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
    ("Slurm", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
)


def placement() -> Placement:
    """Return the place of this process: alone, unless a launcher says otherwise."""
    for launcher, *names in _LAUNCHERS:
        rank, size, local_rank = (os.environ.get(name, "") for name in names)
        # A batch script is rank 0 of all the tasks that it may start, but runs alone.
        is_script = names[1] == "SLURM_NTASKS" and rank == "0" and "SLURM_STEP_ID" not in os.environ
        if rank.isdigit() and size.isdigit() and not is_script:
            return Placement(launcher, int(rank), int(size), int(local_rank or 0))
    return Placement("", 0, 1, 0)


def ranks_on_this_host() -> int:
    """Return how many processes the launcher started here; 1 without one."""
    names = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)
