"""The cache that a host's ranks share for a bucket's objects."""

import collections
import contextlib
import fcntl
import itertools
import os
import shutil
import signal
import stat
import subprocess
import time

import numpy
import pytest
from fetching import SMALL, gets, load, options_for, size_of
from running import refusal, run
from writing import assert_same, fields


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


def test_an_object_that_is_written_again_at_once_is_not_taken_from_the_cache(proxy, server):
    for value in range(3):
        url = server.put("data/again/train.bin", numpy.full(2000, 1000 + value, "u2").tobytes())
        assert set(fields(url)["input"].flat) == {1000 + value}
