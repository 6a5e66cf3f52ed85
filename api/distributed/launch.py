"""Start a script in several processes on this machine. This only calls ``mpiexec``."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from pathlib import Path


def main() -> None:
    """Replace this process by ``mpiexec``."""
    parser = argparse.ArgumentParser("python -m oarlock.distributed.launch", description=__doc__)
    parser.add_argument("--nproc_per_node", type=int, default=1, help="how many processes")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own arguments")
    options = parser.parse_args()
    # The one from a wheel is beside Python, which need not be on the PATH.
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if mpiexec is None:
        parser.error("there is no mpiexec. Install Oarlock's extra 'mpi', or an MPI library.")
    command = [sys.executable, options.script, *options.arguments]
    os.execv(mpiexec, [mpiexec, "-n", str(options.nproc_per_node), *command])


if __name__ == "__main__":
    main()
