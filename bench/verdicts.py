"""Plants causes of slowness, and checks the report's verdict and its promised gain against removing each.

python bench/verdicts.py
Each cause has five seeded variants. A verdict is that of a variant's first run. Gains compare the best of the rounds.
Run it as root after scripts/test, on an otherwise idle machine with two cores or more, with NumPy and Pillow.
"""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness import RINGSIDE, ROOT, Word, arguments, documents, mpirun, table, take_turns, two_racks
from PIL import Image

VARIANTS = 5
LEAST_RIGHT = 0.96
GAIN_TOLERANCE = 0.2
CPUS = sorted(os.sched_getaffinity(0))[:2]
Run = Callable[[], Any]


@dataclass
class Variant:
    planted: Run
    mended: Run
    slow_rank: int | None = None


def sleeper(*plan: Word, launcher: list[Word] | None = None) -> Run:
    """Two ranks of a model that sleeps, as one on a GPU takes time but no core."""
    return lambda: documents(*(launcher or mpirun(2)), ROOT / "build/tests/planted", *plan)[0]


def mlp(*options: Word, ranks: int = 1, batch: int = 256, steps: int = 120, prefix: tuple[Word, ...] = ()) -> Run:
    """`ringside train` with one core for each rank."""
    size: list[Word] = ["--global-batch", ranks * batch, "--steps", steps, "--last-batch=drop"]
    command: list[Word] = [RINGSIDE, "train", "--json", "--device=cpu", "--evaluate=no", *size, *options]
    launcher = mpirun(ranks) if ranks > 1 else ["taskset", "-c", CPUS[0]]
    return lambda: documents(*prefix, *launcher, *command)[0]


def slow_storage(dice: random.Random, _work: Path) -> Variant:
    step = f"compute_ms={dice.randint(10, 20)}"
    return Variant(sleeper(step, f"read_ms={dice.randint(28, 50)}"), sleeper(step))


