"""GPT-2 in and out, against Transformers."""

import json
import math
import pathlib
import sys

import numpy
import pytest
import torch
from running import SOURCE, largest_gap, logged, logits, order, refusal, ringside, run, save_arrays
from safetensors.torch import load_file, save_file
from torch.nn import functional
from torch.optim import lr_scheduler
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

TEXT = pathlib.Path("/usr/share/common-licenses/GPL-3")


def sequences(tokens, length):
    count = (len(tokens) - 1) // length
    tokens = torch.as_tensor(numpy.asarray(tokens, dtype=numpy.int64))
    return tokens[: count * length].view(count, length), tokens[1 : count * length + 1].view(count, length)


def loss_of(model, inputs, targets, **options):
    return functional.cross_entropy(model(inputs).logits.flatten(0, 1), targets.flatten(), **options)


def compare_logits(name, folder, inputs, tmp_path):
    model, loading = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not loading["missing_keys"] and not loading["mismatched_keys"]
    ours = logits(folder, save_arrays(tmp_path / "set.npz", inputs, inputs), tmp_path / "logits")
    with torch.no_grad():
        assert largest_gap(name, ours, model(inputs).logits) < 1e-4
    return loading


@pytest.fixture(scope="module")
def tokens(distilgpt2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("text") / "tokens"
    run(sys.executable, SOURCE / "examples/tokenize_text.py", distilgpt2, folder, TEXT)
    return folder


def test_published_weights_give_transformers_logits_and_perplexity(distilgpt2, tokens, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(distilgpt2)
    train, val = numpy.load(tokens / "train.npy"), numpy.load(tokens / "val.npy")
    assert [*train, *val] == [*tokenizer(TEXT.read_text()).input_ids, tokenizer.eos_token_id]
    compare_logits("distilgpt2's logits", distilgpt2, sequences(train, 64)[0][:3], tmp_path)

    inputs, targets = sequences(val, 32)
    with torch.no_grad():
        expected = loss_of(AutoModelForCausalLM.from_pretrained(distilgpt2), inputs, targets).item()
    scored = ringside("evaluate", "--weights", distilgpt2, "--data", tokens, "--sequence-length", 32, ranks=2)
    assert scored["metrics"] == pytest.approx({"perplexity": math.exp(expected), "tokens": targets.numel()}, rel=1e-4)
    assert scored["tokens_per_second"] == pytest.approx(32 * scored["samples_per_second"])
    assert "left out transformer.h.0.attn.bias" in scored["said"]


def test_twenty_steps_match_pytorch_and_the_export_loads_back(distilgpt2, tokens, tmp_path):
    recipe = (
        "--steps 20 --global-batch 4 --accumulate 2 --sequence-length 32 --learning-rate 1e-4 --beta1 0.8 --beta2 0.95 "
        "--epsilon 1e-6 --weight-decay 0.5 --no-decay *.bias,*ln_* --freeze wpe,transformer.h.0 --rate-factor h.5=3 "
        "--warmup-steps 5 --decay linear --min-learning-rate 2e-5 --clip-norm 1 --label-smoothing 0.05 --dropout 0"
    ).split()
    outputs = ["--log", tmp_path / "log", "--export", tmp_path / "tuned"]
    report = ringside("train", "--weights", distilgpt2, "--data", tokens, *recipe, *outputs, ranks=2)

    model = AutoModelForCausalLM.from_pretrained(distilgpt2, embd_pdrop=0, attn_pdrop=0, resid_pdrop=0).train()
    model.transformer.wpe.requires_grad_(False)
    model.transformer.h[0].requires_grad_(False)
    groups = [
        {"params": [value], "weight_decay": 0 if value.dim() == 1 else 0.5, "lr": 3e-4 if ".h.5." in name else 1e-4}
        for name, value in model.named_parameters()
        if value.requires_grad
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.8, 0.95), eps=1e-6, fused=True)
    phases = [lr_scheduler.LinearLR(optimizer, 1 / 5, total_iters=4), lr_scheduler.LinearLR(optimizer, 1, 0.2, 15)]
    schedule = lr_scheduler.SequentialLR(optimizer, phases, [5])
    inputs, targets = sequences(numpy.load(tokens / "train.npy"), 32)
    losses, rates = [], []
    for first, second in order(len(inputs), 4, 2, 20):
        loss = loss_of(model, inputs[first + second], targets[first + second], label_smoothing=0.05)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        losses.append(loss.item())
        rates.append(optimizer.param_groups[0]["lr"])
        schedule.step()
    assert logged(tmp_path / "log", "learning_rate") == pytest.approx(rates, rel=1e-6)
    assert largest_gap("distilgpt2's losses", logged(tmp_path / "log", "loss"), losses) < 1e-3
    assert report["tokens_per_second"] == pytest.approx(32 * report["steady_samples_per_second"])
    with torch.no_grad():
        validation = loss_of(model, *sequences(numpy.load(tokens / "val.npy"), 32)).item()
    assert report["evaluation_loss"] == pytest.approx(validation, abs=1e-3)

    exported = load_file(tmp_path / "tuned/model.safetensors")
    for name, value in model.named_parameters():
        torch.testing.assert_close(exported[name], value, atol=2e-5, rtol=1e-4)
    loading = compare_logits("the exported distilgpt2's logits", tmp_path / "tuned", inputs[:3], tmp_path)
    assert not loading["unexpected_keys"]
    assert AutoTokenizer.from_pretrained(tmp_path / "tuned")("Hello world").input_ids == [15496, 995]


def small_model(folder, **settings):
    torch.manual_seed(0)
    sizes = {"vocab_size": 99, "n_positions": 20, "n_embd": 24, "n_layer": 2, "n_head": 3, "initializer_range": 0.2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, **settings))
    model.save_pretrained(folder, max_shard_size="20KB")
    return model


