import os

import datasets
import pytest
from rigs.s3_proxy import Proxy
from rigs.s3_server import Server
from writing import save_as_hub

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
