"""ringside.Loader, in this process unless a test needs another."""

import ast
import io
import json
import pickle
import random
import signal
import subprocess
import sys
import tarfile

import numpy
import pytest
import torch
import torchvision
from launching import launch, launcher
from PIL import Image
from running import BUILD, SOURCE, run, save_arrays
from torchvision import transforms

import ringside

FASHION = "/usr/share/datasets/fashion-mnist"


@pytest.fixture
def counting(tmp_path):
    """Each of 50 samples is its own number."""
    return save_arrays(tmp_path / "counting.npz", numpy.arange(50, dtype="f4")[:, None], numpy.arange(50))


def labels_of(batches):
    return [batch["target"].tolist() for batch in batches]


def write_shard(path, samples):
    with tarfile.open(path, "w") as shard:
        for number, members in enumerate(samples):
            for name, value in members.items():
                content = io.BytesIO()
                numpy.save(content, value) if name.endswith("npy") else content.write(str(value).encode())
                header = tarfile.TarInfo(f"{number:04}.{name}")
                header.size = content.tell()
                shard.addfile(header, io.BytesIO(content.getvalue()))
    return path


def test_images_are_torchvisions(photos):
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    steps.append(transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    expected = torchvision.datasets.ImageFolder(photos / "val", transforms.Compose(steps))
    loader = ringside.Loader(photos, 48, transform="imagenet-train", test_set=True, shuffle=False)
    assert (len(loader), loader.samples, loader.class_names) == (2, 64, expected.classes)
    for (images, labels), theirs in zip(loader, torch.utils.data.DataLoader(expected, 48), strict=True):
        assert torch.equal(labels, theirs[1]) and (images - theirs[0]).abs().mean() < 0.01


@pytest.mark.parametrize("ending", ["", ",normalize", ",normalize,channels-last", ",normalize,bf16"])
def test_every_layout_has_the_same_axes_and_values(photos, ending):
    def first(transform, **options):
        return ringside.Loader(photos, 4, transform="random-resized-crop:24,flip" + transform, **options).next()[0]

    images = first(ending)
    expected = first(",normalize")
    if not ending:
        images = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(images / 255)
    assert images.shape == (4, 3, 24, 24)
    torch.testing.assert_close(images.float(), expected, atol=0.02 if "bf16" in ending else 1e-5, rtol=0)
    assert images.is_contiguous(memory_format=torch.channels_last) == ("channels-last" in ending)
    if "bf16" in ending:
        with pytest.raises(ringside.InputError, match="NumPy has no bfloat16"):
            first(ending, framework="numpy")
    else:
        assert numpy.array_equal(first(ending, framework="numpy"), first(ending).numpy())


def test_idx_text_and_tokens(tmp_path):
    images, labels = ringside.Loader(FASHION, 100, shuffle=False).next()
    assert images.shape[0] == 100 and images.dtype == torch.uint8 and labels[:5].tolist() == [9, 0, 0, 3, 0]
    (tmp_path / "words.txt").write_text("abcdefghijklm")
    inputs, targets = ringside.Loader(tmp_path / "words.txt", 3, sequence_length=4, shuffle=False).next()
    assert [bytes(row) for row in inputs.tolist() + targets.tolist()] == b"abcd efgh ijkl bcde fghi jklm".split()
    numpy.arange(9, dtype="u4").tofile(tmp_path / "train.bin")
    batch = ringside.Loader(tmp_path / "train.bin", 2, sequence_length=4, token_bytes=4, shuffle=False).next()
    assert batch["input"].tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_fields_come_by_name(tmp_path):
    samples = [{"tokens.npy": numpy.arange(n + 1), "mask.npy": numpy.full(2, n, "f4"), "cls": n} for n in range(3)]
    shard = write_shard(tmp_path / "train.tar", samples)
    loader = ringside.Loader(
        shard, 3, input="tokens.npy", extra_inputs=["mask.npy"], pad_to={"tokens.npy": 4}, shuffle=False
    )
    for batch in (loader.next(), pickle.loads(pickle.dumps(loader.next()))):
        assert {name: field.tolist() for name, field in batch.items()} == {
            "input": [[0, 0, 0, 0], [0, 1, 0, 0], [0, 1, 2, 0]],
            "target": [0, 1, 2],
            "mask.npy": [[0, 0], [1, 1], [2, 2]],
            "input.length": [1, 2, 3],
        }
    assert list(loader.fields) == list(dict(batch)) and batch[1] is batch["target"]
    with pytest.raises(KeyError, match="but has input, target"):
        batch["label"]


def test_a_loop_takes_one_epoch_and_the_next_is_reshuffled(counting):
    loader = ringside.Loader(counting, 8)
    first, second = labels_of(loader), labels_of(loader)
    assert len(first) == len(second) == len(loader) == 7 and first != second
    assert sorted(sum(first, [])) == sorted(sum(second, [])) == list(range(50))
    assert len(list(ringside.Loader(counting, 8, drop_last=True))) == 6
    loader.set_epoch(0)
    next(iter(loader))
    assert labels_of(loader) == second
    loader.set_epoch(0)
    next(iter(loader))
    loader.set_epoch(0)
    assert labels_of(loader) == first


def test_a_state_resumes_at_any_place_on_any_number_of_ranks(counting):
    whole = ringside.Loader(counting, 8, seed=3)
    expected = [sorted(batch) for _ in range(3) for batch in labels_of(whole)]
    draw = random.Random(0)
    for stop in (0, 1, 6, 7, 8, 13, 14):
        before, after = draw.randint(1, 5), draw.randint(1, 5)
        saver = ringside.Loader(counting, 8, seed=3, shard=(draw.randrange(before), before))
        for _ in range(stop):
            saver.next()
        stored = io.BytesIO()
        torch.save(saver.state_dict(), stored)
        shares = []
        for rank in range(after):
            loader = ringside.Loader(counting, 8, seed=3, shard=(rank, after))
            next(iter(loader))
            loader.load_state_dict(torch.load(io.BytesIO(stored.getvalue())))
            loader.set_epoch(stop // 7)
            shares.append(labels_of(loader))
        assert [sorted(sum(batch, [])) for batch in zip(*shares, strict=True)] == expected[stop : stop // 7 * 7 + 7]


def test_a_state_of_version_1_loads():
    loader = ringside.Loader("synthetic:samples=100", 8, seed=3)
    loader.load_state_dict(json.loads((SOURCE / "tests/stored/loader-state-1.json").read_text()))
    assert (loader.position, loader.epoch) == (20, 1)


def test_the_state_of_something_else_is_refused_and_moves_nothing(counting):
    loader = ringside.Loader(counting, 8)
    own = loader.state_dict()
    loader.next()
    for state, cause in [
        (ringside.Loader(counting, 4).state_dict(), "the global batch was 4, and is now 8"),
        (ringside.Loader(counting, 8, seed=1).state_dict(), "seed was 1"),
        (ringside.Loader("synthetic", 8).state_dict(), "other data"),
        ({}, "not what Loader.state_dict gave"),
        (own | {"position": -1}, "not a count"),
        (own | {"version": 2}, "version 2"),
    ]:
        with pytest.raises(ringside.InputError, match=cause):
            loader.load_state_dict(state)
    assert loader.position == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"path": "missing\udcff"}, "missing"),
        ({"path": [1, 2]}, "from a path, and cannot take a list"),
        ({"global_batch": -1}, "global_batch cannot be -1"),
        ({"global_batch": 0}, "batch"),
        ({"transform": "flop"}, "flop"),
        ({"framework": "jax"}, "'torch' or 'numpy'"),
        ({"shard": (2, 2)}, "rank"),
        ({"test_set": True}, "no test set"),
    ],
)
def test_bad_options_are_named(counting, options, cause):
    with pytest.raises(ValueError, match=cause):
        ringside.Loader(**{"path": counting} | options)


