"""Samples are compared with what `datasets` reads from the same files."""

import io
import json
import re

import datasets
import numpy
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from datasets import ClassLabel, Value
from PIL import Image
from running import logged, refusal, ringside, run
from writing import assert_same, fields, padded, refused, save, save_as_hub, table

import ringside as package

pytestmark = pytest.mark.filterwarnings("ignore:.*(no labels|cannot lock|left out)")


every_kind = pytest.mark.parametrize("kind", ["parquet", "arrow", "feather", "jsonl"])


@pytest.mark.parametrize("kind", ["parquet", "arrow", "feather"])
def test_images_and_classes_are_what_datasets_reads(photo_sets, tmp_path, kind):
    folder = save(photo_sets, tmp_path / "set", kind)
    theirs = {
        "parquet": lambda: datasets.load_dataset(str(folder), cache_dir=tmp_path / "cache"),
        "arrow": lambda: datasets.load_from_disk(folder),
        "feather": lambda: photo_sets,
    }[kind]()
    checked = ringside("data", "check", folder)
    assert checked["class_names"] == theirs["train"].features["label"].names and not checked["warnings"]
    assert (checked["samples"], checked["test_samples"], checked["bad"]) == (128, 64, [])
    for split, rows in theirs.items():
        ours = fields(folder, transform="center-crop:290x400,channels-last", test_set=split != "train")
        assert ours["target"].tolist() == list(rows["label"])
        for image, row in zip(ours["input"], rows, strict=True):
            top = round((row["image"].height - 290) / 2)
            numpy.testing.assert_array_equal(image.transpose(1, 2, 0), numpy.asarray(row["image"])[top : top + 290])


def test_a_table_trains_as_its_folder_does_on_any_number_of_ranks(photos, hub, tmp_path):
    def losses(data, ranks):
        log = tmp_path / f"{data.name}-{ranks}"
        report = ringside(
            "train",
            "--data",
            data,
            "--transform=random-resized-crop:16,flip,normalize",
            "--steps=10",
            "--global-batch=24",
            "--log",
            log,
            ranks=ranks,
        )
        return logged(log, "loss"), report["accuracy"]

    expected = losses(photos, 1)
    assert losses(hub, 1) == expected
    assert losses(hub, 3)[0] == pytest.approx(expected[0], rel=1e-3)


@every_kind
def test_numbers_lists_and_text_become_fields(tmp_path, kind):
    draw = numpy.random.default_rng(1)
    lengths = [3 + row % 5 for row in range(40)]  # Their mean is a whole number.
    lengths[11], lengths[12] = 0, 9
    rows = table(
        ids=[draw.integers(0, 50_000, length).tolist() for length in lengths],
        mask=[(draw.random(length) < 0.5).tolist() for length in lengths],
        tags=[draw.integers(0, 5, length).tolist() for length in lengths],
        grid=(draw.integers(-99, 99, (40, 2, 3)) / 4).tolist(),
        weight=(draw.integers(0, 99, 40) / 8).tolist(),
        count=draw.integers(-(2**40), 2**40, 40).tolist(),
        note=[f"naïve {'é' * row}" for row in range(40)],
        unused=[{"a": [None]}] * 40,
    )
    ours = fields(
        save(rows, tmp_path / "set", kind),
        input="ids",
        target="TAGS",
        pad_to={"tags": 12},
        extra_inputs=["mask", "grid", "weight", "count", "note"],
    )
    texts = [text.encode() for text in rows["note"]]
    assert_same(
        ours,
        {
            "input": padded(rows["ids"], 9),
            "target": padded(rows["tags"], 12, -100),
            "mask": padded(rows["mask"], 9),
            "grid": list(rows["grid"]),
            "weight": list(rows["weight"]),
            "count": list(rows["count"]),
            "note": padded(texts, len(texts[-1])),
            "note.length": list(map(len, texts)),
            "input.length": lengths,
            "target.length": lengths,
            "mask.length": lengths,
        },
    )
    assert [ours[name].dtype for name in ("input", "mask", "grid", "note")] == ["i8", "u1", "f4", "i8"]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "uint32", "float16", "float64"])
def test_arrays_of_each_type(tmp_path, kind, dtype):
    values = numpy.random.default_rng(2).integers(-100 * (dtype[0] != "u"), 127, (30, 4, 5)).astype(dtype)
    rows = table({"x": datasets.Array2D((4, 5), dtype), "y": Value("int16")}, x=values, y=numpy.arange(30) % 3)
    assert_same(fields(save(rows, tmp_path / "set", kind)), {"input": values, "target": numpy.arange(30) % 3})


