"""A bucket gives what the same files do. It is SeaweedFS, behind a proxy that records requests."""

import re
import subprocess

import pyarrow.parquet
import pytest
from fetching import SMALL, gets, load, options_for, size_of
from manual import commands, shell
from PIL import Image
from running import logged, refusal, ringside
from writing import assert_same, fields

import ringside as package


def test_the_guide(sets, proxy, tmp_path):
    check, train = (line.replace("my-bucket/photos", "data/hub") for line in commands("docs/guides/buckets.md"))
    assert "128 samples" in shell(check, tmp_path).stdout
    assert "of 64 samples" in shell(train, tmp_path).stdout


@pytest.mark.parametrize("name", ["hub", "photos", "shards", "packed", "tokens", "arrays", "arrow"])
def test_a_bucket_gives_what_the_files_do_and_only_fetches_them_once(sets, proxy, name):
    options = options_for(name) | {"shuffle": True}
    for test_set in [False] + [True] * (name != "arrays"):
        assert_same(
            fields(f"s3://data/{name}", test_set=test_set, **options), fields(sets[name], test_set=test_set, **options)
        )
    theirs, ours = (ringside("data", "check", path) for path in (sets[name], f"s3://data/{name}/"))
    assert ours == theirs
    assert size_of(sets[name]) * 0.9 < proxy.fetched() < size_of(sets[name]) * 2 + 1e6
    proxy.requests.clear()
    load(f"s3://data/{name}", "--epochs=2", *[SMALL] * bool(options_for(name)))
    assert not gets(proxy)


def test_paths_as_for_files(sets, proxy):
    for path in [
        "shards/train-{0..2}.tar",
        "shards/train-[13].tar",
        "shards/val",
        "hub/*/train-*",
        "photos/val",
        "hub/data/validation-00000-of-00001.parquet",
    ]:
        assert_same(
            fields(f"s3://data/{path}", transform="resize:8x8"),
            fields(f"{sets[path.split('/')[0]].parent}/{path}", transform="resize:8x8"),
        )
    options = {"transform": "resize:8x8", "target": "json:label"}
    assert_same(fields("s3://data/shards", **options), fields(sets["shards"], **options))
    assert "s3://data/nothing': no object has that key" in refusal("data", "check", "s3://data/nothing")
    assert re.search("s3://absent.*NO_SUCH_BUCKET", refusal("data", "check", "s3://absent"))
    assert "s3://data/shards/train-5.tar: there is no such object" in refusal(
        "data", "check", "s3://data/shards/train-{4..5}.tar"
    )
    assert "only files and s3:// are read" in refusal("data", "check", "gs://data/hub")


def test_training_from_a_bucket_is_as_from_files_and_resumes_their_checkpoint(sets, proxy, tmp_path):
    def train(name, data, steps):
        report = ringside(
            "train",
            "--data",
            data,
            SMALL,
            "--steps",
            steps,
            "--global-batch=24",
            "--checkpoint",
            tmp_path / name,
            "--log",
            tmp_path / f"{name}-log",
            ranks=2,
        )
        return logged(tmp_path / f"{name}-log", "loss"), report

    for name in ("hub", "shards"):
        train(f"{name}-parts", sets[name], 4)
        (ours, report), (theirs, expected) = train(f"{name}-parts", f"s3://data/{name}", 9), train(name, sets[name], 9)
        assert ours == theirs and report["accuracy"] == expected["accuracy"]
        assert f"cached in {proxy.cache}, up to" in report["said"]


def test_weights_and_checkpoints_come_from_a_bucket(sets, proxy, server, resnet18, tmp_path):
    ringside("train", "--data", sets["hub"], SMALL, "--steps=3", "--checkpoint", tmp_path / "saved")
    for name, weights, options in [
        ("saved", tmp_path / "saved", [SMALL]),
        ("resnet", resnet18, ["--transform=resize:64x64,normalize"]),
    ]:
        url = server.upload(weights, f"data/weights/{name}")
        ours, theirs = (
            ringside("train", "--weights", path, "--data", sets["hub"], *options, "--steps=1", "--global-batch=8")
            for path in (url, weights)
        )
        assert ours["loss"] == theirs["loss"]
    assert "no weights at s3://data/weights/none" in refusal(
        "evaluate", "--weights=s3://data/weights/none", "--data", sets["hub"]
    )


def test_no_output_goes_to_a_folder_named_like_a_bucket(sets, proxy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for option in ("--checkpoint", "--save", "--log", "--export", "--trace"):
        assert "buckets are only read" in refusal("train", "--data=synthetic", "--steps=1", option, "s3://data/out")
    assert "buckets are only read" in refusal("data", "dump", sets["arrays"], "--out=s3://data/out")
    assert not list(tmp_path.iterdir())


def test_long_listings_and_odd_keys(proxy, server, tmp_path):
    names = ["a b+c", "café", "100% & more", "x=1,y"]
    for label, name in enumerate(names):
        (tmp_path / "set" / name).mkdir(parents=True)
        for number in range(1003 if label == 0 else 60):
            Image.new("RGB", (2, 2), (label, number % 256, number // 256)).save(
                tmp_path / "set" / name / f"é+ #{number}%20.png"
            )
    url = server.upload(tmp_path / "set", "data/odd keys+é")
    assert package.Loader(url, framework="numpy").class_names == sorted(names)
    assert_same(fields(url), fields(tmp_path / "set"))


def test_only_footers_and_some_labels_are_read_at_first_and_then_only_the_columns_in_use(sets, proxy):
    footers, labels = set(), set()
    for file in sets["wide"].glob("data/*"):
        key, footer = f"data/wide/data/{file.name}", pyarrow.parquet.read_metadata(file)
        footers.add((key, file.stat().st_size - 65536, 65536))
        for chunk in (footer.row_group(group).column(1) for group in range(footer.num_row_groups)):
            labels.add((key, chunk.dictionary_page_offset, chunk.total_compressed_size))

    def ranges():
        return {(one.key, one.start, one.length) for one in gets(proxy)}

    refusal("data", "dump", "s3://data/wide", "--out=/proc/none")  # It opens the data, and then cannot write.
    assert footers <= ranges() < footers | labels
    assert load("s3://data/wide", "--input=label", "--epochs=1")["samples"] == 6000
    assert ranges() == footers | labels


def test_a_damaged_shard_is_reported_as_it_is_on_disk(sets, proxy, server, tmp_path):
    whole = (sets["shards"] / "train-0.tar").read_bytes()
    for name, content in [
        ("cut", whole[:70_000]),
        ("hole", whole[:90_112] + bytes(400_000) + whole[490_112:]),
        ("empty", b""),
    ]:
        (tmp_path / f"{name}.tar").write_bytes(content)
        said = [
            subprocess.run(
                ["ringside", "data", "check", f"{place}/{name}.tar", "--json"], capture_output=True, text=True
            )
            for place in (tmp_path, server.put(f"data/broken/{name}.tar", content).rpartition("/")[0])
        ]
        assert said[0].returncode == said[1].returncode != 0
        assert (said[0].stdout + said[0].stderr).replace(str(tmp_path), "s3://data/broken") == said[1].stdout + said[
            1
        ].stderr
