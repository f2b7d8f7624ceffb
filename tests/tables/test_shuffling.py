"""A window of 2 makes these tables of 64 MB many times larger than what a loader holds."""

import pathlib
import re
import shutil
import warnings

import numpy
import pyarrow.parquet
import pytest
from running import logged, refusal, ringside
from writing import save_as_hub, wide_rows

import ringside as package

ROWS, WIDTH, CLASSES = 8000, 2048, 8


def in_one_group(file):
    """Of 400 MB, since a smaller group would be held whole."""
    rows = 6 * ROWS
    features = pyarrow.FixedSizeListArray.from_arrays(numpy.zeros(rows * WIDTH // 2), WIDTH // 2)
    pyarrow.parquet.write_table(
        pyarrow.table({"features": features, "label": numpy.arange(rows) * CLASSES // rows}), file
    )
    return file


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    by_class = wide_rows(ROWS, WIDTH, numpy.arange(ROWS) * CLASSES // ROWS)
    mixed = wide_rows(ROWS, WIDTH, numpy.random.default_rng(0).integers(0, CLASSES, ROWS))
    names = ["hfbdagce"[row % CLASSES if row % 97 == 0 else row * CLASSES // ROWS] for row in range(ROWS)]
    rare = (numpy.random.default_rng(0).random(ROWS) < 0.02).astype(int)
    return {
        "small groups": save_as_hub(mixed, root / "small", files=3, group=50),
        "large groups": save_as_hub(mixed, root / "large", files=4),
        "sorted": save_as_hub(by_class, root / "sorted", files=2, group=400),
        "sorted by name, with strays": save_as_hub(
            by_class.remove_columns("label").add_column("label", names), root / "names", group=400
        ),
        "mostly one class": save_as_hub(
            by_class.remove_columns("label").add_column("label", rare), root / "rare", group=400
        ),
        "sorted in one group": in_one_group(root / "one.parquet"),
    }


def loader(path, batch=60, rank=0, ranks=1, **options):
    return package.Loader(path, batch, framework="numpy", shard=(rank, ranks), **{"shuffle_window": 2} | options)


def numbers(batch):
    return batch[0][:, 0].astype(int).tolist()


def bytes_read():
    return int(re.search(r"rchar: (\d+)", pathlib.Path("/proc/self/io").read_text())[1])


def size_of(folder):
    return sum(file.stat().st_size for file in folder.glob("data/*"))


@pytest.mark.parametrize("name", ["small groups", "large groups"])
def test_the_order_is_the_same_for_any_number_of_ranks_and_from_any_position(tables, name):
    alone = loader(tables[name])
    epochs = [[numbers(batch) for batch in alone] for _ in range(2)]
    assert all(sorted(sum(epoch, [])) == list(range(ROWS)) for epoch in epochs) and epochs[0] != epochs[1]
    shares = [loader(tables[name], rank=rank, ranks=3, workers=1 + rank) for rank in range(3)]
    assert [sum(map(numbers, parts), []) for parts in zip(*shares, strict=True)] == epochs[0]
    alone.seek(len(alone) + 77)
    for share in shares:
        share.load_state_dict(alone.state_dict())
    assert [sum(map(numbers, parts), []) for parts in zip(*shares, strict=True)] == epochs[1][77:]
    with pytest.raises(package.InputError, match="the window in shuffling was 2, and is now 4"):
        loader(tables[name], shuffle_window=4).load_state_dict(alone.state_dict())


@pytest.mark.parametrize("ranks", [1, 4])
def test_the_ranks_together_read_each_group_about_once(tables, ranks):
    before = bytes_read()
    for rank in range(ranks):
        share = loader(tables["small groups"], 64, rank, ranks, shuffle_window=1)
        for _ in range(3 * len(share)):
            share.next()
        del share
    assert 3 <= (bytes_read() - before) / size_of(tables["small groups"]) < 3 * 1.3


def test_large_groups_are_read_on_from_block_to_block(tables):
    before = bytes_read()
    assert sum(len(batch[0]) for batch in loader(tables["large groups"], shuffle=False)) == ROWS
    assert 1 <= (bytes_read() - before) / size_of(tables["large groups"]) < 1.4  # It reads on into the next epoch.


@pytest.mark.filterwarnings("ignore:the rows have no labels")
def test_columns_that_are_not_in_use_are_not_read(tables):
    before = bytes_read()
    assert sum(len(batch[0]) for batch in loader(tables["small groups"], input="label")) == ROWS
    assert bytes_read() - before < size_of(tables["small groups"]) / 20


@pytest.mark.parametrize("name", ["sorted", "sorted by name, with strays", "sorted in one group"])
def test_a_sorted_table_says_what_to_raise_and_is_then_well_mixed(tables, name):
    def classes_in_a_batch(batches):
        return numpy.mean([len(set(labels)) for _, labels in batches])

    with pytest.warns(match="sorted by class.*raise --shuffle-window from 1 to") as caught:
        assert classes_in_a_batch(loader(tables[name], shuffle_window=1)) < 0.8 * CLASSES
    window = int(re.search(r"from 1 to (\d+)", " ".join(str(one.message) for one in caught))[1])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*sorted by class")
        assert classes_in_a_batch(loader(tables[name], shuffle_window=window)) > 0.95 * CLASSES
        for mixed in ("small groups", "large groups", "mostly one class"):
            loader(tables[mixed], shuffle_window=1)


def test_a_resume_is_exact(tables, tmp_path):
    def train(name, steps, *options):
        ringside(
            "train",
            "--data",
            tables["large groups"],
            "--shuffle-window=1",
            "--steps",
            steps,
            "--global-batch=500",
            "--checkpoint",
            tmp_path / name,
            "--log",
            tmp_path / f"{name}-log",
            *options,
            ranks=2,
        )
        return logged(tmp_path / f"{name}-log", "loss")

    train("parts", 7)
    assert train("parts", 20) == train("whole", 20)
    assert "is of other data" in refusal(
        "train", "--data", tables["sorted"], "--global-batch=500", "--checkpoint", tmp_path / "whole"
    )


def test_a_file_that_changes_is_an_error_and_not_damage(tables, tmp_path):
    shutil.copytree(tables["small groups"], tmp_path / "set")
    reading = loader(tmp_path / "set", max_skipped=ROWS)
    for file in tmp_path.glob("set/data/*"):
        file.write_bytes(file.read_bytes())
    with pytest.raises(
        package.Error, match=r"train-0.*parquet has (been changed or replaced|shrunk) since it was opened"
    ) as error:
        list(reading)
    assert not isinstance(error.value, package.InputError)
