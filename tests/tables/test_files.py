"""Which files make up a table, and what is said of those that are damaged or do not belong."""

import json
import re
import shutil

import numpy
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from datasets import ClassLabel, List, Value
from PIL import Image
from running import ringside, run
from writing import assert_same, fields, refused, save, save_as_hub, table

pytestmark = pytest.mark.filterwarnings("ignore:.*(no labels|cannot lock|left out)")


def test_the_hubs_older_names_and_a_test_set_without_labels(photo_sets, tmp_path):
    hidden = photo_sets["validation"].map(lambda _: {"label": -1})
    folder = save_as_hub({"train": photo_sets["train"], "test": hidden}, tmp_path / "set", files=2)
    for number, file in enumerate(sorted(folder.glob("data/*"))):
        file.rename(file.with_stem(f"{file.stem}-{number}a3b9c04e5d6f7f8"))
    Image.new("RGB", (8, 8)).save(folder / "preview.png")
    assert ringside("data", "check", folder)["test_samples"] is None
    photo_sets["validation"].to_parquet(folder / "data/validation-00000-of-00001-ffab9c04e5d6f7f8.parquet")
    assert ringside("data", "check", folder)["test_samples"] == 64
    assert re.search(
        "row 0 of .*/test-0.*'label' is -1", refused(next(folder.glob("data/test*")), transform="resize:8x8")
    )
    next(folder.glob("data/train-00001*")).unlink()
    assert "is one of 2 files, and only 1" in refused(folder)


@pytest.mark.parametrize(
    "other, problem",
    [
        (
            {"x": List(Value("float64")), "label": ClassLabel(names=["a", "b"])},
            "its column 'x' is list of double, and not list of float",
        ),
        (
            {"x": List(Value("float32")), "label": ClassLabel(names=["b", "a"])},
            "its column 'label' has other names for its classes",
        ),
        ({"x": List(Value("float32"))}, "it has no column 'label'"),
    ],
)
def test_schemas_that_differ_name_the_file(tmp_path, other, problem):
    columns = {"x": [[1.0], [2.0]], "label": [0, 1]}
    table({"label": ClassLabel(names=["a", "b"]), "x": List(Value("float32"))}, **columns).to_parquet(
        tmp_path / "0.parquet"
    )
    table(other, **{name: columns[name] for name in other}).to_parquet(tmp_path / "1.parquet")
    assert re.search(
        rf"1\.parquet, from its row 0 on, does not have the schema of .*0\.parquet: {problem}", refused(tmp_path)
    )


@pytest.mark.parametrize("kind", ["parquet", "arrow", "feather"])
def test_a_file_that_is_not_whole_is_named(tmp_path, kind):
    file = sorted(save(table(x=[[0.5] * 50] * 40, label=[0, 1] * 20), tmp_path / "set", kind).rglob(f"*.{kind}"))[-1]
    whole = file.read_bytes()
    for content, why in [
        (whole[: len(whole) // 2], ""),
        (whole[:-8], ""),
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
    ]:
        file.write_bytes(content)
        assert f"cannot read {file}: {why}" in refused(tmp_path / "set")


def test_damage_inside_a_row_group_spares_the_others(tmp_path):
    values = numpy.random.default_rng(3).random((40, 100), "f4")
    file = tmp_path / "set.parquet"
    table(x=values, label=[0, 1] * 20).to_parquet(file, batch_size=10, write_page_checksum=True)
    content = bytearray(file.read_bytes())
    content[pyarrow.parquet.read_metadata(file).row_group(2).column(0).dictionary_page_offset + 500] ^= 1
    file.write_bytes(content)
    assert f"{file} is damaged in or after its row 20" in refused(file)
    bad = json.loads(run("ringside", "data", "check", file, "--json", status=1).stdout)["bad"]
    assert [one["index"] for one in bad] == list(range(20, 30))


def test_a_table_beside_other_data_only_describes_it(photos, tmp_path):
    shutil.copytree(photos / "val", tmp_path / "set")
    table(name=["a"], label=[1]).to_parquet(tmp_path / "set/metadata.parquet")
    assert ringside("data", "check", tmp_path / "set")["format"] == "images"


def test_json_lines_as_people_save_it(tmp_path):
    lines = ['{"features": [1, 2], "label": 0}', '{"label": 1, "features": [3.5, 4], "note": "x"}']
    expected = {"input": [[1, 2], [3.5, 4]], "target": [0, 1]}
    for text in ["\n".join(lines), "\ufeff" + "\r\n".join(lines) + "\r\n", "\n" + "\n\n".join(lines) + "\n \n"]:
        (tmp_path / "train.jsonl").write_text(text, newline="")
        assert_same(fields(tmp_path), expected)
    for number, line in enumerate(lines):
        (tmp_path / f"train-{number}.jsonl").write_text(line)
    assert_same(fields(tmp_path / "train-*.jsonl"), expected)
    for place in (0, 1, 777, 2999):
        for line in ['{"features": "none", "label": 0}', '{"features": [1, 2', '{"features": [1, 2], "label": 0} x']:
            (tmp_path / "train.jsonl").write_text(
                "\n".join([lines[0], *[lines[1]] * place, line, *[lines[0]] * (2999 - place)])
            )
            assert f"train.jsonl: line {place + 2}: " in refused(tmp_path / "train.jsonl")


def test_an_empty_first_file_and_coded_numbers(tmp_path):
    pyarrow.feather.write_feather(pyarrow.table({"x": [], "label": []}), tmp_path / "0.feather")
    rows = pyarrow.table({"x": [[1.0], [2.0]], "label": pyarrow.array([7, 3]).dictionary_encode()})
    pyarrow.feather.write_feather(rows, tmp_path / "1.feather")
    assert fields(tmp_path)["target"].tolist() == [7, 3]


def test_files_of_another_series_or_split_are_not_mixed_in_unasked(tmp_path):
    rows = table(x=[[1.0]] * 6, label=[0, 1] * 3)
    for files in (3, 2):
        rows.save_to_disk(tmp_path / "saved", num_shards=files)
    assert "are of different series" in refused(tmp_path / "saved")
    for name in ("a/train_sft", "a/train_gen", "b/train", "b/test"):
        rows.to_parquet(tmp_path / f"hub/{name}-00000-of-00001.parquet")
    assert "are of different series" in refused(tmp_path / "hub/a")
    assert len(fields(re.search("such as '(.*)'", refused(tmp_path / "hub"))[1])["input"]) == 18
    with pytest.warns(match="test-00000-of-00001.parquet is named as a test set"):
        fields(tmp_path / "hub/b/*")


@pytest.mark.parametrize("name", ["part.parquet", "cat/1.png"])
def test_a_pattern_that_takes_in_a_test_folder_warns(tmp_path, name):
    for split in ("train", "val"):
        path = tmp_path / "set" / split / name
        path.parent.mkdir(parents=True)
        table(x=[[1.0]] * 2, label=[0, 1]).to_parquet(path) if "parquet" in name else Image.new("L", (4, 4)).save(path)
    with pytest.warns(match=f"val/{name} is named as a test set"):
        fields(tmp_path / "set/*" / name)
