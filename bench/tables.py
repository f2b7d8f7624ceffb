"""Ringside on Parquet, Arrow and s3://, beside Hugging Face's datasets, WebDataset and MosaicML Streaming.

RINGSIDE_WEED=$(scripts/seaweedfs) python bench/tables.py
Run it after scripts/test, on two otherwise idle cores, with a Python that has torchvision, datasets 5.2.0 and boto3.
STREAMING_PYTHON names one that has torchvision, webdataset==1.0.2, mosaicml-streaming==0.13.0 and boto3==1.45.11, if
that is another. The memory part needs GNU time, and 10 GB of disk while it runs.
PHOTO_COUNT (default: 8192) can be made smaller for a trial. PHOTOS is as for loader.py.
The data sets, about 2 GB, are made once in build/bench/data.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from harness import PEERS, RINGSIDE, ROOT, Word, arguments, documents, spread, table, take_turns
from loader import BATCH, DATA, TRAIN, WORKERS, best_epoch, made, members, rate

sys.path.insert(0, str(ROOT))
sys.path.append(str(PEERS))
from table_work import shuffled

from tests.rigs.s3_proxy import Proxy
from tests.rigs.s3_server import Server

COUNT = int(os.environ.get("PHOTO_COUNT", 8192))
STREAMING_PYTHON = os.environ.get("STREAMING_PYTHON", sys.executable)
CORES = 2
DELAY = 0.03
SHARDS = 8


def photos() -> Path:
    source = os.environ.get("PHOTOS", "/usr/share/backgrounds/mate/nature")
    return made(f"photos-{COUNT}", lambda to: documents(sys.executable, PEERS / "make_photos.py", source, to, COUNT))


def converted(name: str, python: str, script: str, *options: Word) -> Path:
    source = photos()
    return made(f"photos-{COUNT}-{name}", lambda to: documents(python, PEERS / script, source, to, *options))


def parquet() -> dict[str, Path]:
    return {
        "Parquet": converted("parquet", sys.executable, "make_tables.py", "parquet"),
        "Parquet, groups of 100": converted("parquet-100", sys.executable, "make_tables.py", "parquet", 100),
    }


def arrow() -> Path:
    return converted("arrow", sys.executable, "make_tables.py", "arrow")


def mds() -> Path:
    return converted("mds", STREAMING_PYTHON, "make_mds.py")


def shards() -> Path:
    samples = shuffled(photos())

    def make(folder: Path) -> None:
        for shard in range(SHARDS):
            parts = [members(path.stem, path.read_bytes(), label) for path, label in samples[shard::SHARDS]]
            (folder / f"train-{shard}.tar").write_bytes(b"".join(parts) + bytes(1024))

    return made(f"photos-{COUNT}-shards", make)


def series(source: Path) -> dict[str, Path]:
    """The names of a set that has each file ten times."""
    files = sorted(source.glob("data/*.parquet")) * 10
    return {f"data/train-{number:05}-of-{len(files):05}.parquet": file for number, file in enumerate(files)}


def tenfold(source: Path) -> Path:
    def make(folder: Path) -> None:
        (folder / "data").mkdir()
        for name, file in series(source).items():
            os.link(file, folder / name)

    return made(f"{source.name}-tenfold", make)


def local(rounds: int) -> None:
    sets = {"folder": photos(), **parquet(), "Arrow": arrow()}
    sides = {f"Ringside, {name}": partial(best_epoch, data, TRAIN) for name, data in sets.items()}
    peer = partial(rate, sys.executable, PEERS / "datasets_loader.py", arrow(), WORKERS)
    sides |= {"datasets": partial(peer, "torchvision"), "datasets, with Pillow": partial(peer, "pillow")}
    speeds = take_turns(sides, rounds)
    bases = [max(speeds["Ringside, folder"]), max(speeds["datasets"])]
    rows = [
        [side, spread(values, ",.0f", max), *(f"{max(values) / base:.2f}" for base in bases)]
        for side, values in speeds.items()
    ]
    table(["Side", "Images/s", "Over the folder", "Over datasets"], rows)


@contextmanager
def serving(delay: float) -> Iterator[Proxy]:
    DATA.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=DATA) as folder, Server(folder) as server, Proxy(server, delay) as proxy:
        yield proxy


@contextmanager
def empty_cache(proxy: Proxy) -> Iterator[tuple[list[Word], Path]]:
    """The start of a command that knows only the proxy, and its cache folder."""
    with TemporaryDirectory(dir=DATA) as cache:
        unset = [f"--unset={name}" for name in os.environ if name.startswith(("AWS_", "S3_"))]
        variables = {**proxy.environment(cache), "NO_PROXY": "*", "no_proxy": "*"}
        yield ["env", *unset, *(f"{name}={value}" for name, value in variables.items())], Path(cache)


def ringside(data: Word, epochs: int) -> list[Word]:
    command: list[Word] = [RINGSIDE, "bench", "loader", "--json", "--device=cpu", "--data", data]
    return [*command, "--workers", WORKERS, "--batch", BATCH, TRAIN, f"--epochs={epochs}"]


def ringside_epoch(data: Word, start: list[Word], _: Path) -> float:
    run = documents(*start, *ringside(data, 1))[0]["ranks"][0]
    assert run["samples"] == COUNT
    return float(run["open_seconds"] + run["seconds"])


def webdataset_epoch(data: Word, start: list[Word], _: Path) -> float:
    names = f"{data}/train-{{0..{SHARDS - 1}}}.tar"
    return float(
        documents(*start, STREAMING_PYTHON, PEERS / "webdataset_loader.py", names, WORKERS, COUNT)[0]["seconds"]
    )


def mosaic_epoch(data: Word, start: list[Word], cache: Path) -> float:
    command: list[Word] = [STREAMING_PYTHON, PEERS / "mosaic_loader.py", data, WORKERS, COUNT, cache]
    return float(documents(*start, *command)[0]["seconds"])


Reader = Callable[[Word, list[Word], Path], float]


class Epoch(NamedTuple):
    seconds: float
    serving: float  # The CPU seconds of the server and the proxy.
    requests: int
    fetched: int


def first_epoch(proxy: Proxy, read: Reader, data: Word, tries: int = 3) -> Epoch:
    def cpu_seconds() -> float:
        """The proxy's threads are all that runs in this process meanwhile."""
        return proxy.server.cpu_seconds() + time.process_time()

    with empty_cache(proxy) as (start, cache):
        proxy.requests.clear()
        before = cpu_seconds()
        try:
            seconds = read(data, start, cache)
        except SystemExit as failure:
            # Now and then Streaming finds a sample cut short in a shard that it has just downloaded.
            if read is not mosaic_epoch or tries == 1:
                raise
            print(failure, file=sys.stderr)
            return first_epoch(proxy, read, data, tries - 1)
        return Epoch(seconds, cpu_seconds() - before, len(proxy.requests), proxy.fetched())


