"""Start a script in several processes on this machine. This only calls ``mpiexec``."""

from __future__ import annotations

import argparse
import os

from oarlock.distributed.processes import job_command


def main() -> None:
    """Replace this process by ``mpiexec``."""
    parser = argparse.ArgumentParser("python -m oarlock.distributed.launch", description=__doc__)
    parser.add_argument("--nproc_per_node", type=int, help="how many processes")
    parser.add_argument("--devices", "--gpus", help="a GPU for each process, such as 0,1")
    parser.add_argument("--log_dir", help="write each rank's output to workerlog.RANK here")
    parser.add_argument("--nnodes", choices=["1"], help="for several machines, use mpiexec itself")
    parser.add_argument("--run_mode", choices=["collective"], help="there is no other")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own arguments")
    options = parser.parse_args()
    arguments = ["-u", options.script, *options.arguments]
    try:
        command = job_command(arguments, options.nproc_per_node, options.devices, options.log_dir)
    except RuntimeError as error:
        parser.error(str(error))
    os.execv(command[0], command)
