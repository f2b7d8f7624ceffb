"""The errors of `ringside predict` against published figures and the two-rack rig, and how long it takes.

python3 bench/predict.py
Run it after scripts/test, on an otherwise idle machine. The rig needs root.
"""

import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from harness import RINGSIDE, ROOT, Word, arguments, documents, spread, table, take_turns, two_racks


def predict(*options: Word) -> Any:
    return documents(RINGSIDE, "predict", "--json", *options)[0]


def cluster_of(row: dict[str, Any]) -> list[Word]:
    options: list[Word] = ["--system", row["system"]]
    for key, form in [
        ("network_gbit", "--network={}Gbit"),
        ("latency_us", "--latency={}us"),
        ("gpus_per_host", "--gpus-per-host={}"),
        ("algorithm", "--algorithm={}"),
    ]:
        options += [form.format(row[key])] if key in row else []
    return options


def published(_rounds: int, _folder: Path) -> None:
    figures = json.loads((ROOT / "tests/tools/predict/published.json").read_text())
    rows = []
    for row in figures["all_reduce"]:
        errors = []
        for mib, microseconds in row["microseconds_by_mib"].items():
            answer = predict(*cluster_of(row), "--gpus", row["gpus"], "--gradient-bytes", f"{mib}M")
            errors.append(f"{mib}: {answer['allreduce_seconds'] * 1e6 / microseconds - 1:+.0%}")
        rows.append([row["table"], row["name"], "fitted" if row["fitted"] else "held out", ", ".join(errors)])
    table(["Table", "All-reduce on", "Use", "MiB: error of the modelled time"], rows)

    rows = []
    for row in figures["training"]:
        speeds = {int(gpus): speed for gpus, speed in row["speed_by_gpus"].items()}
        base = min(speeds)
        modelled = {}
        for gpus in speeds:
            step = row["batch"] / speeds[base] * (base / gpus if row.get("batch_is_global") else 1)
            work = ["--gradient-bytes", row["gradient_bytes"], "--step-seconds", step]
            modelled[gpus] = 100 * predict(*cluster_of(row), "--gpus", gpus, *work)["efficiency"]
        pairs = {
            gpus: (100 * modelled[gpus] / modelled[base], 100 * speed / speeds[base] * base / gpus)
            for gpus, speed in speeds.items()
            if gpus != base
        }
        worst = max((ours - theirs for ours, theirs in pairs.values()), key=abs)
        cells = ", ".join(f"{gpus}: {ours:.1f} / {theirs:.1f}" for gpus, (ours, theirs) in pairs.items())
        rows.append([row["table"], row["name"], "fitted" if row["fitted"] else "held out", cells, f"{worst:+.1f}"])
    table(["Table", "Training", "Use", "GPUs: modelled / published efficiency, %", "Worst, points"], rows)


def rig(rounds: int, folder: Path) -> None:
    fabric, report = folder / "topology.conf", folder / "report.json"
    fabric.write_text("SwitchName=a Nodes=a[1-2]\nSwitchName=b Nodes=b[1-2]\nSwitchName=top Switches=a,b\n")
    alone = documents(RINGSIDE, "train", "--json", "--steps", 200, "--global-batch", 64, "--cores-per-rank", 1)[0]
    report.write_text(json.dumps(alone))

    def all_reduce(launch: list[Word]) -> float:
        command = [*launch, "bench", "allreduce", "--json", "-b", "4M", "-e", "4M", "-n", 1, "--rings", "rank-order"]
        return float(documents(*command)[0]["sizes"][0]["seconds"])

    def step(launch: list[Word]) -> float:
        run = documents(*launch, "train", "--json", "--steps", 6, "--rings", "rank-order")[0]
        return float(run["seconds"] / run["steps"])

    rows = []
    for link, uplink, hosts in [
        (200, 100, "a1,a2,b1,b2"),
        (400, 200, "a1,a2,b1,b2"),
        (1000, 400, "a1,a2,b1,b2"),
        (400, 200, "a1,b1,a2,b2"),
        (400, 800, "a1,b1,a2,b2"),
    ]:
        launch: list[Word] = [*two_racks(2, link, uplink), "mpirun", "-H", hosts, "--map-by", "seq", RINGSIDE]
        cluster: list[Word] = ["--system=cpu", "--gpus=4", f"--network={link}Mbit", f"--uplink={uplink}Mbit"]
        cluster += ["--fabric", fabric, "--hosts", hosts, "--rings=rank-order"]
        modelled = [
            predict(*cluster, "--gradient-bytes=4M")["allreduce_seconds"],
            predict(*cluster, "--report", report)["step_seconds"],
        ]
        runs = take_turns({0: partial(all_reduce, launch), 1: partial(step, launch)}, rounds)
        rows.append([f"{link} / {uplink}", hosts])
        for ours, times in zip(modelled, runs.values(), strict=True):
            rows[-1] += [spread(times, ".3f"), f"{ours:.3f}", f"{ours / statistics.median(times) - 1:+.1%}"]
    columns = ["4 MiB all-reduce, s", "Modelled", "Error", "MLP step, s", "Modelled", "Error"]
    table(["Link / uplink, Mbit/s", "Ring", *columns], rows)


def speed(rounds: int, _folder: Path) -> None:
    def seconds(system: str, gpus: int) -> float:
        start = time.perf_counter()
        work = ["--gradient-bytes=350GB", "--step-seconds=10", "--target=0.9"]
        predict("--system", system, "--gpus", gpus, "--hosts-per-leaf=32", "--oversubscription=2", *work)
        return time.perf_counter() - start

    rows = []
    for system in ("dgx-1v", "dgx-2", "pcie-v100", "dgx-a100", "dgx-h100"):
        runs = take_turns({gpus: partial(seconds, system, gpus) for gpus in (16_384, 16_383)}, rounds)
        rows.append([system, *(spread(times, ".3f") for times in runs.values())])
    table(["System", "16,384 GPUs, s", "16,383 GPUs, s"], rows)


if __name__ == "__main__":
    PARTS = {"published": published, "rig": rig, "speed": speed}
    options = arguments(__doc__, *PARTS)
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            PARTS[part](options.rounds, Path(scratch))
