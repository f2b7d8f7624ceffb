"""Ringside's loader beside DALI, PyTorch's DataLoader, libjpeg-turbo alone and memcpy, with 2 workers.

python bench/loader.py
Run it after scripts/test, with a Python that has torchvision, on an otherwise idle machine. DALI_PYTHON names one
that has DALI, if that is another. PHOTOS is a folder of photographs (default: Debian's mate-backgrounds).
The data sets, about 1.5 GB, are made once in build/bench/data.
"""

import io
import os
import shutil
import statistics
import sys
import tarfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import PEERS, RINGSIDE, ROOT, Word, arguments, documents, mpirun, spread, table, take_turns
from PIL import Image
from torchvision import datasets, transforms

DATA = ROOT / "build/bench/data"
DALI_PYTHON = os.environ.get("DALI_PYTHON", sys.executable)
WORKERS = 2
BATCH = 64
TRAIN = "--transform=imagenet-train"


def made(name: str, make: Callable[[Path], object]) -> Path:
    if not (DATA / name).exists():
        partial_folder = DATA / "partial"
        shutil.rmtree(partial_folder, ignore_errors=True)
        partial_folder.mkdir(parents=True)
        make(partial_folder)
        partial_folder.rename(DATA / name)
    return DATA / name


def photos() -> Path:
    source = os.environ.get("PHOTOS", "/usr/share/backgrounds/mate/nature")
    return made("photos", lambda folder: documents(sys.executable, PEERS / "make_photos.py", source, folder))


def members(key: str, image: bytes, label: int) -> bytes:
    """One sample of a shard."""
    blocks = b""
    for name, content in [(f"{key}.cls", str(label).encode()), (f"{key}.jpg", image)]:
        header = tarfile.TarInfo(name)
        header.size = len(content)
        blocks += header.tobuf() + content + bytes(-len(content) % 512)
    return blocks


def shards() -> Path:
    samples = datasets.ImageFolder(photos()).samples

    def make(folder: Path) -> None:
        for shard in range(4):
            parts = [members(Path(path).stem, Path(path).read_bytes(), label) for path, label in samples[shard::4]]
            (folder / f"train-{shard}.tar").write_bytes(b"".join(parts) + bytes(1024))

    return made("shards", make)


def load(data: Word, *options: Word) -> Any:
    command: list[Word] = [RINGSIDE, "bench", "loader", "--json", "--device=cpu", "--data", data, "--workers", WORKERS]
    return documents(*command, "--batch", BATCH, *options)[0]["ranks"][0]


def best_epoch(data: Word, *options: Word) -> float:
    """As the peers report it."""
    return float(max(epoch["samples_per_second"] for epoch in load(data, "--epochs=3", *options)["epochs"]))


def rate(*command: Word) -> float:
    return float(sum(one["samples_per_second"] for one in documents(*command)))


def images(rounds: int) -> None:
    sides = {
        "Ringside, folder": partial(best_epoch, photos(), TRAIN),
        "Ringside, tar shards": partial(best_epoch, shards(), TRAIN),
        "DALI on the CPU": partial(rate, DALI_PYTHON, PEERS / "dali_loader.py", photos(), WORKERS),
        "DataLoader": partial(rate, sys.executable, PEERS / "torch_loader.py", photos(), WORKERS),
        "libjpeg-turbo alone, decoding only the crop": partial(
            rate, *mpirun(WORKERS), ROOT / "build/bench/decode_floor", photos()
        ),
    }
    speeds = take_turns(sides, rounds)
    own = max(speeds["Ringside, folder"])
    rows = [[side, spread(values, ",.0f", max), f"{own / max(values):.2f}"] for side, values in speeds.items()]
    table(["Side", "Images/s", "Ringside's folder over it"], rows)


def exactness(_: int) -> None:
    steps = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), transforms.PILToTensor()])
    expected = datasets.ImageFolder(photos(), steps)
    documents(
        RINGSIDE, "data", "dump", photos(), "--transform=imagenet-eval", "--count=256", "--out", DATA / "dump", "--json"
    )
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    gaps = [
        np.abs((image * deviation + mean) * 255 - expected[i][0].numpy())
        for i, image in enumerate(np.load(DATA / "dump/inputs.npy"))
    ]
    print(f"imagenet-eval against torchvision: mean {np.mean(gaps):.4f} grey levels, most {np.max(gaps):.0f}\n")


def write_array(shape: tuple[int, ...], kind: str, folder: Path) -> None:
    random = np.random.default_rng(0)
    np.save(folder / "inputs.npy", random.integers(0, 256, shape, "u1").astype(kind))
    np.save(folder / "targets.npy", random.integers(0, 10, shape[0]))


def memcpy() -> float:
    """One thread, between buffers as large as the data sets."""
    source, target = np.ones(1 << 28, "u1"), np.ones(1 << 28, "u1")
    start = time.perf_counter()
    for _ in range(10):
        memoryview(target)[:] = memoryview(source)
    return 10 * len(source) / (time.perf_counter() - start) / 1e9


