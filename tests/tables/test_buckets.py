"""Against SeaweedFS, which checks signatures, behind a proxy that records and spoils requests."""

import collections
import contextlib
import fcntl
import io
import itertools
import json
import os
import random
import re
import shutil
import signal
import stat
import subprocess
import tarfile
import time

import numpy
import pyarrow.parquet
import pytest
from manual import commands, shell
from PIL import Image
from running import logged, refusal, ringside, run
from writing import assert_same, fields, save_as_hub, wide_rows

import ringside as package

SMALL = "--transform=resize:16x16,normalize"


def shard(samples, packing=""):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=f"w:{packing}") as archive:
        for name, data in samples:
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return content.getvalue()


@pytest.fixture(scope="module")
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


def options_for(name):
    return (
        {"transform": "random-resized-crop:16,flip"} if name in ("hub", "photos", "shards", "packed", "arrow") else {}
    )


def size_of(folder, pattern="**/*"):
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


def gets(proxy):
    return [request for request in proxy.requests if request.method == "GET" and not request.listing]


def load(path, *options, ranks=1):
    return ringside("bench", "loader", "--data", path, *options, ranks=ranks)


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


@pytest.mark.parametrize("name, options", [("wide", []), ("long", ["--sequence-length=4096"])])
def test_a_hosts_ranks_fetch_each_byte_about_once(sets, proxy, name, options):
    load(f"s3://data/{name}", "--epochs=2", "--shuffle-window=2", *options, ranks=3)
    assert 1 <= proxy.fetched() / size_of(sets[name], "**/train*") < 1.15


@pytest.mark.parametrize(
    "name, options, megabytes",
    [
        ("wide", {}, 24),
        ("wide", {}, 1),
        ("long", {"sequence_length": 4096}, 24),
        ("shards", options_for("shards"), 1),
        ("photos", options_for("photos"), 1),
    ],
)
def test_data_larger_than_the_cache_trains_and_the_cache_keeps_to_its_size(
    sets, proxy, monkeypatch, name, options, megabytes
):
    monkeypatch.setenv("RINGSIDE_CACHE_SIZE", f"{megabytes}MB")
    assert size_of(sets[name]) > 1.9 * megabytes * 1e6
    most = 0

    def measure(_):
        nonlocal most
        sizes = []
        with open(proxy.cache / "usage") as ledger:
            fcntl.flock(ledger, fcntl.LOCK_EX)  # Otherwise the sum could be of two moments.
            for entry in os.scandir(proxy.cache):
                with contextlib.suppress(FileNotFoundError):  # An abandoned draft.
                    sizes.append(entry.stat().st_size)
            most = max(most, sum(sizes))

    def rows(path):
        return collections.Counter(
            row.tobytes() for row in fields(path, shuffle=True, shuffle_window=1, **options)["input"]
        )

    proxy.fault = measure
    assert rows(f"s3://data/{name}") == rows(sets[name])
    assert 0 < most <= megabytes * 1e6 + 8
    if name in ("wide", "long"):  # The others are so small that the loader reads whole epochs ahead.
        assert proxy.fetched() < 1.5 * size_of(sets[name])


def test_the_cache_is_private_and_keeps_to_its_own_files(sets, proxy, monkeypatch, tmp_path):
    proxy.cache.mkdir(0o755, parents=True)
    (proxy.cache / "notes.txt").write_text("mine")
    load("s3://data/hub", SMALL, "--epochs=1")
    assert stat.S_IMODE(proxy.cache.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in proxy.cache.glob("piece-*")} == {0o600}
    monkeypatch.setenv("RINGSIDE_CACHE_SIZE", "0")
    load("s3://data/hub", SMALL, "--epochs=1")
    assert sorted(os.listdir(proxy.cache)) == ["notes.txt", "usage"]
    monkeypatch.setenv("RINGSIDE_CACHE_SIZE", "lots")
    assert "RINGSIDE_CACHE_SIZE is 'lots'" in refusal("data", "check", "s3://data/hub")
    monkeypatch.delenv("RINGSIDE_CACHE_SIZE")
    proxy.cache.rename(tmp_path / "elsewhere")
    proxy.cache.symlink_to(tmp_path / "elsewhere")
    assert "it is a link" in refusal("data", "check", "s3://data/hub")


