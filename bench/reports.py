"""What the watchdog, the accounting and a checkpoint cost.

python3 bench/reports.py
It also fails if a trace does not align the ranks' clocks.
Run it as root after scripts/test, on an otherwise idle machine.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import RINGSIDE, ROOT, Word, arguments, documents, mpirun, spread, table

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
    PARTS = {"costs": costs, "clocks": clocks}
    chosen = arguments(__doc__, *PARTS)
    for part in chosen.parts:
        PARTS[part](chosen.rounds)
