"""Follows the tutorial, and the guides to fine-tuning."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
import timm
import torch
import torchvision
from manual import blocks, commands, for_any_host, shell
from running import BUILD, SOURCE, ringside, run
from safetensors.torch import load_file, save_file

IMAGES = "docs/guides/image-model.md"


def kill_after_a_checkpoint(line, folder):
    command = "exec " + for_any_host(line)
    with subprocess.Popen(["bash", "-c", command], cwd=folder, stderr=subprocess.DEVNULL) as job:
        while not list(folder.glob("saved/step-*")):
            assert job.poll() is None
            time.sleep(0.05)
        for rank in run("pgrep", "--parent", job.pid).stdout.split():
            os.kill(int(rank), signal.SIGKILL)
    assert job.returncode != 0


def test_fine_tuning_a_resnet_learns_the_photographs_and_resumes_exactly(photos, tmp_path):
    download, train, evaluate = commands(IMAGES)
    straight, broken = tmp_path / "straight", tmp_path / "broken"
    straight.mkdir()
    (straight / "photos").symlink_to(photos)
    shell(download, straight)
    shutil.copytree(straight, broken, symlinks=True)

    whole = json.loads(shell(train + " --json", straight).stdout)
    scored = json.loads(shell(evaluate + " --json", straight).stdout)
    print("accuracy by epoch:", [result["accuracy"] for result in whole["evaluations"]])
    assert whole["accuracy"] > 0.9 and scored["accuracy"] > 0.9
    best = next(result for result in whole["evaluations"] if result["step"] == whole["best_step"])
    assert scored["loss"] == pytest.approx(best["loss"], abs=1e-5)

    kill_after_a_checkpoint(train, broken)
    assert not (broken / "tuned").exists()
    done = shell(train + " --json", broken)
    resumed = json.loads(done.stdout)
    assert 0 < resumed["first_step"] < resumed["steps"]
    assert "the checkpoint's are used" in done.stderr
    for key in ("weights_digest", "loss", "evaluations", "best_step"):
        assert resumed[key] == whole[key]
    assert (broken / "tuned/model.safetensors").read_bytes() == (straight / "tuned/model.safetensors").read_bytes()

    # The export as the manual loads it, and as timm does, with the names and the preprocessing that it finds there.
    names = {}
    exec(blocks(IMAGES, "python")[0].replace('"tuned', f'"{straight}/tuned'), names)
    model = timm.create_model(f"local-dir:{straight / 'tuned'}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    data = torchvision.datasets.ImageFolder(photos / "val", transform)
    assert model.pretrained_cfg["label_names"] == data.classes
    with torch.no_grad():
        images = torch.stack([image for image, _ in data])
        for network in (model, names["model"].eval()):
            loss = torch.nn.functional.cross_entropy(network(images), torch.tensor(data.targets))
            assert loss.item() == pytest.approx(scored["loss"], abs=2e-3)

    # Another tool's order of the same classes.
    tensors = load_file(straight / "tuned/model.safetensors")
    save_file(
        tensors | {name: tensors[name].flip(0) for name in ("fc.weight", "fc.bias")}, broken / "model.safetensors"
    )
    config = json.loads((straight / "tuned/config.json").read_text())
    (broken / "config.json").write_text(json.dumps(config | {"label_names": data.classes[::-1]}))
    reordered = ["--weights", broken, "--data", photos]
    assert ringside("evaluate", *reordered)["loss"] == pytest.approx(scored["loss"], abs=1e-5)
    assert ringside("train", *reordered, "--steps", 0)["evaluation_loss"] == pytest.approx(scored["loss"], abs=1e-5)

    # Some of the classes, whose places among the folders are not their labels.
    for name in data.classes[-2:]:
        shutil.copytree(photos / "val" / name, tmp_path / "some" / name)
    assert ringside("evaluate", "--weights", straight / "saved", "--data", tmp_path / "some")["accuracy"] > 0.8


def test_fine_tuning_gpt2_lowers_its_perplexity(tmp_path):
    (tmp_path / "examples").symlink_to(SOURCE / "examples")
    (tmp_path / "book.txt").write_text("The rank waits for the ring, and the ring waits for the slowest rank.\n" * 200)
    download, tokenize, train = commands("docs/guides/gpt2.md")
    shell(download, tmp_path)
    shell(tokenize, tmp_path)
    before = ringside("evaluate", "--weights", tmp_path / "distilgpt2", "--data", tmp_path / "tokens")
    shell(train + " --steps 3", tmp_path)
    after = ringside("evaluate", "--weights", tmp_path / "tuned-gpt2", "--data", tmp_path / "tokens")
    assert after["metrics"]["perplexity"] < before["metrics"]["perplexity"]


def test_the_api_fine_tunes_too(resnet18, photos, tmp_path):
    folders = [tmp_path / "saved", tmp_path / "tuned"]
    run("mpirun", "--oversubscribe", "-np", 2, BUILD / "examples/fine_tune", resnet18, photos, *folders)
    assert ringside("evaluate", "--weights", tmp_path / "tuned", "--data", photos)["accuracy"] > 0.8


def test_the_tutorial(tmp_path):
    _build, *steps = blocks("docs/tutorial.md", "sh")
    said = shell("".join(steps), tmp_path).stdout
    _mlp, tuned, exported = re.findall(r"\b[Aa]ccuracy +([0-9.]+)%", said)
    assert tuned == exported and float(tuned) > 80
    assert (tmp_path / "seen/contact-sheet.png").exists() and (tmp_path / "report.html").exists()
    assert [run["ranks"] for run in json.loads((tmp_path / "scaling.json").read_text())["runs"]] == [1, 2]
