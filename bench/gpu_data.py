"""The inputs that gpu.py trains on, and the checkpoints that it compares."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

VOCABULARY = 50257


def make_photos(folder: Path, classes: int = 1000, per_class: int = 8, distinct: int = 64) -> Path:
    """An ImageNet-shaped folder of 500x375 JPEGs of quality 92, with about as many bytes each as ImageNet's.

    Each is noise at several scales, so that it has detail to decode, and most files are links to the first few.
    """
    random = np.random.default_rng(0)
    paths = [folder / f"class{index % classes:04}" / f"{index:05}.jpg" for index in range(classes * per_class)]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if index >= distinct:
            os.link(paths[index % distinct], path)
            continue
        pixels = np.zeros((375, 500, 3))
        for cells, weight in (4, 0.45), (20, 0.25), (100, 0.2), (400, 0.1):
            noise = Image.fromarray(random.integers(256, size=(cells * 3 // 4, cells, 3), dtype=np.uint8))
            pixels += weight * np.asarray(noise.resize((500, 375), Image.Resampling.BICUBIC))
        Image.fromarray(pixels.astype(np.uint8)).save(path, quality=92, subsampling=0 if index % 4 else 2)
    return folder


def make_tokens(path: Path, count: int = 2_000_000) -> Path:
    np.save(path, np.random.default_rng(0).integers(VOCABULARY, size=count, dtype=np.uint16))
    return path


def read_checkpoint(folder: Path) -> dict[str, Any]:
    """The weights, buffers and optimizer state of the newest checkpoint, as flat arrays."""
    types = {"F32": np.float32, "I64": np.int64, "U64": np.uint64}
    tensors = {}
    for path in sorted(max(folder.glob("step-*")).glob("*.safetensors")):
        content = np.memmap(path, mode="r")
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")
        for name, entry in json.loads(content[8:start].tobytes()).items():
            if name != "__metadata__":
                first, end = entry["data_offsets"]
                tensors[name] = np.frombuffer(content[start + first : start + end], types[entry["dtype"]])
    return tensors


def furthest_tensor(replayed: dict[str, Any], plain: dict[str, Any], again: dict[str, Any]) -> tuple[float, str]:
    """The tensor that lies furthest from the nearer plain run, and how far, in units of the plain runs' distance."""
    if replayed.keys() != plain.keys():
        return float("inf"), min(replayed.keys() ^ plain.keys())

    def distance(one: Any, other: Any) -> float:
        return float(np.linalg.norm(one.astype(np.float64) - other))

    ratios = []
    for name, values in replayed.items():
        apart = min(distance(values, plain[name]), distance(values, again[name]))
        spread = distance(plain[name], again[name])
        if apart == 0:
            ratios.append((0.0, name))
        else:
            ratios.append((apart / spread if spread > 0 and np.isfinite(apart) else float("inf"), name))
    return max(ratios)