def arrays(rounds: int) -> None:
    def gigabytes(data: Path, *options: Word) -> float:
        for path in data.iterdir():
            path.read_bytes()  # Into the page cache.
        return float(load(data, *options)["bytes_per_second"] / 1e9)

    tokens = made(
        "tokens", lambda to: np.random.default_rng(0).integers(0, 50257, 1 << 27, "u2").tofile(to / "train.bin")
    )
    sides: dict[str, Callable[[], float]] = {
        "memcpy": memcpy,
        "uint8 3x224x224, batch 64": partial(gigabytes, made("large", partial(write_array, (1800, 3, 224, 224), "u1"))),
        "float32 784, batch 256": partial(
            gigabytes, made("rows", partial(write_array, (86_000, 784), "f4")), "--batch=256"
        ),
        "uint8 28x28, batch 256": partial(
            gigabytes, made("small", partial(write_array, (340_000, 28, 28), "u1")), "--batch=256"
        ),
        "1,024 tokens as int64, batch 64": partial(gigabytes, tokens, "--sequence-length=1024"),
    }
    speeds = take_turns(sides, rounds)
    rows = [
        [side, spread(values, ".1f", max), f"{max(values) / max(speeds['memcpy']):.2f}"]
        for side, values in speeds.items()
    ]
    table(["Samples", "GB/s delivered", "Over memcpy"], rows)


def tiny_image() -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (8, 8), "teal").save(file, "JPEG", optimize=True)
    return file.getvalue()


def write_links(samples: int, folder: Path) -> None:
    """With names like ImageNet's."""
    for label in range(1000):
        files = [f"{folder}/n{label:08}/n{label:08}_{number}.JPEG" for number in range(samples // 1000)]
        Path(files[0]).parent.mkdir()
        Path(files[0]).write_bytes(tiny_image())
        for file in files[1:]:
            os.link(files[0], file)


def write_copies(samples: int, folder: Path) -> None:
    """Of one shard with 10,000 samples."""
    image = tiny_image()
    (folder / "0.tar").write_bytes(b"".join(members(f"{n:08}", image, n % 1000) for n in range(10_000)) + bytes(1024))
    for shard in range(1, samples // 10_000):
        os.link(folder / "0.tar", folder / f"{shard}.tar")


def memory(_: int) -> None:
    rows = []
    for kind, write in [("folder", write_links), ("shards", write_copies)]:
        for samples in (130_000, 1_300_000):
            run = load(made(f"{kind}-{samples}", partial(write, samples)), "--epochs=2")
            each_epoch = ", ".join(f"{epoch['private_bytes'] / 1e6:.1f}" for epoch in run["epochs"])
            rows.append(
                [
                    kind,
                    f"{samples:,}",
                    f"{run['first_batch_seconds']:.2f}",
                    f"{run['index_bytes'] / samples:.0f}",
                    each_epoch,
                ]
            )
    table(["Data", "Samples", "First batch, s", "Index, bytes a sample", "Private MB after each epoch"], rows)


def cold(rounds: int) -> None:
    def first_epoch(data: Path, *options: Word) -> float:
        for path in filter(Path.is_file, data.rglob("*")):
            with path.open("rb") as file:
                os.fdatasync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        run = load(data, "--epochs=1", *options)
        return float(run["samples"] / (run["seconds"] + run["first_batch_seconds"]))

    sets: dict[str, tuple[Path, list[Word], int]] = {
        "Folder": (photos(), [TRAIN], 16),
        "Tar shards": (shards(), [TRAIN], 16),
        "float32 784": (made("rows", partial(write_array, (86_000, 784), "f4")), ["--batch=256"], 256),
    }
    sides = {
        (name, size): partial(first_epoch, data, *options, "--shuffle-block", size)
        for name, (data, options, block) in sets.items()
        for size in (0, block)
    }
    rows = [
        [name, size or "none", spread(values, ",.0f", max)]
        for (name, size), values in take_turns(sides, rounds).items()
    ]
    table(["Data, out of the page cache", "Block", "Samples/s, with opening"], rows)


def steps(rounds: int) -> None:
    """The model is a sleep, since one on a GPU takes time but no core."""

    def with_model(seconds: float, shares: list[float]) -> float:
        run = load(photos(), TRAIN, "--epochs=1", "--step-seconds", seconds)
        shares.append(run["input_share"])
        return float(run["samples_per_second"])

    rows = []
    for seconds in (0.064, 0.128):
        shares: list[float] = []
        ringside = partial(with_model, seconds, shares)
        dali = partial(rate, DALI_PYTHON, PEERS / "dali_loader.py", photos(), WORKERS, seconds)
        torch = partial(rate, sys.executable, PEERS / "torch_loader.py", photos(), WORKERS, seconds)
        speeds = take_turns({"ringside": ringside, "dali": dali, "torch": torch}, rounds)
        rows.append(
            [
                f"{BATCH / seconds:,.0f}",
                *(spread(values, ",.0f", max) for values in speeds.values()),
                f"{statistics.median(shares):.2%}",
            ]
        )
    table(
        ["The model alone, images/s", "With Ringside", "With DALI", "With DataLoader", "Ringside's wait for input"],
        rows,
    )


def main() -> None:
    parts = {part.__name__: part for part in (exactness, images, arrays, memory, cold, steps)}
    options = arguments(__doc__, *parts)
    for name in options.parts:
        parts[name](options.rounds)


if __name__ == "__main__":
    main()