def bucket(rounds: int) -> None:
    readers: dict[str, tuple[Reader, Path]] = {
        **{f"Ringside, {name}": (ringside_epoch, data) for name, data in parquet().items()},
        "Ringside, tar shards": (ringside_epoch, shards()),
        "Ringside, folder": (ringside_epoch, photos()),
        "WebDataset": (webdataset_epoch, shards()),
        "MosaicML Streaming": (mosaic_epoch, mds()),
    }
    with serving(DELAY) as proxy:
        urls = {data: proxy.server.upload(data, f"data/{data.name}") for data in {data for _, data in readers.values()}}
        os.sync()
        sides = {
            (name, remote): partial(first_epoch, proxy, read, urls[data] if remote else data)
            for name, (read, data) in readers.items()
            for remote in (False, True)
        }
        epochs = take_turns(sides, rounds)
    rows = []
    for name in readers:
        runs = epochs[name, True]
        near = [COUNT / run.seconds for run in epochs[name, False]]
        raw = [COUNT / run.seconds for run in runs]
        allowing = [COUNT / (run.seconds - run.serving / CORES) for run in runs]
        rows.append(
            [
                name,
                *(spread(values, ",.0f", max) for values in (near, raw, allowing)),
                *(f"{max(values) / max(near):.2f}" for values in (raw, allowing)),
                spread((run.serving for run in runs), ".2f"),
                f"{max(run.requests for run in runs):,}",
                f"{max(run.fetched for run in runs) / 1e6:,.0f}",
            ]
        )
    rates = ["Local, images/s", "Bucket", "Bucket, allowing for the server", "Over local", "Over local, allowing"]
    table(["First epoch", *rates, "Server's CPU, s", "Requests", "MB fetched"], rows)


def peak_megabytes(proxy: Proxy, data: Word, epochs: int) -> str:
    """Through GNU time, since a child of this process would start with this process's peak."""
    with empty_cache(proxy) as (start, _), TemporaryDirectory() as folder:
        report = Path(folder) / "peak"
        documents(*start, "RINGSIDE_CACHE_SIZE=1GB", "time", "--format=%M", "--output", report, *ringside(data, epochs))
        return f"{int(report.read_text()) * 1024 / 1e6:,.0f}"


def memory(_: int) -> None:
    rows = []
    with serving(0) as proxy:
        for name, data in parquet().items():
            url = proxy.server.upload(data, f"data/{data.name}")
            for key, file in series(data).items():
                source = f"data/{data.name}/{file.relative_to(data)}"
                proxy.server.client.copy_object(Bucket="data", Key=f"{data.name}-tenfold/{key}", CopySource=source)
            places: dict[str, tuple[Word, Word]] = {"Local": (data, tenfold(data)), "Bucket": (url, f"{url}-tenfold")}
            for place, (once, ten_times) in places.items():
                rows.append([name, place, peak_megabytes(proxy, once, 2), peak_megabytes(proxy, ten_times, 1)])
    table(["Data", "From", f"Peak MB, two epochs of {COUNT:,}", f"Peak MB, one epoch of {10 * COUNT:,}"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (local, bucket, memory)}
    options = arguments(__doc__, *parts)
    os.environ["HF_HUB_OFFLINE"] = "1"
    for name in options.parts:
        parts[name](options.rounds)


if __name__ == "__main__":
    main()
