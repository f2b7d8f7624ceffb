"""What the benchmarks share: running commands, taking turns, and printing tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "bench/peers"
RINGSIDE = ROOT / "build/bin/ringside"
Word = str | Path | int | float
Key = TypeVar("Key")
Value = TypeVar("Value")


def arguments(description: str | None, *parts: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    if parts:
        parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def documents(*command: Word) -> list[Any]:
    """Every JSON document that a command prints."""
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr}")
    return list(json.loads("[" + result.stdout.replace("}\n{", "},{") + "]"))


def mpirun(ranks: int, binding: str = "core") -> list[Word]:
    as_root = ["--allow-run-as-root"] * (os.geteuid() == 0)
    return ["mpirun", "-np", ranks, "--oversubscribe", "--bind-to", binding, *as_root]


def two_racks(hosts_per_rack: int = 2, link_mbit: int = 400, uplink_mbit: int = 200) -> list[Word]:
    """The start of a command that runs on the two-rack rig, which needs root."""
    settings = [f"RACK_HOSTS={hosts_per_rack}", f"RACK_LINK={link_mbit}mbit", f"RACK_UPLINK={uplink_mbit}mbit"]
    return ["env", *settings, "RACK_TIMEOUT=600", ROOT / "tests/rigs/two-racks"]


def take_turns(sides: Mapping[Key, Callable[[], Value]], rounds: int) -> dict[Key, list[Value]]:
    """Alternates the sides, so that a slow spell of the machine falls on them all."""
    results: dict[Key, list[Value]] = {key: [] for key in sides}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for key, side in sides.items():
            results[key].append(side())
    return results


def spread(values: Iterable[float], form: str, best: Callable[[Sequence[float]], float] = min) -> str:
    """The best, with the median in brackets."""
    ordered = sorted(values)
    return f"{best(ordered):{form}} ({statistics.median(ordered):{form}})"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown."""
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(str(cell) for cell in row) + " |")
    print(flush=True)
