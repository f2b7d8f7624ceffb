"""python -m ringside, on scripts that run to their end."""

import json
import signal
import socket
import sys

import pytest
from launching import SCRIPTS, launch, launcher, on_rigs, result_of, rig, watched
from running import BUILD, run

DDP = SCRIPTS / "ddp.py"
PARTS = {"input", "copy", "compute", "all_reduce", "straggler", "optimizer", "other"}


def unknown_in(report):
    return {part for part, share in report["shares"].items() if share is None}


def script(folder, text):
    (folder / "script.py").write_text(text)
    return folder / "script.py"


def test_it_changes_no_bit_and_counts_accumulation_under_each_launcher(tmp_path):
    words = [DDP, "--accumulate", 3, "--workers", 1, "--evaluate", 0.2]
    plain = result_of(launch(*launcher("torchrun"), *words))
    for name in ("torchrun", "mpirun"):
        done, report = watched(tmp_path, launcher(name), *words, options=["--trace", "trace.json"])
        assert result_of(done) == plain
        assert [report[key] for key in ("steps", "accumulation", "global_batch", "samples")] == [12, 3, 48, 12 * 48]
        assert sum(report["shares"].values()) == pytest.approx(1)
        assert done.stderr.count("Limited by") == 1 and "Limited by" not in done.stdout
        spans = [one for one in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if one["ph"] == "X"]
        assert {(one["pid"], one["args"]["step"]) for one in spans} == {(r, s) for r in (1, 2) for s in range(1, 13)}
        assert {one["name"] for one in spans} == {"input", "compute", "all_reduce", "optimizer"}
    assert run("ringside", "report", tmp_path / "report.json").stdout in done.stderr


@pytest.mark.parametrize(
    ("words", "part", "verdict"),
    [
        (["--slow", "input"], "input", "input"),
        (["--slow", "input", "--workers", 1, "--steps", 20], "input", "input"),
        (["--slow", "compute"], "compute", "compute"),
        (["--slow", "optimizer"], "optimizer", "other"),
        (["--slow", "all-reduce"], "all_reduce", "communication"),
    ],
)
def test_a_planted_cause_has_the_largest_share(tmp_path, words, part, verdict):
    _, report = watched(tmp_path, launcher("mpirun"), DDP, *words)
    assert max(report["shares"], key=report["shares"].get) == part
    assert (report["verdict"], report["slow_rank"]) == (verdict, None)


@pytest.mark.parametrize("wrap", ["ddp", "by-hand"])
def test_it_names_a_slow_rank(tmp_path, wrap):
    _, report = watched(tmp_path, launcher("mpirun"), DDP, "--slow", "rank", "--wrap", wrap)
    assert (report["verdict"], report["slow_rank"]) == ("straggler", 1)


def test_without_a_loader_it_counts_the_models_input_and_calls_the_input_unknown(tmp_path):
    done, report = watched(tmp_path, launcher("alone"), DDP, "--no-loader", "--accumulate", 2, "--evaluate", 0.01)
    assert (report["steps"], report["samples"], unknown_in(report)) == (12, 12 * 16, {"input"})
    assert "input unknown" in done.stderr


def test_under_fsdp_it_calls_compute_and_waiting_unknown(tmp_path):
    done, report = watched(tmp_path, launcher("mpirun"), DDP, "--wrap", "fsdp", "--slow", "compute")
    assert (report["steps"], report["samples"]) == (12, 12 * 16)
    assert unknown_in(report) == {"compute", "all_reduce", "straggler"}
    assert report["cause"] == "unknown" and "FSDP" in report["advice"]
    shown = run("ringside", "report", tmp_path / "report.json", "--html", tmp_path / "page.html")
    assert shown.returncode == 0 and "compute unknown" in (tmp_path / "page.html").read_text()
    assert run("ringside", "report", tmp_path / "report.json").stdout in done.stderr


@pytest.mark.parametrize("wrap", ["compile", "compile-step"])
def test_a_compiled_script_keeps_its_result_and_its_steps(tmp_path, wrap):
    plain = launch(*launcher("torchrun"), DDP, "--wrap", wrap)
    done, report = watched(tmp_path, launcher("mpirun"), DDP, "--wrap", wrap)
    assert result_of(done) == result_of(plain)
    assert (report["steps"], report["samples"]) == (12, 12 * 16)
    assert unknown_in(report) == ({"optimizer"} if wrap == "compile-step" else set())
    assert done.stderr.count("Warning:") == plain.stderr.count("Warning:")


