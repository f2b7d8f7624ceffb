"""ResNets in and out, against timm and torchvision."""

import json
import shutil

import numpy
import pytest
import timm
import torch
import torchvision
from PIL import Image
from running import largest_gap, logged, logits, order, refusal, ringside, save_arrays
from safetensors.torch import load_file, save_file
from torch.nn import functional
from torch.optim import lr_scheduler


def published():
    return timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()


def timms_images(model, folder):
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    images, labels = zip(*torchvision.datasets.ImageFolder(folder, transform), strict=True)
    return torch.stack(images), torch.tensor(labels)


def test_published_weights_give_timms_logits_and_scores(resnet18, photos, tmp_path):
    model = published()
    images = timms_images(model, photos / "val")[0][::4]
    with torch.no_grad():
        expected = model(images)
    labels = expected.topk(8).indices[torch.arange(16), torch.arange(16) % 8]  # The best class, the second best, ...
    data = save_arrays(tmp_path / "set.npz", images, labels)
    assert largest_gap("ResNet-18's logits", logits(resnet18, data, tmp_path / "logits"), expected) < 1e-4

    scored = ringside("evaluate", "--weights", resnet18, "--data", data, "--global-batch", 5, ranks=2)
    assert scored["loss"] == pytest.approx(functional.cross_entropy(expected, labels).item(), abs=1e-5)
    assert (scored["samples"], scored["accuracy"], scored["metrics"]) == (16, 1 / 8, {"top5_accuracy": 5 / 8})


@pytest.mark.parametrize("size", ["235", "500", "37x91", "300x400"])
def test_bicubic_resizing_is_pillows(photos, tmp_path, size):
    noise = numpy.random.default_rng(0).integers(0, 2, (300, 400, 3), dtype=numpy.uint8) * 255
    photo = Image.open(next((photos / "val").glob("*/*.jpg"))).resize((400, 300))
    numpy.save(tmp_path / "images.npy", numpy.stack([noise, numpy.asarray(photo)]))
    transform = f"resize:{size},bicubic,channels-last"
    ringside("data", "dump", tmp_path / "images.npy", "--transform", transform, "--out", tmp_path / "seen")
    sides = [int(side) for side in size.split("x")]
    resize = torchvision.transforms.Resize(sides, torchvision.transforms.InterpolationMode.BICUBIC)
    expected = numpy.stack([resize(Image.fromarray(noise)), resize(photo)]).astype(int)
    apart = abs(numpy.load(tmp_path / "seen/inputs.npy") - expected)
    assert apart.max() <= 2 and apart.mean() < 0.02


def test_photographs_get_the_preprocessing_of_the_weights(resnet18, photos, tmp_path):
    model = published()
    with torch.no_grad():
        expected = model(timms_images(model, photos / "val")[0])
    ours = logits(resnet18, photos / "val", tmp_path / "logits")
    assert largest_gap("ResNet-18's logits from JPEGs", ours, expected) < 0.05