@every_kind
def test_tokens_predict_the_next_and_a_test_set_may_have_longer_rows(tmp_path, kind):
    train, test = [[5, 6, 7], [8], [1, 2, 3, 4]], [[9, 8, 7, 6, 5, 4]]
    folder = save({"train": table(input_ids=train), "test": table(input_ids=test)}, tmp_path / "set", kind)
    for rows, ours in [(train, fields(folder)), (test, fields(folder, test_set=True))]:
        assert_same(ours, {"input": padded(rows, 6), "target": padded([row[1:] for row in rows], 6, -100)})
    assert re.search(
        "row .* of .*train.*'input_ids' has a length of 4, and the bound is 3", refused(folder, pad_to={"input_ids": 3})
    )
    assert fields(folder, sequence_length=2, test_set=True)["target"].tolist() == [[8, 7], [6, 5]]


@every_kind
def test_padding_that_is_stored_has_no_targets(tmp_path, kind):
    rows = table(input_ids=[[5, 6, 7, 9], [9, 2, 3, 4], [9] * 4], attention_mask=[[1, 1, 1, 0], [0, 1, 1, 1], [0] * 4])
    folder = save(rows, tmp_path / "set", kind)
    assert fields(folder)["target"].tolist() == [[6, 7, -100, -100], [-100, 3, 4, -100], [-100] * 4]
    assert_same(fields(folder, sequence_length=2), {"input": [[5, 6], [2, 3]], "target": [[6, 7], [3, 4]]})


def test_a_language_model_trains_on_tokens_and_on_text(tmp_path):
    texts = ["the quick brown fox " * (2 + row % 4) for row in range(32)]
    running = save(table(text=texts, score=[0.5] * 32), tmp_path / "text", "parquet")
    assert_same(
        fields(running, sequence_length=16),
        fields(save(table(text=texts), tmp_path / "lines", "jsonl"), sequence_length=16),
    )
    tokens = save(table(input_ids=[list(text.encode()) for text in texts]), tmp_path / "tokens", "parquet")
    for data in (running, tokens):
        log = data.with_suffix(".log")
        ringside(
            "train",
            "--model=gpt2-tiny",
            "--data",
            data,
            "--vocabulary=256",
            "--steps=8",
            "--global-batch=8",
            "--log",
            log,
        )
        assert logged(log, "loss")[-1] < logged(log, "loss")[0]


@every_kind
def test_names_are_classes_and_the_test_set_takes_the_training_sets(tmp_path, kind):
    def rows(names):
        return table(features=[[1.5, row] for row in range(len(names))], Label=names)

    folder = save({"train": rows(["dog", "cat", "émeu", "cat"]), "val": rows(["émeu", "dog"])}, tmp_path / "set", kind)
    assert package.Loader(folder, framework="numpy").class_names == ["cat", "dog", "émeu"]
    assert fields(folder)["target"].tolist() == [1, 0, 2, 0]
    assert fields(folder, test_set=True)["target"].tolist() == [2, 1]
    assert fields(folder, class_names=["émeu", "fox", "dog", "cat"])["target"].tolist() == [2, 3, 0, 3]
    assert "has the class 'cat', which is not" in refused(folder, class_names=["dog", "émeu"])


def test_other_writers_options(tmp_path):
    values, labels = numpy.arange(600, dtype="f4").reshape(200, 3), ["b", "a"] * 100
    rows = pyarrow.table(
        {
            "x": pyarrow.array(values.tolist(), pyarrow.large_list(pyarrow.float32())),
            "label": pyarrow.array(labels).dictionary_encode(),
            "n": pyarrow.array([1, 4] * 100, "uint32"),
        }
    )
    for options in [
        {"compression": "zstd", "data_page_version": "2.0"},
        {"compression": "gzip", "write_statistics": False},
        {"use_compliant_nested_type": False, "store_schema": False, "row_group_size": 1},
    ]:
        pyarrow.parquet.write_table(rows, tmp_path / "SET.PARQUET", **options)
        assert_same(fields(tmp_path), {"input": values, "target": [1, 0] * 100})
        assert ringside("data", "check", tmp_path, "--target=n")["classes"] == 5


