"""The Python package: what watching costs, Loader beside the C++ loader and DataLoader, and Trainer beside tuned DDP.

build/references/bin/python bench/package.py
Run it as root after scripts/test, on an otherwise idle machine. It downloads two models from Hugging Face's hub.
"""

import os
import statistics
import sys
from functools import partial
from typing import Any

from harness import PEERS, ROOT, Word, arguments, documents, spread, table, take_turns
from huggingface_hub import snapshot_download
from loader import TRAIN, WORKERS, best_epoch, photos, rate


def torchrun(ranks: int, *words: Word) -> Any:
    """PyTorch's store listens on every interface, so it gets a network with only a loopback."""
    private = ["unshare", "--net", "sh", "-c", 'ip link set lo up && GLOO_SOCKET_IFNAME=lo exec "$@"', "sh"]
    return documents(*private, sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks, *words)[0]


def watching(rounds: int) -> None:
    """Both sides are bound, so that binding's gain does not hide the hooks' cost. DDP has one rank, since waits for a
    second would differ by more than that cost."""
    bound: list[Word] = ["--no-python", ROOT / "build/bin/ringside", "exec", "--", sys.executable]
    rows = []
    for work, width, steps in [("An empty step", 1, 10_000), ("An MLP", 768, 2000)]:
        script: list[Word] = [PEERS / "ddp_step.py", width, steps]
        sides = {"plain": bound, "watched": [*bound, "-m", "ringside"]}
        runs = take_turns({side: partial(torchrun, 1, *words, *script) for side, words in sides.items()}, rounds)
        if len({run["loss"] for side in runs.values() for run in side}) != 1:
            sys.exit("the two sides' losses differ")
        plain, watched = ([run["first"] * 1e6 for run in runs[side]] for side in sides)
        cost, noise = (
            statistics.median((run["first"] - run["second"]) * 1e6 for run in runs[side])
            for side in ("watched", "plain")
        )
        rows.append([work, spread(plain, ",.0f"), spread(watched, ",.0f"), f"{cost:.0f}", f"{noise:.0f}"])
    table(["Microseconds a step", "Plain", "Watched", "Hooks on, less off", "The same with no hooks"], rows)


def loading(rounds: int) -> None:
    sides = {
        "ringside.Loader": partial(rate, sys.executable, PEERS / "python_loader.py", photos(), WORKERS),
        "The C++ loader": partial(best_epoch, photos(), TRAIN),
        "DataLoader": partial(rate, sys.executable, PEERS / "torch_loader.py", photos(), WORKERS),
    }
    speeds = take_turns(sides, rounds)
    own = max(speeds["ringside.Loader"])
    rows = [[side, spread(values, ",.0f", max), f"{own / max(values):.2f}"] for side, values in speeds.items()]
    table(["Side", "Images/s", "ringside.Loader over it"], rows)


def training(rounds: int) -> None:
    rows = []
    for model, name in [("distilgpt2", "distilbert/distilgpt2"), ("resnet18", "timm/resnet18.a1_in1k")]:
        script = PEERS / "published_step.py"
        folder = snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])
        runs = take_turns(
            {side: partial(torchrun, 2, script, model, folder, side) for side in ("ringside", "ddp")}, rounds
        )
        if abs(runs["ringside"][0]["loss"] - runs["ddp"][0]["loss"]) > 1e-2:
            sys.exit(f"the two sides' losses of {model} differ")
        for field, unit, label in [
            ("samples_per_second", 1, "samples/s"),
            ("proportional", 1e6, "MB, proportional"),
            ("resident", 1e6, "MB, resident"),
        ]:
            best = max if unit == 1 else min
            own, ddp = ([run[field] / unit for run in side] for side in runs.values())
            form = ".2f" if unit == 1 else ",.0f"
            rows.append(
                [model, label, spread(own, form, best), spread(ddp, form, best), f"{best(own) / best(ddp):.2f}"]
            )
    table(["Model", "Measure", "Trainer", "DDP", "Ratio"], rows)


if __name__ == "__main__":
    os.environ.update(PYTHONPATH=str(ROOT / "build/python"), RINGSIDE_DEVICE="cpu")
    PARTS = {part.__name__: part for part in (watching, loading, training)}
    chosen = arguments(__doc__, *PARTS)
    for part in chosen.parts:
        PARTS[part](chosen.rounds)