def test_a_compiled_script_with_no_loader_has_an_unknown_speed(tmp_path):
    done, report = watched(tmp_path, launcher("alone"), DDP, "--wrap", "compile", "--no-loader")
    assert (report["steps"], report["samples"], report["samples_per_second"]) == (12, None, None)
    assert run("ringside", "report", tmp_path / "report.json").stdout in done.stderr
    run("ringside", "report", tmp_path / "report.json", "--html", tmp_path / "page.html")
    assert "speed is unknown" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("framework", ["lightning", "transformers"])
def test_a_frameworks_script_runs_unchanged(tmp_path, framework):
    plain = result_of(launch(*launcher("torchrun"), SCRIPTS / "frameworks.py", framework, cwd=tmp_path))
    done, report = watched(tmp_path, launcher("torchrun"), SCRIPTS / "frameworks.py", framework)
    assert result_of(done) == plain
    counts = [report[key] for key in ("steps", "accumulation", "global_batch", "samples")]
    assert counts == [plain["steps"], 2, 16, 2 * 128]
    assert not unknown_in(report) and report["ranks"][0]["usage"]["evaluating_seconds"] > 0


SURROUNDINGS = """
import json, os, signal, sys
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
caught = int(status["SigCgt"], 16) & ~(3 << 31)  # The C library's own two come with the first thread.
handlers = [str(signal.getsignal(number)) for number in signal.valid_signals()]
print("result", json.dumps({
    "argv": sys.argv, "path": sys.path, "names": sorted(globals().keys() - {"__annotations__"}), "file": __file__,
    "spec": __spec__ and __spec__.name, "main": sys.modules["__main__"].__dict__ is globals(), "handlers": handlers,
    "signals": [caught, status["SigIgn"], status["SigBlk"]], "torch": "torch" in sys.modules,
    "variables": {name: os.environ[name] for name in os.environ if "RANK" in name or "MASTER" in name},
}))
"""


@pytest.mark.parametrize("words", [["sub/script.py"], ["-m", "sub.script"]])
def test_a_script_finds_its_surroundings_as_python_leaves_them(tmp_path, words):
    (tmp_path / "sub").mkdir()
    script(tmp_path / "sub", SURROUNDINGS)
    words = [*words, "--report", "-m", "--", "two words", "-h"]
    plain = result_of(launch(sys.executable, *words, cwd=tmp_path))
    assert result_of(launch(sys.executable, "-m", "ringside", *words, cwd=tmp_path)) == plain


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("raise SystemExit", 0),
        ("raise SystemExit(7)", 7),
        ("raise SystemExit('why')", 1),
        ("1 / 0", 1),
        ("def (", 1),
        ("import os; os._exit(5)", 5),
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("import os; os.kill(os.getpid(), 15)", -signal.SIGTERM),
        ("import os, sys\nif os.fork() == 0: sys.exit(4)\nsys.exit(os.wait()[1] >> 8)", 4),
    ],
)
def test_exit_statuses_stay(tmp_path, text, status):
    launch(sys.executable, script(tmp_path, text), status=status)
    launch(sys.executable, "-m", "ringside", script(tmp_path, text), status=status)


@pytest.mark.parametrize("failing", [0, 1])
def test_one_ranks_status_is_the_jobs(tmp_path, failing):
    text = f"import os, sys, time\nsys.exit(7) if os.environ['RANK'] == '{failing}' else time.sleep(100)"
    launch(*launcher("mpirun"), "-m", "ringside", script(tmp_path, text), status=7, timeout=50)


