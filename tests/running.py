"""Runs Ringside for the tests that pytest runs."""

import json
import os
import pathlib
import subprocess

import numpy
import torch

BUILD = pathlib.Path(os.environ["RINGSIDE_BUILD"])
SOURCE = pathlib.Path(__file__).parents[1]


def run(*words, status=0, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


def ringside(*words, ranks=1):
    """The command's JSON, and under "said" its messages."""
    done = run(*(["mpirun", "--oversubscribe", "-np", ranks] if ranks > 1 else []), "ringside", *words, "--json")
    return json.loads(done.stdout) | {"said": done.stderr}


def refusal(*words):
    return run("ringside", *words, status=2).stderr


def save_arrays(path, inputs, targets):
    numpy.savez(path, x=numpy.asarray(inputs), y=numpy.asarray(targets))
    return path


def logits(weights, data, out):
    run(BUILD / "tests/print_logits", weights, data, out)
    return torch.from_numpy(numpy.fromfile(out, dtype=numpy.float32))


def order(samples, global_batch, ranks, steps):
    """For each step, each rank's samples."""
    return json.loads(run(BUILD / "tests/print_order", samples, global_batch, ranks, steps).stdout)


def logged(folder, key):
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return [line[key] for line in lines if key in line]


def largest_gap(name, ours, theirs):
    """It is printed too, for docs/benchmarks.md."""
    ours, theirs = (torch.as_tensor(values, dtype=torch.float64).flatten() for values in (ours, theirs))
    assert ours.shape == theirs.shape
    gap = (ours - theirs).abs().max().item()
    print(f"{name}: {gap:.1e}")
    return gap
