"""Requests that the proxy spoils, and objects that change during a run."""

import collections
import itertools
import random
import time

import pytest
from fetching import SMALL, options_for
from running import ringside, run
from writing import assert_same, fields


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


def test_an_outage_while_opening_is_not_blamed_on_the_program(sets, proxy):
    proxy.fault = lambda request: "hang" if request.key.endswith(".parquet") else None
    said = run("ringside", "train", "--data=s3://data/hub", "--timeout=2", status=1, timeout=100).stderr
    assert "s3://data/hub" in said.partition("error:")[2] and "own code" not in said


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