@pytest.mark.parametrize("name", ["hub", "shards"])
def test_a_killed_job_and_damaged_entries_do_not_harm_the_next(sets, proxy, name):
    count = itertools.count()
    proxy.fault = (
        lambda request: "hang" if request.start is not None and next(count) >= (12 if name == "hub" else 2) else None
    )
    job = subprocess.Popen(["ringside", "train", "--data", f"s3://data/{name}", SMALL], stderr=subprocess.DEVNULL)
    while not (
        list(proxy.cache.glob("*.draft"))
        and any(one.status is None and one.start is not None for one in proxy.requests)
        and len(list(proxy.cache.glob("piece-" + "?" * 32))) >= 2
    ):
        assert job.poll() is None
        time.sleep(0.05)
    job.send_signal(signal.SIGKILL)
    job.wait()
    proxy.fault = None
    expected = fields(sets[name], **options_for(name))
    assert_same(fields(f"s3://data/{name}", **options_for(name)), expected)
    for number, file in enumerate(sorted(proxy.cache.glob("*-*"))):
        content = file.read_bytes()
        file.write_bytes(
            [content[: len(content) // 2], bytes(len(content)), b"", content[:-20] + content[-19:] + b"x"][number % 4]
        )
    (proxy.cache / "usage").write_bytes(b"\xff" * 8)
    assert_same(fields(f"s3://data/{name}", **options_for(name)), expected)


def test_a_stopped_job_holds_up_another_only_once(sets, proxy, server):
    """It has keys of its own, so that none of its large requests is answered, however late that comes."""
    proxy.fault = lambda one: "hang" if one.access_key == server.other_key and (one.length or 0) > 1e6 else None
    keys = {"AWS_ACCESS_KEY_ID": server.other_key, "AWS_SECRET_ACCESS_KEY": server.other_secret}
    job = subprocess.Popen(
        ["ringside", "train", "--data=s3://data/wide"], env=os.environ | keys, stderr=subprocess.DEVNULL
    )
    try:
        while len(list(proxy.cache.glob("*.draft"))) < 20:
            assert job.poll() is None
            time.sleep(0.05)
        with open(proxy.cache / "usage") as ledger:
            fcntl.flock(ledger, fcntl.LOCK_EX)  # A job that is stopped with this lock would take the cache out of use.
            job.send_signal(signal.SIGSTOP)
            os.waitpid(job.pid, os.WUNTRACED)
        assert load("s3://data/wide", "--epochs=1", "--timeout=20")["samples"] == 6000
        assert proxy.fetched() < 1.5 * size_of(sets["wide"])
    finally:
        job.kill()
        job.wait()


def test_a_cache_that_is_deleted_in_a_run_is_made_again(sets, proxy):
    count = itertools.count()
    proxy.fault = lambda _: shutil.rmtree(proxy.cache, ignore_errors=True) if next(count) == 30 else None
    assert_same(fields("s3://data/wide"), fields(sets["wide"]))
    assert list(proxy.cache.glob("piece-*")) and proxy.fetched() < 3 * size_of(sets["wide"])


def test_ranks_on_different_hosts_share_the_indexing_and_each_keeps_the_index(sets, proxy, tmp_path):
    """A host is a rank with a cache of its own. The job ends after indexing, since no output can go to that path."""
    own_cache = f'RINGSIDE_CACHE={tmp_path}/host-$OMPI_COMM_WORLD_RANK exec "$@"'
    indexing = ["ringside", "train", "--data=s3://data/shards", "--evaluate=no", SMALL, "--model=gpt2"]
    run("mpirun", "--oversubscribe", "-np", 3, "sh", "-c", own_cache, "sh", *indexing, status=2)
    assert proxy.fetched() == size_of(sets["shards"], "train*")
    for piece in tmp_path.glob("host-*/*/piece-*"):
        piece.unlink()
    proxy.requests.clear()
    for host in range(3):
        run("env", f"RINGSIDE_CACHE={tmp_path}/host-{host}", *indexing, status=2)
    assert not gets(proxy)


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


@pytest.mark.parametrize("name", ["hub", "photos", "shards", "tokens"])
def test_faults_that_pass_are_retried_and_are_no_damage(sets, proxy, name):
    draw = random.Random(0)
    faults = collections.Counter()

    def spoil(_):
        faults[fault := draw.choice([None] * 5 + ["throttle", "error", "reset", "short"])] += 1
        return fault

    proxy.fault = spoil
    assert_same(
        fields(f"s3://data/{name}", max_skipped=1000, **options_for(name)), fields(sets[name], **options_for(name))
    )
    assert len(faults) > 2


def test_throttling_is_met_with_longer_and_longer_waits(sets, proxy):
    times = []
    proxy.fault = lambda _: times.append(time.monotonic()) or ("throttle" if len(times) <= 18 else None)
    assert ringside("data", "check", "s3://data/hub")["samples"] == 128
    assert times[18] - times[0] > 1.5


@pytest.mark.parametrize("fault", ["hang", "reset", "throttle"])
@pytest.mark.parametrize("command", [["train", "--skip-damaged=1000", "--evaluate=no", "--data"], ["data", "check"]])
def test_an_outage_names_the_object(sets, proxy, fault, command):
    proxy.fault = (
        lambda request: fault if request.key.endswith("train-00002-of-00004.parquet") and request.start == 4 else None
    )
    said = run("ringside", *command, "s3://data/hub", SMALL, "--timeout=2", status=1, timeout=100).stderr
    assert "s3://data/hub/data/train-00002-of-00004.parquet" in said.partition("error:")[2] and "skipped" not in said


@pytest.mark.parametrize(
    "name, key",
    [("hub", "data/train-00002-of-00004.parquet"), ("photos", "train/Dune/03.jpg"), ("tokens", "train-1.bin")],
)
@pytest.mark.parametrize("change", ["same size", "shorter", "removed"])
def test_an_object_that_changes_is_an_error(sets, proxy, server, name, key, change):
    prefix = f"changing/{name}/{change}"
    url = server.upload(sets[name], f"data/{prefix}")
    content = (sets[name] / key).read_bytes()
    count = itertools.count()

    def replace(request):
        if request.key.endswith(key) and request.start is not None and next(count) == (name != "photos"):
            if change == "removed":
                server.client.delete_object(Bucket="data", Key=f"{prefix}/{key}")
            else:
                server.put(f"data/{prefix}/{key}", content[::-1] if change == "same size" else content[:100])

    proxy.fault = replace
    said = run(
        "ringside",
        "bench",
        "loader",
        "--data",
        url,
        "--skip-damaged=1000",
        "--epochs=1",
        *[SMALL] * (name != "tokens"),
        status=1,
    ).stderr
    assert (
        f"{url}/{key} has been {'removed' if change == 'removed' else 'changed or replaced'} since it was opened"
        in said
    )


def test_an_object_that_is_written_again_at_once_is_not_taken_from_the_cache(proxy, server):
    for value in range(3):
        url = server.put("data/again/train.bin", numpy.full(2000, 1000 + value, "u2").tobytes())
        assert set(fields(url)["input"].flat) == {1000 + value}


def test_credentials_profiles_roles_and_endpoints(sets, proxy, server, monkeypatch, tmp_path):
    def keys_with(*options, data="s3://data/tokens", **variables):
        proxy.requests.clear()
        run(
            "env",
            *(f"{name}={value}" for name, value in variables.items()),
            "ringside",
            "data",
            "check",
            data,
            *options,
        )
        return {request.access_key for request in proxy.requests if request.role is None}

    assert (
        "SIGNATURE_DOES_NOT_MATCH"
        in run("env", "AWS_SECRET_ACCESS_KEY=wrong", "ringside", "data", "check", "s3://data/tokens", status=2).stderr
    )
    public = server.upload(sets["tokens"], "public/tokens")
    assert keys_with("--no-sign-request", data=public) == keys_with(data=public, AWS_NO_SIGN_REQUEST="YES") == {None}
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert keys_with(data=public) == {None}
    assert "Check the credentials" in refusal("data", "check", "s3://data/tokens")

    (tmp_path / "credentials").write_text(
        f"[default]\naws_access_key_id = {server.key}\naws_secret_access_key = {server.secret}\n\n"
        f"[other]\naws_access_key_id={server.other_key}\naws_secret_access_key={server.other_secret}\n"
    )
    (tmp_path / "config").write_text(
        f"[profile other]\nservices = mine\nendpoint_url = http://127.0.0.1:1\n\n"
        f"[services mine]\ns3 =\n  endpoint_url = {proxy.url}\n\n"
        "[profile reader]\nrole_arn = arn:aws:iam::123456789012:role/reader\nsource_profile = other\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    assert keys_with() == {server.key}
    assert keys_with(AWS_PROFILE="other", AWS_ENDPOINT_URL="") == {server.other_key}
    assert keys_with(AWS_ENDPOINT_URL_S3=proxy.url, AWS_ENDPOINT_URL="http://127.0.0.1:1") == {server.key}
    assert keys_with(AWS_PROFILE="reader", AWS_ENDPOINT_URL_STS=proxy.url) == {server.key}
    assert {(one.role, one.access_key) for one in proxy.requests if one.role} == {
        ("arn:aws:iam::123456789012:role/reader", server.other_key)
    }
    assert (
        "no profile 'nobody'"
        in run("env", "AWS_PROFILE=nobody", "ringside", "data", "check", "s3://data/tokens", status=2).stderr
    )


def test_no_secret_is_written_anywhere(sets, proxy, server, tmp_path):
    outputs = [
        "--save",
        tmp_path / "report.json",
        "--log",
        tmp_path / "log",
        "--checkpoint",
        tmp_path / "saved",
        "--trace",
        tmp_path / "trace.json",
    ]
    runs = [
        run("ringside", "train", "--data=s3://data/hub", SMALL, "--steps=2", *outputs),
        run(
            "ringside",
            "scale",
            "--ranks=1,2",
            "--data=s3://data/hub",
            SMALL,
            "--steps=2",
            "--repeats=1",
            "--save",
            tmp_path / "scaling.json",
        ),
        run("ringside", "train", "--data=s3://data/hub", "--no-sign-request", status=2),
        run(
            "env",
            f"AWS_ENDPOINT_URL=http://me:{server.secret}@127.0.0.1:1",
            "ringside",
            "data",
            "check",
            "s3://data/hub",
            status=2,
        ),
    ]
    for url in [
        f"s3://{server.key}:{server.secret}@data/hub",
        f"s3://data/hub?secret_key={server.secret}",
        f"https://127.0.0.1/a.tar?X-Amz-Signature={server.secret}",
    ]:
        for words in (["data", "check"], ["scale", "--data"], ["train", "--weights"], ["train", "--validation-data"]):
            runs.append(run("ringside", *words, url, status=2))
    texts = [(done.stdout + done.stderr).encode() for done in runs] + [
        file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()
    ]
    assert not any(server.secret.encode() in text or server.key.encode() in text for text in texts)
