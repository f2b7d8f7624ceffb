"""Hugging Face's datasets under a DataLoader. Prints images per second, the best of three epochs.

python datasets_loader.py SAVED_FOLDER WORKERS
It maps Arrow files, which is also what it does with Parquet, after load_dataset has converted that.
"""

import json
import sys
import time
from typing import Any

import torch
from datasets import Image, load_from_disk
from table_work import BATCH, epoch, transform


def prepare(rows: dict[str, Any]) -> dict[str, Any]:
    return {
        "image": [transform(image["bytes"]) for image in rows["image"]],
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
