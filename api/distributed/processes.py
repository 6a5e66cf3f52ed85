"""Starting the processes of a job on this machine, through ``mpiexec``."""

from __future__ import annotations

import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from oarlock.distributed.groups import init_parallel_env
from oarlock.executor.mpi import world

_is_importing_main = False


def job_command(
    arguments: Sequence[str], count: int | None, gpus: str | None, log_dir: str | None = None
) -> list[str]:
    """Return the command that runs Python with `arguments`: `count` times, or once for each GPU."""
    # The one from a wheel is beside Python, which need not be on the PATH.
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if mpiexec is None:
        raise RuntimeError("There is no mpiexec. Install Oarlock's extra 'mpi', or an MPI library.")
    devices = gpus.split(",") if gpus else []
    count = count or len(devices) or 1
    command = [mpiexec]
    for rank in range(count):
        # Scripts read their place from these, as Paddle's launcher sets them.
        settings = [f"PADDLE_TRAINER_ID={rank}", f"PADDLE_TRAINERS_NUM={count}"]
        settings += [f"PADDLE_LOCAL_RANK={rank}", f"PADDLE_RANK_IN_NODE={rank}"]
        if devices:
            # Each rank sees only its own, which is then the GPU that "gpu" means.
            device = devices[rank % len(devices)].strip()
            visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
            device = device if device in visible or not visible[0] else visible[int(device)]
            settings += [f"CUDA_VISIBLE_DEVICES={device}", "FLAGS_selected_gpus=0"]
        logging = []
        if log_dir is not None:
            os.makedirs(log_dir, exist_ok=True)
            script = '"$@" 2>&1 | tee "$0"' if rank == 0 else 'exec "$@" > "$0" 2>&1'
            logging = ["bash", "-o", "pipefail", "-c", script, f"{log_dir}/workerlog.{rank}"]
        command += [":"] * (rank > 0) + ["-n", "1", "env", *settings, *logging]
        command += [sys.executable, *arguments]
    return command


class MultiprocessContext:
    """The job that `spawn` started. After `join`, each rank's result is in its `return_queues`."""

    def __init__(
        self, job: subprocess.Popen[bytes], folder: tempfile.TemporaryDirectory[str], count: int
    ) -> None:
        self._job = job
        self._folder: tempfile.TemporaryDirectory[str] | None = folder
        self.return_queues: list[queue.Queue[Any]] = [queue.Queue() for _ in range(count)]

    def join(self, timeout: float | None = None) -> bool:
        """Return whether the job ended within `timeout` seconds. Raise if it failed."""
        if self._folder is None:
            return True
        try:
            status = self._job.wait(timeout)
        except subprocess.TimeoutExpired:
            return False
        owned, self._folder = self._folder, None
        with owned as folder:
            if status:
                errors = [path.read_text("utf-8") for path in sorted(Path(folder).glob("*.error"))]
                raise RuntimeError("\n".join([f"The job ended with status {status}.", *errors]))
            for rank, results in enumerate(self.return_queues):
                path = Path(folder, f"{rank}.result")
                results.put(pickle.loads(path.read_bytes()) if path.exists() else None)
        return True


def spawn(
    func: Callable[..., Any],
    args: Iterable[object] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    *,
    gpus: str | None = None,
    start_method: str = "spawn",
    backend: str | None = None,
) -> MultiprocessContext:
    """Call ``func(*args)`` in `nprocs` new processes, by default one for each of `gpus`.

    Each imports the main module again, so call this under ``if __name__ == "__main__"``. With
    `daemon`, the job ends when this process does. Every `backend` means MPI.
    """
    import atexit
    from multiprocessing.spawn import get_preparation_data

    if _is_importing_main:
        raise RuntimeError('Call spawn() under `if __name__ == "__main__":`.')
    if start_method != "spawn":
        raise NotImplementedError("MPI starts each process anew. Leave start_method='spawn'.")
    gpus = gpus or (os.environ.get("CUDA_VISIBLE_DEVICES") if nprocs == -1 else None)
    count = nprocs if nprocs > 0 else len((gpus or "0").split(","))
    preparation = get_preparation_data("rank")
    del preparation["authkey"]
    call = pickle.dumps((func, tuple(args)))
    folder = tempfile.TemporaryDirectory()
    is_aliased = getattr(sys.modules.get("paddle"), "__name__", None) == "oarlock"
    Path(folder.name, "call").write_bytes(pickle.dumps((preparation, is_aliased, call)))
    code = f"import sys; from {__name__} import run_rank; run_rank(sys.argv[1])"
    job = subprocess.Popen(job_command(["-c", code, folder.name], count, gpus))
    atexit.register(job.terminate if daemon else job.wait)
    context = MultiprocessContext(job, folder, count)
    if join:
        context.join()
    return context


def run_rank(folder: str) -> None:
    """Do, in one new process, the call that `spawn` left in a folder."""
    from multiprocessing.spawn import prepare

    import oarlock

    global _is_importing_main
    preparation, is_aliased, call = pickle.loads(Path(folder, "call").read_bytes())
    # First, so that a failure of one rank ends the others.
    init_parallel_env()
    try:
        if is_aliased:
            oarlock.install_as_paddle()
        _is_importing_main = True
        prepare(preparation)
        _is_importing_main = False
        function, arguments = pickle.loads(call)
        Path(folder, f"{world.rank}.result").write_bytes(pickle.dumps(function(*arguments)))
    except Exception:
        report = f"On rank {world.rank}:\n{traceback.format_exc()}"
        Path(folder, f"{world.rank}.error").write_text(report, "utf-8")
        raise
