import pathlib
import random

import pytest
from huggingface_hub import snapshot_download
from PIL import Image


def download(name):
    return pathlib.Path(snapshot_download(name, allow_patterns=["config.json", "model.safetensors", "tokenizer*.json"]))


@pytest.fixture(scope="session")
def resnet18():
    return download("timm/resnet18.a1_in1k")


@pytest.fixture(scope="session")
def distilgpt2():
    return download("distilbert/distilgpt2")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A class for each of eight of Debian's photographs: 16 random cuts of it in train/, and 8 others in val/."""
    root = tmp_path_factory.mktemp("data") / "photos"
    draw = random.Random(0)
    for path in sorted(pathlib.Path("/usr/share/backgrounds/mate/nature").glob("*.jpg"))[:8]:
        photo = Image.open(path).convert("RGB")
        for number in range(24):
            width = draw.randint(photo.height // 3, photo.height)
            height = width * draw.choice([3, 4]) // 4
            left, top = draw.randint(0, photo.width - width), draw.randint(0, photo.height - height)
            folder = root / ("train" if number < 16 else "val") / path.stem
            folder.mkdir(parents=True, exist_ok=True)
            cut = photo.resize((400, 400 * height // width), box=(left, top, left + width, top + height))
            cut.save(folder / f"{number:02}.jpg", quality=92)
    return root
