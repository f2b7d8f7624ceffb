"""The networks on one GPU, beside PyTorch in the same run. Run it with a Python that has PyTorch and torchvision.

speed    A step's time and the peak memory, against peers/gpu_models.py.
replay   A dozen replayed steps against two plain runs, on 1 rank, and with --as-own-host on 2 that share the GPU.
         A third plain run is measured in the same way, to show what chance alone gives.

Each line begins with PASS, MISS (a target) or FAIL (a wrong result).
"""

import argparse
import math
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_data import VOCABULARY, furthest_tensor, make_photos, make_tokens, read_checkpoint
from harness import PEERS, RINGSIDE, Word, documents, mpirun, spread, take_turns


@dataclass
class Race:
    model: str
    batch: int
    steps: int
    peer_mode: str
    peer_name: str
    target: float


RACES = [
    Race("resnet50", 256, 155, "compile+graph", "compiled PyTorch with graphs", 1.15),
    Race("resnet50", 32, 500, "graph", "eager PyTorch in a graph", 1.4),
    Race("gpt2", 16, 100, "compile+graph", "compiled PyTorch with graphs", 1.0),
]
MOST_MEMORY = 1.15
# The target is one spread. Unless runs repeat bit for bit, a third run of the very same path lies a little beyond that
# in a third of the tensors, so a result is called wrong only beyond this many.
WRONG_SPREADS = 2


class Trainer:
    """Runs `ringside train` in bf16, and otherwise on its default path."""

    def __init__(self, ringside: Path, photos: Path, tokens: Path) -> None:
        self.command: list[Word] = [
            ringside,
            "train",
            "--json",
            "--precision=bf16",
            "--evaluate=no",
            "--last-batch=drop",
        ]
        self.data: dict[str, list[Word]] = {
            "resnet50": ["--data", photos, "--transform=imagenet-train"],
            "gpt2": ["--data", tokens, "--sequence-length=1024", "--vocabulary", VOCABULARY],
        }

    def train(self, launcher: list[Word], model: str, *options: Word) -> Any:
        return documents(*launcher, *self.command, "--model", model, *self.data[model], *options)[0]


def say(passed: bool, otherwise: str, text: str) -> None:
    print("PASS" if passed else otherwise, text, flush=True)


def speed(trainer: Trainer, race: Race, rounds: int) -> None:
    optimizer = ["--learning-rate=3e-4"] if race.model == "gpt2" else ["--optimizer=sgd", "--learning-rate=0.01"]
    options: list[Word] = ["--global-batch", race.batch, "--steps", race.steps, *optimizer]
    peer: list[Word] = [sys.executable, PEERS / "gpu_models.py", race.model, race.batch, race.peer_mode]
    results = take_turns(
        {"ours": lambda: trainer.train([], race.model, *options), "peer": lambda: documents(*peer)[0]}, rounds
    )
    name = f"{race.model}, batch {race.batch}"
    report = results["ours"][-1]
    tuned = report["fused"] and report["replayed_steps"] >= race.steps - 3
    finite = all(run["loss"] is not None and math.isfinite(run["loss"]) for side in results.values() for run in side)
    path = f"fused {report['fused']}, {report['replayed_steps']} of {race.steps} steps replayed"
    say(tuned and finite, "FAIL", f"{name}: {path}, loss {report['loss']}")

    ours = [1e3 * race.batch / run["steady_samples_per_second"] for run in results["ours"]]
    theirs = [run["step_ms"] for run in results["peer"]]
    ratio = min(theirs) / min(ours)
    steps = f"{spread(ours, '.2f')} ms a step against {spread(theirs, '.2f')}, input {report['shares']['input']:.0%}"
    say(ratio >= race.target, "MISS", f"{name}: {ratio:.3f} times {race.peer_name} (target {race.target}); {steps}")

    held, peers = report["ranks"][0]["peak_device_bytes"], results["peer"][-1]["peak_bytes"]
    memory = f"peak GPU memory {held / 1e9:.2f} GB, {held / peers:.3f} times the peer's (target {MOST_MEMORY})"
    say(held <= MOST_MEMORY * peers, "MISS", f"{name}: {memory}")


def replay(trainer: Trainer, model: str, launcher: list[Word], ranks: int) -> None:
    batch = ranks * (2 if model == "gpt2" else 16)
    options: list[Word] = [
        "--global-batch",
        batch,
        "--steps=12",
        "--optimizer=sgd",
        "--learning-rate=1e-4",
        "--workers=2",
    ]
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor() as pool:
        folders = [Path(work) / name for name in ("replayed", "plain", "again", "control")]
        runs = [
            pool.submit(trainer.train, launcher, model, *options, "--replay", choice, "--checkpoint", folder)
            for choice, folder in zip(("auto", "off", "off", "off"), folders, strict=True)
        ]
        reports = [run.result() for run in runs]
        replayed, *plain, control = map(read_checkpoint, folders)
        (ratio, tensor), (by_chance, _) = pool.map(lambda run: furthest_tensor(run, *plain), (replayed, control))
    counts = [report["replayed_steps"] for report in reports]
    distance = f"{tensor} is furthest, at {ratio:.2f} times the spread of two plain runs (target 1)"
    distance += f"; a third plain run's is at {by_chance:.2f}"
    right = counts == [9, 0, 0, 0] and ratio <= WRONG_SPREADS
    text = f"{model} on {ranks} rank(s), {counts[0]} steps replayed: {distance}"
    say(right and ratio <= 1, "MISS" if right else "FAIL", text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=["speed", "replay"], default=["speed", "replay"])
    parser.add_argument("--models", nargs="+", choices=["resnet50", "gpt2"], default=["resnet50", "gpt2"])
    parser.add_argument("--ringside", type=Path, default=RINGSIDE)
    parser.add_argument("--photos", type=Path, help="a folder of classes of JPEGs (default: made-up ones)")
    parser.add_argument("--as-own-host", help="gpu-check's shell command that lets a rank share the GPU")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        photos = options.photos or make_photos(Path(work) / "photos")
        trainer = Trainer(options.ringside, photos, make_tokens(Path(work) / "tokens.npy"))
        for model in options.models if "replay" in options.parts else []:
            replay(trainer, model, [], 1)
            if options.as_own_host:
                gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
                replay(trainer, model, [*mpirun(2, "none"), "sh", "-c", options.as_own_host, gpu], 2)
        for race in RACES if "speed" in options.parts else []:
            if race.model in options.models:
                speed(trainer, race, options.rounds)


if __name__ == "__main__":
    main()