def test_twenty_steps_match_pytorch_and_the_export_loads_back(resnet18, photos, tmp_path):
    small = tmp_path / "small"
    ringside("data", "dump", photos, "--transform", "resize:64,center-crop:64,normalize", "--out", small)
    images, labels = (torch.from_numpy(numpy.load(small / name)) for name in ("inputs.npy", "targets.npy"))
    start = ringside("train", "--weights", resnet18, "--data", small, "--steps", 0, "--export", tmp_path / "start")
    assert "loaded 120 tensors" in start["said"] and "replaced fc.weight, fc.bias; left out nothing" in start["said"]
    recipe = (
        "--steps 20 --global-batch 32 --optimizer sgd --learning-rate 0.002 --weight-decay 0.05 --label-smoothing 0.1 "
        "--freeze conv1,bn1 --freeze layer1 --no-decay *.bias,*bn* --rate-factor fc=10 "
        "--warmup-epochs 1 --decay cosine --min-learning-rate 0.0005"
    ).split()
    outputs = ["--log", tmp_path / "log", "--export", tmp_path / "tuned"]
    report = ringside("train", "--weights", resnet18, "--data", small, *recipe, *outputs, ranks=2)

    # A network for each rank, since batch norm sees only its own. They share their parameters.
    ranks = [torchvision.models.resnet18(num_classes=8) for _ in range(2)]
    first = load_file(resnet18 / "model.safetensors")
    first |= {name: value for name, value in load_file(tmp_path / "start/model.safetensors").items() if "fc." in name}
    for network in ranks:
        network.load_state_dict(first)
        network.load_state_dict(dict(ranks[0].named_parameters()), strict=False, assign=True)
        for frozen in (network.conv1, network.bn1, network.layer1):
            frozen.requires_grad_(False).eval()
    trained = {name: value for name, value in ranks[0].named_parameters() if value.requires_grad}
    groups = [
        {"params": [value], "weight_decay": 0 if "bn" in name or name.endswith(".bias") else 0.05}
        | {"lr": 0.02 if name.startswith("fc.") else 0.002}
        for name, value in trained.items()
    ]
    optimizer = torch.optim.SGD(groups, momentum=0.9)
    # CosineAnnealingLR has one floor for all groups, so it gives the factor here.
    clock = torch.optim.SGD([torch.zeros(1)], lr=1)
    phases = [lr_scheduler.LinearLR(clock, 1 / 4, total_iters=3), lr_scheduler.CosineAnnealingLR(clock, 16, 0.25)]
    schedule = lr_scheduler.SequentialLR(clock, phases, [4])
    rates = [group["lr"] for group in optimizer.param_groups]
    losses = []
    for shares in order(128, 32, 2, 20):
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * clock.param_groups[0]["lr"]
        outputs = torch.cat([network(images[share]) for network, share in zip(ranks, shares, strict=True)])
        loss = functional.cross_entropy(outputs, labels[shares[0] + shares[1]], label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        clock.step()
        schedule.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2
    assert largest_gap("ResNet-18's losses", logged(tmp_path / "log", "loss"), losses) < 1e-3
    assert 0 <= report["gradient_bytes"] / 4 - sum(value.numel() for value in trained.values()) < 64

    exported = load_file(tmp_path / "tuned/model.safetensors")
    for name, value in ranks[0].state_dict().items():
        assert exported[name].equal(first[name]) == name.startswith(("conv1.", "bn1.", "layer1.")), name
        torch.testing.assert_close(exported[name], value, atol=5e-3, rtol=5e-3)
    network = torchvision.models.resnet18(num_classes=8).eval()
    network.load_state_dict(exported)
    with torch.no_grad():
        ours = logits(tmp_path / "tuned", small, tmp_path / "logits")
        assert largest_gap("the exported ResNet-18's logits", ours, network(images)) < 1e-4


def test_torchvisions_resnet50_loads_from_a_bare_file_in_half_precision(tmp_path):
    torch.manual_seed(0)
    network = torchvision.models.resnet50(num_classes=5)
    images = torch.randn(4, 3, 40, 40)
    with torch.no_grad():
        for _ in range(30):
            network(images)
    tensors = network.half().state_dict()
    save_file({f"module.{name}": value for name, value in tensors.items() if "tracked" not in name}, tmp_path / "w")
    data = save_arrays(tmp_path / "set.npz", images, [0, 1, 2, 1])
    with torch.no_grad():
        expected = network.float().eval()(images)
    assert largest_gap("ResNet-50's logits", logits(tmp_path / "w", data, tmp_path / "logits"), expected) < 1e-4
    assert "the model's is" in refusal("evaluate", "--model", "resnet18", "--weights", tmp_path / "w", "--data", data)


def test_what_would_be_silently_wrong_is_refused(resnet18, photos, tmp_path):
    train = ["train", "--data", photos, "--steps", 0, "--evaluate", "no"]
    copy = shutil.copytree(resnet18, tmp_path / "copy")
    assert "pass it as --weights" in refusal(*train, "--weights", resnet18, "--checkpoint", copy)
    assert "not from an earlier export" in refusal(*train, "--weights", resnet18, "--export", copy)
    assert sorted(path.name for path in copy.iterdir()) == sorted(path.name for path in resnet18.iterdir())
    assert "write '*bias*'" in refusal(*train, "--weights", resnet18, "--no-decay", "bias")
    assert "labels of the data's 8 classes are unknown" in refusal("evaluate", "--weights", resnet18, "--data", photos)
    assert "not a plain resnet50" in refusal(*train, "--weights", resnet18, "--model", "resnet50")
    assert "only GPT-2 has" in refusal(*train, "--weights", resnet18, "--dropout", 0.1)
    unnormalised = ringside(*train, "--weights", resnet18, "--transform", "resize:32x32")
    assert any("the transform has no normalisation" in warning for warning in unnormalised["warnings"])

    config = json.loads((copy / "config.json").read_text())
    config["pretrained_cfg"]["interpolation"] = "lanczos"
    (copy / "config.json").write_text(json.dumps(config))
    assert "lanczos resizing" in refusal(*train, "--weights", copy)
    ringside(*train, "--weights", copy, "--transform", "imagenet-eval")
    (copy / "config.json").write_text(json.dumps(config | {"architecture": "resnetblur18"}))
    assert "resnetblur18" in refusal(*train, "--weights", copy, "--transform", "imagenet-eval")
