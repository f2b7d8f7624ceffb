"""python -m ringside, on scripts that hang, and on some that only seem to."""

import json
import re
import socket
import sys
import time

import pytest
from launching import SCRIPTS, launch, launcher, on_rigs, rig, watched

DDP = SCRIPTS / "ddp.py"
HOST = socket.gethostname()
TIMEOUT = 4
WATCH = ["--hang-timeout", TIMEOUT]


def hang(folder, start, *words):
    """What the job has said, and its report."""
    done, report = watched(folder, start, DDP, *words, options=WATCH, status=1)
    assert done.stderr.count("ringside: error:") == 1
    assert any("no progress" in warning for warning in report["warnings"])
    return done, report


def stack_of(heading, done):
    return re.search(re.escape(heading) + r":\n((?:  .*\n)+)", done.stderr)[1]


@pytest.mark.parametrize(
    ("name", "kind", "stuck"),
    [("torchrun", "sleep", 1), ("torchrun", "gil", 0), ("mpirun", "spin", 0), ("mpirun", "gil", 1)],
)
def test_it_names_the_rank_its_host_and_its_stack_and_where_the_others_wait(tmp_path, name, kind, stuck):
    done, report = hang(tmp_path, launcher(name), "--fault", f"{kind}@8:{stuck}", "--workers", 1)
    assert time.monotonic() - float(re.search(r"fault at (\S+)", done.stdout)[1]) < TIMEOUT + 10
    stack = stack_of(f"rank {stuck} on {HOST} is stuck in step 8", done)
    assert re.match(rf'  File "{DDP}", line \d+ in <module>\n  File "{DDP}", line \d+ in meet_the_planted_fault', stack)
    assert "in train_on" in stack_of(f"rank {1 - stuck} on {HOST} is waiting in step 8", done)
    assert (report["steps"], report["samples"]) == (7, 7 * 16)


def test_ranks_that_wait_at_one_place_are_named_together(tmp_path):
    done, _ = hang(tmp_path, launcher("mpirun", 3), "--fault", "sleep@3:0")
    assert stack_of(f"rank 1 on {HOST}, rank 2 on {HOST} are waiting in step 3", done)


@pytest.mark.parametrize(("name", "stuck"), [("torchrun", 1), ("mpirun", 0)])
def test_a_hang_at_start_up(tmp_path, name, stuck):
    done, report = hang(tmp_path, launcher(name), "--fault", f"sleep@0:{stuck}")
    assert "meet_the_planted_fault" in stack_of(f"rank {stuck} on {HOST} is stuck at start-up", done)
    assert "init_process_group" in stack_of(f"rank {1 - stuck} on {HOST} is waiting at start-up", done)
    assert (report["steps"], report["samples_per_second"]) == (0, None)


def test_a_hang_on_all_ranks_at_once(tmp_path):
    done, _ = hang(tmp_path, launcher("torchrun"), "--fault", "sleep@5:all")
    assert "meet_the_planted_fault" in stack_of(f"rank 0 on {HOST}, rank 1 on {HOST} are stuck in step 5", done)


def test_a_hang_of_a_lone_script_keeps_an_earlier_report(tmp_path):
    (tmp_path / "report.json").write_text("{}")
    done, earlier = watched(tmp_path, launcher("alone"), DDP, "--fault", "spin@5:0", options=WATCH, status=1)
    assert "is stuck in step 5" in done.stderr and earlier == {}
    assert json.loads((tmp_path / "report.failed.json").read_text())["steps"] == 4


def test_ranks_that_make_different_collective_calls(tmp_path):
    done, _ = hang(tmp_path, launcher("mpirun"), "--fault", "barrier@5:1")
    assert "every rank is waiting for another" in done.stderr
    assert "in barrier" in stack_of(f"rank 1 on {HOST} is waiting in step 5", done)


@pytest.mark.parametrize(("name", "stopped"), [("torchrun", 0), ("mpirun", 1)])
def test_a_stopped_rank(tmp_path, name, stopped):
    done, report = hang(tmp_path, launcher(name), "--fault", f"stop@8:{stopped}")
    assert time.monotonic() - float(re.search(r"fault at (\S+)", done.stdout)[1]) < TIMEOUT + 10
    assert f"no answer from rank {stopped} on {HOST}" in done.stderr
    assert report["steps"] == 7 and report["ranks"][stopped]["shares"]["compute"] is None


@pytest.mark.parametrize("words", [[], ["--no-loader"], ["--no-loader", "--wrap", "compile"]])
def test_a_long_evaluation_on_rank_0_is_no_hang(tmp_path, words):
    _, report = watched(tmp_path, launcher("mpirun"), DDP, "--evaluate", 2.5 * TIMEOUT, *words, options=WATCH)
    assert report["steps"] == 12
    if not words:
        assert (report["samples"], report["cause"], report["slow_rank"]) == (12 * 16, "evaluation", None)


@pytest.mark.parametrize(
    "work",
    [
        "for _ in range(30): open('data', 'wb').write(bytes(1 << 20)); time.sleep(0.1)",
        "subprocess.run([sys.executable, '-c', 'import time\\nwhile time.process_time() < 3: pass'])",
    ],
)
def test_a_start_up_that_writes_files_or_has_busy_children_is_no_hang(tmp_path, work):
    (tmp_path / "script.py").write_text("import subprocess, sys, time\n" + work)
    launch(sys.executable, "-m", "ringside", "--hang-timeout", 1.5, "script.py", cwd=tmp_path)


def test_a_loop_that_only_prints_is_a_hang(tmp_path):
    (tmp_path / "script.py").write_text("import time\nwhile True: print('waiting', flush=True); time.sleep(0.05)")
    launch(sys.executable, "-m", "ringside", "--hang-timeout", 1, "script.py", cwd=tmp_path, status=1, timeout=30)


@on_rigs
def test_a_hang_on_another_host(tmp_path):
    start = [rig("two-racks"), "mpirun", "-np", 3, "-x", "PYTHONPATH", "-x", "GLOO_SOCKET_IFNAME=eth0", sys.executable]
    done, _ = hang(tmp_path, start, "--fault", "sleep@3:2")
    assert "meet_the_planted_fault" in stack_of("rank 2 on b1 is stuck in step 3", done)
