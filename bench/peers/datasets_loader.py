"""Hugging Face's datasets under a DataLoader. Prints images per second, the best of three epochs.

python datasets_loader.py SAVED_FOLDER WORKERS torchvision|pillow
It maps Arrow files, which is also what it does with Parquet, after load_dataset has converted that. The last
word says what decodes and resizes the images. Left to itself, datasets uses Pillow.
"""

import io
import json
import sys
import time
from typing import Any

import PIL.Image
import torch
from datasets import Image, load_from_disk
from table_work import BATCH, DEVIATION, MEAN, epoch, transform
from torchvision import transforms

PILLOW_STEPS = transforms.Compose(
    [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, DEVIATION, inplace=True),
    ]
)


def with_pillow(jpeg: bytes) -> Any:
    return PILLOW_STEPS(PIL.Image.open(io.BytesIO(jpeg)))


load = {"torchvision": transform, "pillow": with_pillow}[sys.argv[3]]


def prepare(rows: dict[str, Any]) -> dict[str, Any]:
    return {
        "image": [load(image["bytes"]) for image in rows["image"]],
        "label": rows["label"],
        "number": [int(image["path"].removesuffix(".jpg")) for image in rows["image"]],
    }


data = load_from_disk(sys.argv[1]).cast_column("image", Image(decode=False))
data.set_transform(prepare)
loader = torch.utils.data.DataLoader(data, BATCH, shuffle=True, num_workers=int(sys.argv[2]), persistent_workers=True)
seconds = []
for _ in range(3):
    start = time.perf_counter()
    seconds.append(epoch(loader, len(data)) - start)
print(json.dumps({"samples_per_second": len(data) / min(seconds)}))