def test_each_rank_is_bound_before_pytorch_is_imported_and_keeps_its_number_of_threads(tmp_path):
    text = """
import os, sys
before = sorted(os.sched_getaffinity(0)), "torch" in sys.modules
import torch
everywhere = {cpu for task in os.listdir("/proc/self/task") for cpu in os.sched_getaffinity(int(task))}
sys.stdout.write(f"{before} {sorted(everywhere)} {torch.get_num_threads()}\\n")
"""
    start = [*launcher("torchrun"), "--no-python", "env", "-u", "OMP_NUM_THREADS"]
    threads = launch(*start, sys.executable, script(tmp_path, text)).stdout.split()[-1]
    show = [sys.executable, "-c", "import os; os.write(1, b'%a\\n' % sorted(os.sched_getaffinity(0)))"]
    planned = launch(*start, "ringside", "exec", "--", *show).stdout.splitlines()
    lines = launch(*start, sys.executable, "-m", "ringside", script(tmp_path, text)).stdout.splitlines()
    assert sorted(lines) == sorted(f"({cpus}, False) {cpus} {threads}" for cpus in planned)


def test_a_lone_script_that_sees_several_gpus_may_take_any_so_it_is_left_unbound(tmp_path, monkeypatch):
    if not (BUILD / "tests/standins/libnccl.so.2").exists():
        pytest.skip("this build has no stand-ins")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/standins"))
    monkeypatch.setenv("RINGSIDE_DEVICE", "auto")
    monkeypatch.setenv("RINGSIDE_OVERRIDE", "cores=1")
    path = script(tmp_path, "import os; print(len(os.sched_getaffinity(0)))")
    assert launch(sys.executable, "-m", "ringside", path).stdout == launch(sys.executable, path).stdout
    assert launch("env", "STANDIN_GPUS=43", sys.executable, "-m", "ringside", path).stdout == "1\n"


def test_bad_usage_is_refused_before_the_script_runs(tmp_path):
    path = script(tmp_path, "print('ran')")
    for words, cause in [
        ([], "name a script"),
        (["missing.py"], "no script 'missing.py'"),
        (["--hang-timeout", "0", path], "must be positive"),
        (["--report", path, path], "the script"),
        (["--trace", "/proc/trace.json", path], "--trace"),
    ]:
        done = launch(sys.executable, "-m", "ringside", *words, status=2)
        assert cause in done.stderr and not done.stdout
    assert path.read_text() == "print('ran')"


def test_a_script_runs_even_if_the_ranks_cannot_meet(tmp_path, monkeypatch):
    with socket.socket() as taken:
        port = next(port for port in range(15000, 20000) if taken.connect_ex(("127.0.0.1", port)) != 0)
    for name, value in {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("MASTER_PORT", str(port + 5000))
    with socket.create_server(("127.0.0.1", port)):
        done, report = watched(tmp_path, launcher("alone"), script(tmp_path, "print('ran')"))
    assert done.stdout == "ran\n" and f"cannot listen on port {port}" in report["warnings"][0]


def test_scale_watches_a_plain_script_and_leaves_a_trainers_report_alone(tmp_path):
    private = launcher("mpirun")[: launcher("mpirun").index("mpirun")]
    scale = [*private, "ringside", "scale", "--repeats", 1, "--json", "--csv", "out.csv", "--html", "out.html", "--"]
    runs = json.loads(launch(*scale, "python", "-u", DDP, "--no-loader", cwd=tmp_path).stdout)["runs"]
    assert [(one["ranks"], one["global_batch"], one["points_lost"]["input"]) for one in runs] == [
        (1, 8, None),
        (2, 16, None),
    ]
    assert "nan" not in (tmp_path / "out.csv").read_text() + (tmp_path / "out.html").read_text().replace("domin", "")
    runs = json.loads(launch(*scale, "python", SCRIPTS / "failing.py", "none", cwd=tmp_path).stdout)["runs"]
    assert [one["report"]["transport"] for one in runs] == ["none", "shared memory"]


@on_rigs
def test_under_srun(tmp_path):
    start = [rig("mini-slurm"), "srun", "-N", 2, "-n", 2, "env", "GLOO_SOCKET_IFNAME=lo", sys.executable]
    _, report = watched(tmp_path, start, DDP, "--slow", "rank")
    assert (report["samples"], len(report["ranks"])) == (12 * 16, 2)


@on_rigs
def test_across_hosts(tmp_path):
    start = ["env", "RACK_HOSTS=1", rig("two-racks"), "mpirun", "-x", "PYTHONPATH", "-x", "GLOO_SOCKET_IFNAME=eth0"]
    _, report = watched(tmp_path, [*start, sys.executable], DDP, "--slow", "rank")
    assert ([rank["host"] for rank in report["ranks"]], report["slow_rank"]) == (["a1", "b1"], 1)
