"""ResNet-18 and the tiny GPT on 2 ranks: beside Python's DDP, and beside reducing after backward between two racks.

build/wheels/bin/python bench/models.py
Run it as root after scripts/test, with a Python that has torchvision and the PyTorch that Ringside was built with.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from harness import PEERS, RINGSIDE, Word, arguments, documents, mpirun, spread, table, take_turns, two_racks

STEPS = 20
TEXT = "/usr/share/common-licenses/GPL-3"
# Each model's batch for one rank, and its other options.
MODELS: dict[str, tuple[int, list[Word]]] = {
    "resnet18": (64, []),
    "gpt2-tiny": (16, ["--data", TEXT, "--sequence-length", 128, "--bucket-size", "256K"]),
}


def train(model: str, *launcher: Word) -> Any:
    batch, options = MODELS[model]
    command: list[Word] = [
        RINGSIDE,
        "train",
        "--json",
        "--device=cpu",
        "--cores-per-rank=1",
        "--evaluate=no",
        "--model",
        model,
    ]
    report = documents(*launcher, *command, "--steps", STEPS, "--global-batch", 2 * batch, *options)[0]
    if not math.isfinite(report["loss"]) or len({rank["weights_digest"] for rank in report["ranks"]}) != 1:
        sys.exit(f"{model} did not train soundly")
    return report


def speed(model: str, *launcher: Word) -> float:
    report = train(model, *launcher)
    return float(report["global_batch"] / report["step_seconds"]["median"])


def one_host(rounds: int) -> None:
    rows = []
    for model, (batch, _) in MODELS.items():
        parameters = train(model, *mpirun(2))["parameters"]

        def ddp(model: str = model, batch: int = batch, parameters: int = parameters) -> float:
            report = documents(*mpirun(2), sys.executable, PEERS / "ddp_models.py", model, batch, STEPS, TEXT)[0]
            if report["parameters"] != parameters:
                sys.exit(f"the two sides' {model} differ")
            return float(report["samples_per_second"])

        sides: dict[str, Callable[[], float]] = {"own": partial(speed, model, *mpirun(2)), "ddp": ddp}
        runs = take_turns(sides, rounds)
        rows.append(
            [
                model,
                *(spread(values, ".1f", max) for values in runs.values()),
                f"{max(runs['own']) / max(runs['ddp']):.2f}",
            ]
        )
    table(["Samples/s", "Ringside", "DDP", "Ratio"], rows)


def racks(rounds: int) -> None:
    rows = []
    for model in MODELS:
        report = train(model, *mpirun(2))
        backward = 2 / 3 * report["shares"]["compute"] * report["step_seconds"]["median"]
        mbit = round(report["gradient_bytes"] * 8e-6 / (backward / 2))
        # The rig's hosts share two cores, so each is given one.
        own_core = ["sh", "-c", 'exec taskset -c "$OMPI_COMM_WORLD_RANK" "$@"', "sh"]
        launch: list[Word] = [*two_racks(1, 10 * mbit, mbit), "mpirun"]
        sides = {
            setting: partial(speed, model, *launch, "-x", f"RINGSIDE_OVERRIDE=overlap={setting}", *own_core)
            for setting in ("on", "off")
        }
        runs = take_turns(sides, rounds)
        rows.append(
            [
                model,
                mbit,
                *(spread(values, ".1f", max) for values in runs.values()),
                f"{max(runs['on']) / max(runs['off']):.2f}",
            ]
        )
    table(["Samples/s", "Uplink, Mbit/s", "During backward", "After backward", "Ratio"], rows)


if __name__ == "__main__":
    PARTS = {"one-host": one_host, "racks": racks}
    chosen = arguments(__doc__, *PARTS)
    for part in chosen.parts:
        PARTS[part](chosen.rounds)