def write_images(folder, count=3):
    for label, images in {"a": count, "b": 3}.items():
        (folder / label).mkdir()
        for number in range(images):
            Image.new("RGB", (4, 4)).save(folder / label / f"{number}.png")
    return folder


def test_a_damaged_sample_is_an_error_or_is_replaced_and_left_out_of_an_evaluation(tmp_path):
    (write_images(tmp_path) / "b/1.png").write_bytes(b"\x89PNG\r\n\x1a\n broken")
    with pytest.raises(ringside.InputError, match="1.png"):
        ringside.Loader(tmp_path, 6).next()
    loader = ringside.Loader(tmp_path, 6, shuffle=False, max_skipped=1)
    with pytest.warns(UserWarning, match="skipped .*1.png"):
        assert loader.next().replaced == [4]
    model = torch.nn.Linear(1, 1)
    trainer = ringside.Trainer(model, lambda images, labels: labels.float(), ringside.Sgd())
    result = trainer.evaluate(loader)
    assert (result.samples, result.loss) == (5, pytest.approx(2 / 5))


WAITING = """
import sys, threading, ringside
assert "numpy" not in sys.modules
threading.Timer(2, print, ["another thread runs"], {"flush": True}).start()
loader = None
try:
    loader = ringside.Loader(sys.argv[1], 100, shuffle=False, depth=2, format="images")
    list(loader)
except KeyboardInterrupt:
    print(loader and loader.position, "torch" in sys.modules)
"""


