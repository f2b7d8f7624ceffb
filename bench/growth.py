"""How time and memory grow from a usual input to ten times as much. loader.py and fabric.py have their own inputs.

python3 bench/growth.py
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import RINGSIDE, Word, arguments, table

# Each makes an input of `times` the usual size. It gives the command, and a field of its result with the right value.
Case = tuple[list[Word], str, int]


def machine(folder: Path, times: int) -> Case:
    file = folder / f"host-{times}.xml"
    shape = f"pack:{2 * times} node:2 l3:4 core:8 pu:2"
    subprocess.run(["lstopo-no-graphics", "--force", "--input", shape, file], check=True)
    return ["plan", "--machine", file, "--ranks", 8 * times], "ranks", 8 * times


def text(folder: Path, times: int) -> Case:
    file = folder / f"text-{times}.txt"
    file.write_bytes(b"sixteen letters\n" * (8 * 100_000 * times) + b".")
    return ["data", "check", file], "samples", 100_000 * times


def steps(folder: Path, times: int) -> Case:
    count = 200 * times
    options: list[Word] = ["--cores-per-rank", 1, "--log", folder / "log", "--trace", folder / "trace.json"]
    return ["train", "--data", "synthetic", "--global-batch", 32, "--steps", count, *options], "steps", count


def weights(folder: Path, times: int) -> Case:
    saved = tempfile.mkdtemp(dir=folder)
    return ["train", "--data", f"synthetic:shape={4000 * times}", "--steps", 2, "--checkpoint", saved], "steps", 2


def gpus(_: Path, times: int) -> Case:
    job: list[Word] = ["--gradient-bytes", "14GB", "--step-seconds", 1, "--hosts-per-leaf", 32, "--target", "90%"]
    return ["predict", "--system", "dgx-h100", "--gpus", 16_384 * times, *job], "gpus", 16_384 * times


def measure(command: list[Word], field: str, expected: int) -> tuple[float, float]:
    """Seconds, and the peak of resident megabytes."""
    with tempfile.NamedTemporaryFile("r") as peak:
        words = [str(word) for word in ["/usr/bin/time", "-f", "%M", "-o", peak.name, RINGSIDE, *command, "--json"]]
        start = time.monotonic()
        output = subprocess.run(words, capture_output=True, check=True).stdout
        seconds = time.monotonic() - start
        value = json.loads(output)[field]
        if (len(value) if isinstance(value, list) else value) != expected:
            sys.exit(f"{' '.join(words)} gave the wrong {field}")
        return seconds, int(peak.read()) * 1024 / 1e6


def planning(folder: Path, rounds: int) -> None:
    """More ranks on the same host. It is so quick that only CPU time shows its growth."""

    def cpu_seconds(command: list[Word], ranks: int) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        measure([*command, "--ranks", ranks], "ranks", ranks)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    counts = (8, 80, 512)
    rows = []
    for times in (1, 10):
        command = machine(folder, times)[0]
        least = [min(cpu_seconds(command, ranks) for _ in range(rounds)) for ranks in counts]
        rows.append([f"{256 * times:,} CPUs", *(f"{seconds:.3f}" for seconds in least)])
    table(["CPU seconds to plan on", *(f"{ranks} ranks" for ranks in counts)], rows)


def main() -> None:
    rounds = arguments(__doc__).rounds
    os.environ["RINGSIDE_DEVICE"] = "cpu"
    cases: dict[str, Callable[[Path, int], Case]] = {
        "Planning 8 ranks on 256 CPUs": machine,
        "Checking 13 MB of text": text,
        "200 steps, with metrics and a trace": steps,
        "Training and saving 2.3 million weights": weights,
        "Predicting for 16,384 GPUs": gpus,
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            usual, large = (min(measure(*case(Path(folder), times)) for _ in range(rounds)) for times in (1, 10))
            rows.append([name, f"{usual[0]:.3f}", f"{large[0]:.3f}", f"{usual[1]:.0f}", f"{large[1]:.0f}"])
        table(["Usual input", "Seconds", "At ten times", "Resident MB", "At ten times"], rows)
        planning(Path(folder), rounds)


if __name__ == "__main__":
    main()
