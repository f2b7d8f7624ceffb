"""Follows the guides for PyTorch's users."""

import json
import re
import sys

import pytest
from launching import launch, launcher
from manual import blocks, commands, shell
from running import SOURCE


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "examples").symlink_to(SOURCE / "examples")
    return tmp_path


@pytest.mark.parametrize("page", ["README.md", "docs/guides/migrating.md"])
def test_the_code_comes_from_the_examples(page):
    examples = "".join(path.read_text() for path in (SOURCE / "examples/python").glob("*.py"))
    assert all(block in examples for block in blocks(page, "python"))


def test_the_smallest_program():
    assert "235 steps, 60000 samples" in launch(*launcher("torchrun"), SOURCE / "examples/python/smallest.py").stdout


def test_watching_a_script(checkout):
    watch, page, scale = commands("docs/guides/slow-script.md")
    shell(f"{watch}\n{page}", checkout)
    report = json.loads((checkout / "run.json").read_text())
    assert (report["steps"], report["samples"]) == (79, 20_000)
    assert all(share is not None for share in report["shares"].values())
    assert "<svg" in (checkout / "run.html").read_text()
    assert "efficiency" in shell(scale, checkout).stdout


def test_the_trainer_learns_and_resumes(checkout):
    (train,) = commands("docs/guides/migrating.md")
    assert float(re.search(r"Accuracy +([0-9.]+)% of 10000", shell(train, checkout).stdout)[1]) > 85
    assert "after resuming at step 705" in launch(sys.executable, train.split()[-1], cwd=checkout).stdout
