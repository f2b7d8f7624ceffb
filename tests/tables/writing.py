"""Makes tables, and reads them back through Ringside."""

import datasets
import numpy
import pyarrow.feather
import pytest

import ringside


def save_as_hub(splits, folder, files=1, group=None):
    """`splits` is a data set, or several by their splits' names."""
    (folder / "data").mkdir(parents=True)
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    (folder / ".gitattributes").write_text("*.parquet filter=lfs\n")
    for split, rows in (splits if isinstance(splits, dict) else {"train": splits}).items():
        count = files if split == "train" else 1
        for file in range(count):
            part = rows.shard(count, file, contiguous=True)
            part.to_parquet(folder / f"data/{split}-{file:05}-of-{count:05}.parquet", batch_size=group)
    return folder


def save(rows, folder, kind):
    if kind == "parquet":
        return save_as_hub(rows, folder, files=2, group=7)
    if kind == "arrow":
        (rows if isinstance(rows, datasets.Dataset) else datasets.DatasetDict(rows)).save_to_disk(folder)
        return folder
    (folder / "data").mkdir(parents=True)
    for split, some in (rows if isinstance(rows, dict) else {"train": rows}).items():
        if kind == "jsonl":
            some.to_json(folder / f"data/{split}.jsonl")
        else:
            pyarrow.feather.write_feather(some.data.table, folder / f"data/{split}.feather", chunksize=7)
    return folder


def table(features=None, /, **columns):
    return datasets.Dataset.from_dict(columns, features and datasets.Features(features))


def wide_rows(rows, width, labels):
    """Each row starts with its own number, and the rest does not compress."""
    values = numpy.random.default_rng(0).random((rows, width), "f4")
    values[:, 0] = range(rows)
    features = {
        "features": datasets.List(datasets.Value("float32"), length=width),
        "label": datasets.ClassLabel(int(max(labels)) + 1),
    }
    return table(features, features=values, label=labels)


def fields(path, batch=64, shuffle=False, **options):
    """Each field of one epoch, by its name."""
    loader = ringside.Loader(path, batch, shuffle=shuffle, framework="numpy", **options)
    return dict(zip(loader.fields, map(numpy.concatenate, zip(*loader, strict=True)), strict=True))


def refused(path, **options):
    with pytest.raises(ringside.InputError) as error:
        fields(path, **options)
    return str(error.value)


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, values in theirs.items():
        numpy.testing.assert_array_equal(ours[name], values, name)


def padded(rows, length, filler=0):
    return [list(row) + [filler] * (length - len(row)) for row in rows]