def slow_decoding(dice: random.Random, work: Path) -> Variant:
    """JPEGs, against arrays of the size that they are shrunk to."""
    side = dice.randint(64, 160)
    noise = np.random.default_rng(side).integers(256, size=(side, side, 3), dtype=np.uint8)
    Image.fromarray(noise).save(work / "photo.jpg", quality=90)
    for number in range(1024):
        (work / "photos" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        os.link(work / "photo.jpg", work / "photos" / str(number % 2) / f"{number}.jpg")
    photos = mlp("--data", work / "photos", "--transform=resize:16x16", steps=30)
    return Variant(photos, mlp("--data=synthetic:shape=3x16x16,classes=2"))


def busy_core(dice: random.Random, _work: Path) -> Variant:
    ranks = dice.randint(1, 2)
    victim = dice.randrange(ranks)
    hogs = dice.randint(1, 2)

    def beside_hogs() -> Any:
        with ExitStack() as stack:
            for _ in range(hogs):
                hog = subprocess.Popen(["taskset", "-c", str(CPUS[victim]), "sh", "-c", "while :; do :; done"])
                stack.enter_context(hog)
                stack.callback(hog.kill)
            return mlp(ranks=ranks)()

    return Variant(beside_hogs, mlp(ranks=ranks), victim if ranks > 1 else None)


@contextmanager
def quota_of(cpus: float) -> Iterator[Path]:
    """A new control group, in either version."""
    top = Path("/sys/fs/cgroup")
    unified = (top / "cgroup.controllers").exists()
    group = (top if unified else top / "cpu") / f"ringside-bench-{os.getpid()}"
    group.mkdir()
    try:
        (group / ("cpu.max" if unified else "cpu.cfs_quota_us")).write_text(str(round(cpus * 100_000)))
        yield group
    finally:
        group.rmdir()


def cpu_quota(dice: random.Random, _work: Path) -> Variant:
    ranks = dice.randint(1, 2)
    cpus = ranks * dice.uniform(0.3, 0.7)

    def under_quota() -> Any:
        with quota_of(cpus) as group:
            return mlp(ranks=ranks, prefix=("sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "cgroup.procs"))()

    return Variant(under_quota, mlp(ranks=ranks))


def slow_rank(dice: random.Random, _work: Path) -> Variant:
    step, rank = f"compute_ms={dice.randint(10, 20)}", dice.randrange(2)
    return Variant(sleeper(step, f"rank={rank}", f"slow_ms={dice.randint(10, 30)}"), sleeper(step), rank)


def thin_link(dice: random.Random, _work: Path) -> Variant:
    plan = [f"compute_ms={dice.randint(20, 30)}", f"floats={dice.randint(150_000, 300_000)}"]
    thin, wide = two_racks(1, 400, dice.randint(100, 250)), two_racks(1, 40_000, 40_000)
    return Variant(sleeper(*plan, launcher=[*thin, "mpirun"]), sleeper(*plan, launcher=[*wide, "mpirun"]))


def tiny_batches(dice: random.Random, _work: Path) -> Variant:
    return Variant(mlp(batch=dice.randint(1, 12), steps=1000), mlp(batch=1024, steps=40))


def frequent_checkpoints(dice: random.Random, work: Path) -> Variant:
    ranks, every = dice.randint(1, 2), dice.randint(1, 3)

    def saving() -> Any:
        return mlp("--checkpoint", tempfile.mkdtemp(dir=work), "--checkpoint-steps", every, ranks=ranks)()

    return Variant(saving, mlp(ranks=ranks))


def slow_user_code(dice: random.Random, _work: Path) -> Variant:
    step = f"compute_ms={dice.randint(10, 20)}"
    return Variant(sleeper(step, f"program_ms={dice.randint(28, 50)}"), sleeper(step))


def nothing(dice: random.Random, _work: Path) -> Variant:
    run = dice.choice([mlp(batch=dice.choice([256, 512])), sleeper(f"compute_ms={dice.randint(10, 20)}")])
    return Variant(run, run)


# Each cause's variants, and the verdict and cause that its report must give.
CAUSES: dict[str, tuple[Callable[[random.Random, Path], Variant], str, str]] = {
    "storage": (slow_storage, "input", "storage"),
    "decoding": (slow_decoding, "input", "decoding"),
    "busy-core": (busy_core, "contention", "shared cores"),
    "quota": (cpu_quota, "contention", "CPU quota"),
    "slow-rank": (slow_rank, "straggler", "slow rank"),
    "thin-link": (thin_link, "communication", "links"),
    "tiny-batches": (tiny_batches, "other", "small batches"),
    "checkpoints": (frequent_checkpoints, "other", "checkpoints"),
    "user-code": (slow_user_code, "other", "program"),
    "nothing": (nothing, "compute", "model"),
}


def try_variant(name: str, seed: int, rounds: int) -> tuple[bool, float, float]:
    """Whether the verdict is right, the gain that was promised, and the gain that removing the cause gave."""
    make, verdict, cause = CAUSES[name]
    with tempfile.TemporaryDirectory() as work:
        variant = make(random.Random(f"{name} {seed}"), Path(work))
        reports = take_turns({"planted": variant.planted, "mended": variant.mended}, rounds)
    first = reports["planted"][0]
    if abs(first["seconds"] / first["wall_seconds"] - 1) > 0.03:
        sys.exit(f"{name} took {first['wall_seconds']} s, of which the report accounts for {first['seconds']}")
    planted, mended = (max(runs, key=lambda report: report["steady_samples_per_second"]) for runs in reports.values())
    gain = mended["steady_samples_per_second"] / planted["steady_samples_per_second"]
    promise = planted["expected_gain"]
    print(f"{name} {seed}: {first['verdict']}, {first['cause']}; {promise:.2f} for {gain:.2f}", file=sys.stderr)
    is_right = (first["verdict"], first["cause"], first["slow_rank"]) == (verdict, cause, variant.slow_rank)
    return is_right, promise, gain


def main() -> None:
    options = arguments(__doc__, *CAUSES)
    rows, right, close = [], 0, 0
    for name in options.parts:
        tried = [try_variant(name, seed, options.rounds) for seed in range(VARIANTS)]
        verdicts, promised, gains = zip(*tried, strict=True)
        errors = [promise / gain - 1 for promise, gain in zip(promised, gains, strict=True)]
        right += sum(verdicts)
        close += sum(abs(error) <= GAIN_TOLERANCE for error in errors)
        expected = ": ".join(CAUSES[name][1:])
        ranges = f"{min(gains):.2f} to {max(gains):.2f}", f"{min(errors):+.0%} to {max(errors):+.0%}"
        rows.append([name, expected, sum(verdicts), *ranges])
    table(["Planted", "Verdict", f"Right, of {VARIANTS}", "Gain without it", "Error of the promised gain"], rows)
    count = VARIANTS * len(rows)
    print(f"{right} of {count} verdicts are right, and {close} promised gains are within {GAIN_TOLERANCE:.0%}.")
    if right < LEAST_RIGHT * count:
        sys.exit("too many verdicts are wrong")
    if close < count:
        sys.exit("a promised gain is too far from the real one")


if __name__ == "__main__":
    main()
