import io
import json
import os
import tarfile
import time

import datasets
import numpy
import pytest
from rigs.s3_proxy import Proxy
from rigs.s3_server import Server
from writing import save_as_hub, wide_rows

datasets.disable_progress_bars()


@pytest.fixture(scope="session")
def photo_sets(photos, tmp_path_factory):
    """As `datasets` loads the folder, with the images' bytes in the table."""
    loaded = datasets.load_dataset("imagefolder", data_dir=photos, cache_dir=tmp_path_factory.mktemp("datasets"))
    return datasets.DatasetDict(
        {
            name: rows.with_format("arrow").map(datasets.table.embed_table_storage, batched=True).with_format(None)
            for name, rows in loaded.items()
        }
    )


@pytest.fixture(scope="session")
def hub(photo_sets, tmp_path_factory):
    return save_as_hub(photo_sets, tmp_path_factory.mktemp("data") / "hub", files=4, group=10)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not os.environ.get("RINGSIDE_WEED"):
        pytest.skip("RINGSIDE_WEED is not set: see scripts/seaweedfs")
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def proxy(server, tmp_path, monkeypatch):
    """Everything that a test starts knows only this way to S3, and has an empty cache."""
    with Proxy(server) as running:
        for name in [name for name in os.environ if name.startswith(("AWS_", "RINGSIDE_CACHE"))]:
            monkeypatch.delenv(name)
        for name, value in (running.environment(tmp_path / "cache") | {"no_proxy": "*"}).items():
            monkeypatch.setenv(name, value)
        running.cache = tmp_path / "cache" / f"ringside-{os.geteuid()}"
        yield running


def shard(samples, packing=""):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=f"w:{packing}") as archive:
        for name, data in samples:
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return content.getvalue()


@pytest.fixture(scope="session")
def sets(server, photos, hub, photo_sets, tmp_path_factory):
    """Each local folder, which the bucket has under the same name."""
    root = tmp_path_factory.mktemp("sets")
    folders = {name: root / name for name in ("shards", "packed", "tokens", "arrays", "arrow")}
    for folder in folders.values():
        folder.mkdir()
    for split, count in [("train", 5), ("val", 1)]:
        files = sorted(photos.glob(f"{split}/*/*"))
        for number in range(count):
            members = []
            for at in range(number, len(files), count):
                label = json.dumps({"caption": "a photograph " * 9, "label": at % 3}).encode()
                members += [
                    (f"{at}.jpg", files[at].read_bytes()),
                    (f"{at}.cls", b"%d" % (at % 8)),
                    (f"{at}.json", label),
                ]
            (folders["shards"] / f"{split}-{number}.tar").write_bytes(shard(members))
            (folders["packed"] / f"{split}-{number}.tar.gz").write_bytes(shard(members, "gz"))
        for number in range(2):
            numpy.random.default_rng(count + number).integers(0, 50_000, count * 20_000, "u2").tofile(
                folders["tokens"] / f"{split}-{number}.bin"
            )
    numpy.save(folders["arrays"] / "inputs.npy", numpy.random.default_rng(0).random((99, 7), "f4"))
    numpy.save(folders["arrays"] / "targets.npy", numpy.arange(99) % 4)
    photo_sets.save_to_disk(folders["arrow"])
    folders |= {"hub": hub, "photos": photos}
    folders["wide"] = save_as_hub(wide_rows(6000, 2048, numpy.arange(6000) % 4), root / "wide", files=3, group=250)
    folders["long"] = root / "long"
    folders["long"].mkdir()
    numpy.random.default_rng(0).integers(0, 50_000, 24_000_000, "u2").tofile(folders["long"] / "train.bin")
    for name, folder in folders.items():
        server.upload(folder, f"data/{name}")
    time.sleep(2)  # Objects that are newer are listed twice.
    return folders