def test_any_size_loads_from_shards_and_without_the_prefix(tmp_path):
    model = small_model(tmp_path / "shards", n_inner=24, layer_norm_epsilon=0.01)
    assert len(list((tmp_path / "shards").glob("*.safetensors"))) > 1
    inputs = torch.randint(99, (3, 17))
    compare_logits("a small GPT-2's logits", tmp_path / "shards", inputs, tmp_path)
    model.transformer.save_pretrained(tmp_path / "bare")
    compare_logits("a small GPT-2's logits", tmp_path / "bare", inputs, tmp_path)


@pytest.mark.parametrize("place", ["embd_pdrop", "attn_pdrop", "resid_pdrop"])
def test_dropout_spreads_the_loss_as_transformers_does(tmp_path, place):
    model = small_model(tmp_path / "model", **{"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0} | {place: 0.4})
    inputs = torch.randint(99, (4, 16))
    with torch.no_grad():
        targets = model.eval()(inputs).logits.argmax(2)
        without = loss_of(model, inputs, targets).item()
        theirs = numpy.array([loss_of(model.train(), inputs, targets).item() for _ in range(300)])
    data = save_arrays(tmp_path / "set.npz", inputs, targets)
    still = ["--data", data, "--validation-data", data, "--learning-rate", 0, "--steps", 300]
    report = ringside("train", "--weights", tmp_path / "model", *still, "--log", tmp_path / "log")
    ours = numpy.array(logged(tmp_path / "log", "loss"))
    error = theirs.std() * math.sqrt(2 / 300)
    assert theirs.mean() - without > 20 * error
    assert ours.mean() == pytest.approx(theirs.mean(), abs=4 * error)
    assert ours.std() == pytest.approx(theirs.std(), rel=0.25)
    assert report["evaluation_loss"] == pytest.approx(without, abs=1e-5)


def test_a_model_from_scratch_exports_and_goes_on_with_bytes(tmp_path):
    text = ["--data", TEXT, "--sequence-length", 16, "--global-batch", 4, "--steps", 2]
    ringside("train", "--model", "gpt2-tiny", *text, "--export", tmp_path / "own", "--checkpoint", tmp_path / "saved")
    compare_logits("gpt2-tiny's logits", tmp_path / "own", torch.randint(256, (2, 16)), tmp_path)
    losses = [ringside("train", "--weights", tmp_path / name, *text)["loss"] for name in ("own", "saved")]
    assert losses[0] == losses[1]


def test_what_would_be_silently_wrong_is_refused(distilgpt2, tmp_path):
    for command in ("train", "evaluate"):
        assert "examples/tokenize_text.py" in refusal(command, "--weights", distilgpt2, "--data", TEXT)

    model = small_model(tmp_path / "shards")
    folder = tmp_path / "model"
    model.save_pretrained(folder)
    evaluate = ["evaluate", "--weights", folder, "--data", "synthetic:tokens=8,classes=99,samples=4"]
    config = json.loads((folder / "config.json").read_text())
    changes = {"activation_function": "relu", "scale_attn_by_inverse_layer_idx": True, "n_head": 5, "n_layer": "two"}
    for key, value in (changes | {"attn_pdrop": None, "layer_norm_epsilon": "N/A"}).items():
        (folder / "config.json").write_text(json.dumps(config | {key: value}))
        assert key in refusal(*evaluate)
    (folder / "config.json").write_text(json.dumps(config | {"n_layer": 10**9}))
    assert "the tensors have 2 layers" in refusal(*evaluate)
    (folder / "config.json").write_text(json.dumps(config))

    tensors = load_file(folder / "model.safetensors")
    save_file(tensors | {"lm_head.weight": tensors["transformer.wte.weight"].clone()}, folder / "model.safetensors")
    assert "left out lm_head.weight" in ringside(*evaluate)["said"]
    save_file(tensors | {"lm_head.weight": tensors["transformer.wte.weight"] + 1}, folder / "model.safetensors")
    assert "is not tied" in refusal(*evaluate)
    (folder / "config.json").unlink()
    assert "how many heads" in refusal(*evaluate)