def test_a_choice_that_is_not_plain_is_refused_with_the_columns(tmp_path):
    picture = io.BytesIO()
    Image.new("L", (4, 4), 9).save(picture, "PNG")
    images = [{"bytes": picture.getvalue(), "path": None}] * 2
    cases = [
        (
            table(
                {"img": datasets.Image(), "fine": ClassLabel(9), "coarse": ClassLabel(3)},
                img=images,
                fine=[0, 8],
                coarse=[2, 1],
            ),
            "--target. Its columns are img (image), fine (class label), coarse (class label)",
            {"target": "coarse"},
        ),
        (
            table({"left": datasets.Image(), "right": datasets.Image()}, left=images, right=images),
            "--input, and the target with --target. Its columns are left (image), right (image)",
            {"input": "left", "extra_inputs": ["right"]},
        ),
        (
            table(premise=["a", "b"], hypothesis=["c", "d"], label=[0, 1]),
            "premise (text), hypothesis (text)",
            {"input": "premise"},
        ),
        (
            table(age=[1, 2], height=[3, 4], label=[0, 1]),
            "age (int64), height (int64), label (int64)",
            {"input": "age"},
        ),
        (
            table(input_ids=[[1, 2]] * 2, labels=[[1, 2]] * 2),
            "--target input_ids takes each input's next token",
            {"target": "input_ids"},
        ),
        (
            table(id=["a", "b"], tokens=[["x"], ["y"]], count=[[1], [2]]),
            "which column is the input",
            {"input": "count"},
        ),
        (table(f0=[1, 2], f1=[3, 4], name=["a", "b"], label=[0, 1]), "which column is the input", {"input": "f0"}),
        (table(f0=[1, 2], __index_level_0__=["a", "b"], label=[0, 1]), "which column is the input", {"input": "f0"}),
        (table(review=["a", "b"], sentiment=[0, 1]), "which column is the input", {"target": "sentiment"}),
    ]
    for number, (rows, message, remedy) in enumerate(cases):
        folder = save(rows, tmp_path / str(number), "parquet")
        assert message in refusal("data", "check", folder)
        assert len(fields(folder, **remedy)["input"]) == 2
        assert "--input nothing names no column. Its columns are" in refused(folder, input="nothing")


@every_kind
@pytest.mark.parametrize(
    "column, value, problem",
    [
        ("label", None, "is null"),
        ("label", -1, "is -1, which marks a row that has no label"),
        ("x", None, "is null"),
        ("x", [1.0, None], "has a null"),
    ],
)
def test_nulls_and_unlabelled_rows_name_their_file_and_row(tmp_path, kind, column, value, problem):
    columns = {"x": [[0.5, row] for row in range(40)], "label": [row % 2 for row in range(40)]}
    columns[column][33] = value
    folder = save(table(**columns), tmp_path / "set", kind)
    file, row = ("train-00001-of-00002.parquet", 13) if kind == "parquet" else (f".{kind}", 33)
    expected = rf"row {row} of \S*{file}: the column '{column}' {problem}"
    assert re.search(expected, refusal("train", "--data", folder, "--epochs=1"))
    bad = json.loads(run("ringside", "data", "check", folder, "--json", status=1).stdout)["bad"]
    assert [one["index"] for one in bad] == [33] and re.search(expected, bad[0]["problem"])
    with pytest.warns(match=expected):
        assert len(fields(folder, max_skipped=1)["input"]) == 40


def test_a_table_that_holds_only_paths_says_so(photos, tmp_path):
    paths = [str(path) for path in sorted(photos.glob("train/*/00.jpg"))]
    table({"image": datasets.Image(), "label": ClassLabel(8)}, image=paths, label=range(8)).to_parquet(
        tmp_path / "set.parquet"
    )
    assert "holds only the image's path" in refused(tmp_path, transform="resize:8x8")


def test_the_types_of_json_are_not_taken_too_strictly(tmp_path):
    (tmp_path / "train.jsonl").write_text('{"x": [1.5], "y": "2020-01-02"}\n{"x": [2], "y": "2020-01-01"}')
    (tmp_path / "test.jsonl").write_text('{"x": [3], "y": "2020-01-02"}')
    assert_same(fields(tmp_path, test_set=True), {"input": [[3.0]], "target": [1]})


def pictures_and_their_arrays(folder):
    pixels = numpy.random.default_rng(0).integers(256, size=(16, 12, 12, 3), dtype="u1")
    features = {"array": datasets.Array3D((12, 12, 3), "uint8"), "mask": datasets.Image()}
    features |= {"depth": datasets.Array2D((12, 12), "float32"), "label": ClassLabel(2)}
    images = [Image.fromarray(one) for one in pixels]
    return save_as_hub(table(features, array=pixels, mask=images, depth=pixels[..., 0], label=[0, 1] * 8), folder)


def test_an_image_gets_the_crop_of_an_input_that_is_an_array(tmp_path):
    folder = pictures_and_their_arrays(tmp_path)
    ours = fields(folder, input="array", extra_inputs=["mask"], target="label", transform="random-crop:8,flip")
    assert ours["input"].shape == (16, 3, 8, 8)
    numpy.testing.assert_array_equal(ours["input"], ours["mask"])


def test_a_target_that_a_random_crop_would_leave_behind_is_refused(tmp_path):
    folder = pictures_and_their_arrays(tmp_path)
    for inputs in ({"input": "mask"}, {"input": "array", "extra_inputs": ["mask"]}):
        assert "leaves the field target" in refused(folder, **inputs, target="depth", transform="random-crop:8")


def test_other_labels_make_other_data(tmp_path):
    for name, labels in [("a", [0, 1, 2]), ("b", [1, 2, 0])]:
        table(x=[[1.0]] * 30, label=labels * 10).to_parquet(tmp_path / f"{name}.parquet")
    assert len({ringside("data", "check", file)["fingerprint"] for file in tmp_path.iterdir()}) == 2
