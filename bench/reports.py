"""What the watchdog, the accounting and a checkpoint cost, and how well the report's promised gains hold.

python3 bench/reports.py
It also makes the checks that need a real clock, and fails on a wrong verdict, on lost time or on a skewed trace.
Run it as root after scripts/test, on an otherwise idle machine.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import RINGSIDE, ROOT, Word, arguments, documents, mpirun, spread, table, two_racks

PLANTED = ROOT / "build/tests/planted"


def watchdog_share() -> float:
    """The processor time of a rank's watchdog thread, over three seconds of training."""
    command = [*mpirun(2), RINGSIDE, "train", "--device=cpu", "--epochs", 1000]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as job:
        time.sleep(2)
        rank = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()[0]
        (thread,) = (
            task for task in Path(f"/proc/{rank}/task").iterdir() if (task / "comm").read_text() == "watchdog\n"
        )
        before = int((thread / "schedstat").read_text().split()[0])
        time.sleep(3)
        nanoseconds = int((thread / "schedstat").read_text().split()[0]) - before
        job.terminate()
    return nanoseconds / 3e9


def save_stall(folder: Path) -> tuple[float, float, float]:
    """Seconds between two steps with a save and of a plain copy of as many bytes, and what the save adds in all."""
    options: list[Word] = [
        "--model",
        "resnet18",
        "--global-batch",
        16,
        "--steps",
        12,
        "--evaluate=no",
        "--checkpoint-steps",
        6,
    ]
    documents(*mpirun(2), RINGSIDE, "train", "--json", *options, "--checkpoint", folder, "--trace", folder / "trace")
    spans = {
        (event["name"], event["args"]["step"]): event
        for event in json.loads((folder / "trace").read_text())["traceEvents"]
        if event["ph"] == "X" and event["pid"] == 1
    }
    ends = {step: spans["optimizer", step]["ts"] + spans["optimizer", step]["dur"] for step in range(1, 13)}
    usual = statistics.median(ends[step + 1] - ends[step] for step in range(1, 6))
    size = sum(file.stat().st_size for file in (folder / "step-000000006").iterdir())
    source, target = memoryview(bytearray(b"x") * size), memoryview(bytearray(b"y") * size)
    start = time.perf_counter()
    target[:] = source
    return (
        (spans["compute", 7]["ts"] - ends[6]) / 1e6,
        time.perf_counter() - start,
        (ends[12] - ends[6] - 6 * usual) / 1e6,
    )


def costs(rounds: int) -> None:
    def median_step(*command: Word) -> float:
        return float(documents(*mpirun(1), *command)[0]["step_seconds"]["median"])

    empty = [median_step(PLANTED, "steps=20000", "compute_ms=0", "floats=1") for _ in range(rounds)]
    mlp = median_step(RINGSIDE, "train", "--json", "--device=cpu", "--global-batch=128", "--steps=200", "--evaluate=no")
    saves = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            saves.append(save_stall(Path(folder)))
    stall, copy, total = (spread((1e3 * seconds for seconds in column), ".0f") for column in zip(*saves, strict=True))
    table(
        ["Cost", "Measured"],
        [
            ["The watchdog's thread", spread([watchdog_share() for _ in range(min(rounds, 2))], ".3%")],
            [
                "A whole step of an empty model, with its accounting, against the MLP's",
                spread((seconds / mlp for seconds in empty), ".2%"),
            ],
            ["The stall at a save of ResNet-18 with AdamW, ms", stall],
            ["A plain copy of as many bytes, ms", copy],
            ["All that the save adds, with its writer on the rank's one core, ms", total],
        ],
    )


def gains(_rounds: int) -> None:
    thin: list[Word] = [*two_racks(1, 400, 200), "mpirun"]
    wide: list[Word] = [*two_racks(1, 40_000, 40_000), "mpirun"]
    # Each case has a name, how its verdict and advice start, a launcher, and the plan with and without the bottleneck.
    cases: list[tuple[str, str, list[Word], list[Word], list[Word]]] = [
        ("Slow storage", "input: reading", mpirun(2), ["read_ms=50"], []),
        ("Slow decoding", "input: decoding", mpirun(2), ["decode_ms=50"], []),
        ("Slow copy", "copy: ", mpirun(1, "none"), ["input_bytes=600e6"], []),
        ("A thin link", "communication: ", thin, ["floats=250000"], ["floats=250000"]),
        ("One slow rank", "straggler: rank 1 ", mpirun(2), ["slow_ms=30"], []),
        ("None", "compute: ", mpirun(2), [], []),
    ]
    rows = []
    for name, expected, launcher, planted, mended in cases:
        before = documents(*launcher, PLANTED, "compute_ms=20", *planted)[0]
        after = documents(*(wide if launcher is thin else launcher), PLANTED, "compute_ms=20", *mended)[0]
        verdict = before["verdict"]
        if not f"{verdict}: {before['advice']}".startswith(expected):
            sys.exit(f"{name} got the verdict {verdict}: {before['advice']}")
        if abs(before["seconds"] / before["wall_seconds"] - 1) > 0.03:
            sys.exit(f"{name} took {before['wall_seconds']} s, of which the report accounts for {before['seconds']}")
        gain = after["samples_per_second"] / before["samples_per_second"]
        rows.append(
            [
                name,
                verdict,
                f"{before['expected_gain']:.2f}",
                f"{gain:.2f}",
                f"{before['expected_gain'] / gain - 1:+.0%}",
            ]
        )
    table(["Planted", "Verdict", "Promised gain", "Gain without it", "Error"], rows)


def clocks(_rounds: int) -> None:
    """Checks that a trace shows no rank two steps ahead of another whose clock differs by an hour."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.json"
        train: list[Word] = [RINGSIDE, "train", "--json", "--device=cpu", "--steps=5", "--trace", trace]
        documents(*mpirun(1), *train, ":", "-np", 1, "unshare", "--time", "--fork", "--monotonic", 3600, *train)
        events = json.loads(trace.read_text())["traceEvents"]
    spans = {(event["pid"], event["args"]["step"]): event for event in events if event["name"] == "compute"}
    for first, then in [(1, 2), (2, 1)]:
        microseconds = spans[first, 2]["ts"] + spans[first, 2]["dur"] - spans[then, 4]["ts"]
        if microseconds > 20e3:
            sys.exit(f"the trace has the ranks' clocks at least {microseconds / 1e3:.0f} ms apart")


if __name__ == "__main__":
    PARTS = {"costs": costs, "gains": gains, "clocks": clocks}
    chosen = arguments(__doc__, *PARTS)
    for part in chosen.parts:
        PARTS[part](chosen.rounds)
