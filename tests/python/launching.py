"""Starts the scripts of this folder under real launchers."""

import json
import os
import pathlib
import socket
import subprocess
import sys

import pytest
from running import SOURCE

SCRIPTS = pathlib.Path(__file__).parent / "scripts"
on_rigs = pytest.mark.skipif("RINGSIDE_RIGS" not in os.environ, reason="set RINGSIDE_RIGS=1 to run the tests on rigs")


def rig(name):
    return SOURCE / "tests/rigs" / name


def launcher(name, ranks=2):
    """What stands in for `python`. PyTorch's store listens on every interface, so root gives it only a loopback."""
    if name == "alone":
        return [sys.executable]
    private = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"] if os.geteuid() == 0 else []
    private += ["env", "GLOO_SOCKET_IFNAME=lo"]
    if name == "mpirun":
        return [*private, "mpirun", "--oversubscribe", "-np", ranks, sys.executable]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return [*private, sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks, "--master-port", port]


def launch(*words, status=0, timeout=280, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, timeout=timeout, **options)
    assert status is None or done.returncode == status, done.stderr
    return done


def result_of(done):
    """What a script has printed after "result "."""
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith("result "))[7:])


def watched(folder, start, *script, options=(), status=0):
    """The finished process, and its report."""
    report = folder / "report.json"
    done = launch(*start, "-m", "ringside", "--report", report, *options, *script, status=status, cwd=folder)
    return done, json.loads(report.read_text())