@pytest.mark.parametrize(("images", "said"), [(3, "None False\n"), (301, "3 False\n")])
def test_a_wait_lets_other_threads_run_and_ends_on_ctrl_c(tmp_path, images, said):
    """Opening reads a few files for the fingerprint, so among few images it is the opening that hangs."""
    Image.new("RGB", (4, 4)).save(write_images(tmp_path, images) / "a/hangs.png")
    preload = f"LD_PRELOAD={BUILD}/tests/libhanging_reads.so"
    command = ["timeout", "--foreground", "-s", "KILL", "40", "env", preload, sys.executable, "-c", WAITING, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "another thread runs\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (said, None) and process.returncode == 0


def test_python_may_end_while_a_daemon_thread_takes_batches():
    text = """
import threading, time, ringside
loader = ringside.Loader("synthetic")
threading.Thread(target=lambda: any(not loader.next() for _ in iter(int, 1)), daemon=True).start()
time.sleep(0.3)
print(loader.position > 0)
"""
    assert launch(sys.executable, "-c", text, timeout=30).stdout == "True\n"


def test_a_forked_child_is_refused_and_does_not_hang(counting):
    text = """
import os, sys, ringside
loader = ringside.Loader(sys.argv[1], 8)
if os.fork() == 0:
    loader.next()
print(os.wait()[1] >> 8, len(list(loader)))
"""
    done = launch(sys.executable, "-c", text, counting, timeout=30)
    assert done.stdout == "1 7\n" and "forked" in done.stderr


def test_ranks_share_each_batch_with_no_meeting_and_are_watched(counting, tmp_path):
    (tmp_path / "script.py").write_text("""
import os, sys, torch, ringside
weight = torch.zeros(1, requires_grad=True)
optimizer = torch.optim.SGD([weight])
for inputs, labels in ringside.Loader(sys.argv[1], 8):
    (inputs * weight).sum().backward()
    optimizer.step()
    os.write(1, b"".join(b"%d\\n" % label for label in labels))
""")
    done = launch(
        *launcher("torchrun"), "-m", "ringside", "--report", "report.json", "script.py", counting, cwd=tmp_path
    )
    assert sorted(map(int, done.stdout.split())) == list(range(50))
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["steps"], report["samples"]) == (7, 50) and report["shares"]["input"] > 0


def test_ranks_that_a_script_started_itself_are_not_each_given_all_the_data(counting):
    text = """
import sys, torch, ringside
from torch.testing._internal.distributed.fake_pg import FakeStore
torch.distributed.init_process_group("fake", rank=1, world_size=2, store=FakeStore())
print(len(ringside.Loader(sys.argv[1], 8, shard=(1, 2)).next()[0]))
ringside.Loader(sys.argv[1], 8)
"""
    done = launch(sys.executable, "-c", text, counting, status=1)
    assert done.stdout == "4\n" and "torch.distributed makes this rank 1 of 2" in done.stderr


def test_the_example():
    assert "and the next batch is 470" in run(sys.executable, SOURCE / "examples/python/feed.py").stdout


def test_the_stub_declares_what_the_extension_has():
    def declared(body):
        names = {getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", None) for node in body}
        return names - {None, "__init__"}

    def public(thing):
        return {name for name in vars(thing) if not name.startswith("_")}

    native = ringside.lib.native
    stub = ast.parse((SOURCE / "python/ringside/lib/native.pyi").read_text()).body
    assert declared(stub) == public(native)
    for node in stub:
        if isinstance(node, ast.ClassDef) and node.name != "Mark":
            assert declared(node.body) == public(getattr(native, node.name)), node.name
