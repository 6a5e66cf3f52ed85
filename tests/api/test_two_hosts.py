"""A data-parallel job whose two ranks have a network namespace each, joined by a veth pair."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

JOB = Path(__file__).parent.parent / "support" / "parallel_job.py"
MPIEXEC = Path(sys.executable).with_name("mpiexec.hydra")
# MPICH sees one host name, and would otherwise use shared memory.
TCP_ONLY = {
    "MPIR_CVAR_NOLOCAL": "1",
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "wire",
}
STEPS, GRADIENT_BYTES = 20, 256 * 256 * 4


def ip(command):
    return subprocess.run(["ip", *command.split()], capture_output=True, text=True, check=True)


def link(host):
    return json.loads(ip(f"-n {host} -j -s link show wire").stdout)[0]


def bytes_sent(host):
    return link(host)["stats64"]["tx"]["bytes"]


def processes_on(host):
    return [int(pid) for pid in ip(f"netns pids {host}").stdout.split()]


def remove(host):
    for pid in processes_on(host):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    ip(f"netns delete {host}")


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def hosts():
    if not MPIEXEC.exists():
        pytest.skip("needs the extra 'mpi'")
    if not shutil.which("ip"):
        pytest.skip("needs the program 'ip', from iproute2")
    names = [f"oarlock-{os.getpid()}-{rank}" for rank in range(2)]
    with contextlib.ExitStack() as cleanup:
        try:
            for name in names:
                ip(f"netns add {name}")
                cleanup.callback(remove, name)
            ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces: {error.stderr.strip()}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        # A link comes up a moment later, and until then MPI cannot use it.
        wait_until(lambda: all(link(name)["operstate"] == "UP" for name in names), 30)
        yield names


def test_replicas_stay_equal_over_tcp_and_a_killed_rank_ends_the_job(hosts, tmp_path):
    script = [sys.executable, JOB, "trains_until_killed", tmp_path, str(STEPS)]
    first, second = (["-n", "1", "ip", "netns", "exec", host, *script] for host in hosts)
    paths = [tmp_path / f"{rank}.json" for rank in range(2)]
    job = subprocess.Popen([MPIEXEC, *first, ":", *second], env=os.environ | TCP_ONLY)
    try:
        wait_until(lambda: job.poll() is not None or all(map(Path.exists, paths)), 120)
        assert job.poll() is None
        reports = [json.loads(path.read_text()) for path in paths]
        assert reports[0]["digests"] == reports[1]["digests"]
        assert len(set(reports[0]["digests"])) == STEPS
        assert min(map(bytes_sent, hosts)) >= STEPS * GRADIENT_BYTES
        assert [processes_on(host) for host in hosts] == [[report["pid"]] for report in reports]

        os.kill(reports[1]["pid"], signal.SIGKILL)
        assert job.wait(10) != 0
        wait_until(lambda: not processes_on(hosts[0]), 10)
    finally:
        job.kill()
        job.wait()
