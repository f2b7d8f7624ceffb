"""What the peers of tables.py share: the order of the photographs, the transform, and a checked epoch."""

import random
import time
from pathlib import Path
from typing import Any

import torch
from torchvision.io import decode_jpeg
from torchvision.transforms import v2

BATCH = 64
MEAN = [0.485, 0.456, 0.406]
DEVIATION = [0.229, 0.224, 0.225]

# Decoding to a tensor and resizing it as bytes takes less CPU time than going through Pillow.
STEPS = v2.Compose(
    [
        v2.RandomResizedCrop(224),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, DEVIATION, inplace=True),
    ]
)


def shuffled(folder: Path) -> list[tuple[Path, int]]:
    """The files of make_photos.py, whose names are their numbers, with their labels."""
    samples = [(path, int(path.parent.name.removeprefix("class"))) for path in sorted(folder.glob("*/*.jpg"))]
    random.Random(0).shuffle(samples)
    return samples


def transform(jpeg: bytes) -> Any:
    return STEPS(decode_jpeg(torch.frombuffer(bytearray(jpeg), dtype=torch.uint8), "RGB"))


def epoch(loader: Any, count: int) -> float:
    """The time of the last batch by perf_counter, so that the workers' exit is not timed."""
    seen: list[int] = []
    for batch in loader:
        assert batch["image"].shape[1:] == (3, 224, 224) and len(batch["label"]) == len(batch["image"])
        seen += batch["number"].tolist()
        end = time.perf_counter()
    assert sorted(seen) == list(range(count)), "not every sample was seen once"
    return end
