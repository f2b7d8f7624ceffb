"""What Loader and Trainer must do on any device and any number of ranks, against plain PyTorch on the whole batch.

python contract.py FOLDER [NAME...]   The folder is for files, and all ranks share it. It needs no pytest.
"""

import copy
import gc
import math
import pathlib
import sys
import warnings

import numpy
import torch
import torch.nn.functional as F
from torch import nn

import ringside

FOLDER = pathlib.Path(sys.argv[1])
RANK, RANKS, DEVICE = ringside.rank(), ringside.world_size(), ringside.device()
SGD = ringside.Sgd(0.1, momentum=0.9, weight_decay=0.01)
torch.backends.cudnn.allow_tf32 = False


class Network(nn.Module):
    """It has a tied weight, a frozen one, one that is never used, and a layer that only some samples use."""

    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.embedding, self.frozen, self.head = nn.Embedding(7, 8), nn.Linear(8, 8), nn.Linear(8, 7)
        self.unused, self.rare = nn.Linear(8, 8), nn.Linear(8, 8)
        self.head.weight = self.embedding.weight
        self.frozen.requires_grad_(False)

    def forward(self, tokens):
        hidden = self.frozen(self.embedding(tokens)).tanh()
        if (tokens == 0).any():
            hidden = hidden + self.rare(hidden) * (tokens == 0)[..., None]
        return self.head(hidden)


def batches(count, *shape):
    draw = torch.Generator().manual_seed(1)
    return [torch.randint(7, (2, *shape), generator=draw).unbind() for _ in range(count)]


def share(batch):
    return [field.tensor_split(RANKS)[RANK] for field in batch]


def losses_of(model):
    return lambda tokens, labels: F.cross_entropy(model(tokens), labels, reduction="none")


def plain_sgd(parameters):
    return torch.optim.SGD(parameters, 0.1, momentum=0.9, weight_decay=0.01)


def follow(trainer, model, twin, optimizer, data, mean_loss=None, clip=0, after_step=lambda: None):
    """Trains both, and compares each loss and the last weights."""
    for batch in data:
        trainer.step(*share(batch))
        optimizer.zero_grad()
        loss = mean_loss(*batch) if mean_loss else losses_of(twin)(*batch).mean()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(twin.parameters(), clip)
        optimizer.step()
        after_step()
        assert math.isclose(trainer.loss, loss.item(), rel_tol=1e-4), (trainer.loss, loss.item())
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-5, check_device=False)


def refused(text, call):
    try:
        call()
    except ringside.InputError as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"nothing was refused for '{text}'")


def check_tied_frozen_and_unused_parameters_from_rank_0s_weights():
    model, twin = Network(seed=RANK), Network()
    trainer = ringside.Trainer(model, losses_of(model), SGD, bucket_bytes=64)
    follow(trainer, model, twin, plain_sgd(twin.parameters()), batches(8, 5))
    assert model.head.weight is model.embedding.weight and torch.equal(
        model.unused.weight.cpu(), Network().unused.weight
    )
    assert any("got no gradient" in warning for warning in trainer.report().warnings)


def check_a_rank_may_have_no_samples():
    model, twin = Network(), Network()
    follow(ringside.Trainer(model, losses_of(model), SGD), model, twin, plain_sgd(twin.parameters()), batches(4, 1))


def check_adamw_with_groups_a_schedule_clipping_and_accumulation():
    model, twin = Network(), Network()
    trainer = ringside.Trainer(
        model,
        losses_of(model),
        ringside.AdamW(0.01, weight_decay=0.1),
        groups=[ringside.ParameterGroup("rare", frozen=True), ringside.ParameterGroup("head", rate_factor=3)],
        schedule=ringside.Schedule(decay="cosine", decay_steps=8),
        clip_norm=0.1,
        accumulation=3,
    )
    twin.rare.requires_grad_(False)
    groups = [{"params": [twin.embedding.weight]}, {"params": [twin.head.bias], "lr": 0.03}]
    optimizer = torch.optim.AdamW(groups, 0.01, weight_decay=0.1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8)
    follow(trainer, model, twin, optimizer, batches(8, 11), clip=0.1, after_step=cosine.step)
    assert not model.rare.weight.requires_grad
    trainer.close()
    assert model.rare.weight.requires_grad and not model.frozen.weight.requires_grad


def check_a_mean_a_loss_for_each_token_and_weights_give_pytorchs_mean():
    def each_token(model, tokens, labels, **options):
        return F.cross_entropy(model(tokens).flatten(0, 1), labels.flatten(), **options)

    def weighted(model, tokens, labels):
        losses = each_token(model, tokens, labels, reduction="none")
        return ringside.Scores(losses, weights=labels.flatten() != 3)

    for loss, ignored in [
        (each_token, -100),
        (lambda *given: each_token(*given, reduction="none"), -100),
        (weighted, 3),
    ]:
        model, twin = Network(), Network()
        trainer = ringside.Trainer(model, lambda *batch, m=model, f=loss: f(m, *batch), SGD, accumulation=2)
        mean = lambda *batch, t=twin, i=ignored: each_token(t, *batch, ignore_index=i)  # noqa: E731
        follow(trainer, model, twin, plain_sgd(twin.parameters()), batches(4, 7, 5), mean)


def check_batches_of_any_form_and_sparse_gradients():
    torch.manual_seed(0)
    model = nn.Embedding(7, 7, sparse=True)
    twin = nn.Embedding.from_pretrained(model.weight.detach().clone(), freeze=False)

    def loss(inputs, *, names, labels, scale):
        assert [int(name) for name in names] == inputs["tokens"][0].tolist()
        return F.cross_entropy(model(inputs["tokens"][0]), labels, reduction="none") * scale

    trainer, optimizer = ringside.Trainer(model, loss, SGD, accumulation=2), plain_sgd(twin.parameters())
    for batch in batches(3, 9):
        tokens, labels = share(batch)
        trainer.step(
            {"tokens": [tokens]}, names=[str(token) for token in tokens.tolist()], labels=labels.numpy(), scale=1
        )
        optimizer.zero_grad()
        losses_of(twin)(*batch).mean().backward()
        optimizer.step()
    torch.testing.assert_close(model.weight.cpu(), twin.weight)


def check_the_module_and_its_tensors_outlive_the_trainer():
    model = Network()
    trainer = ringside.Trainer(model, losses_of(model), SGD)
    tokens, labels = (field.to(DEVICE) for field in batches(1, 6)[0])
    trainer.step(tokens, labels)
    views, copies = model.state_dict(), copy.deepcopy(model.state_dict())
    torch.save(model, FOLDER / f"whole-{RANK}.pt")
    del trainer
    torch.testing.assert_close(model.state_dict(), copies, rtol=0, atol=0)
    losses_of(model)(tokens, labels).mean().backward()
    assert model.head.bias.grad.abs().sum() > 0

    twin = copy.deepcopy(model).cpu()
    follow(ringside.Trainer(model, losses_of(model), SGD), model, twin, plain_sgd(twin.parameters()), batches(2, 5))
    del model
    gc.collect()
    torch.testing.assert_close(views, copies, rtol=0, atol=0)


def check_evaluation_validation_and_the_best_weights():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(7, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 7))
    model[2].eval()

    def score(tokens, labels):
        logits = model(tokens)
        losses = F.cross_entropy(logits, labels, reduction="none")
        return ringside.Scores(losses, logits.argmax(1) == labels, sums={"threes": labels == 3})

    def metrics(summed):
        return {"three_share": summed.metrics["threes"] / summed.samples}

    trainer = ringside.Trainer(model, score, ringside.Sgd(3), sums=["threes"], metrics=metrics)
    held_out = batches(3, 5)
    trainer.validate_with([share(batch) for batch in held_out], every_steps=2, patience=2)
    tokens, labels = (torch.cat(field).to(DEVICE) for field in zip(*held_out, strict=True))
    for batch in batches(60, 12):
        trainer.step(*share(batch))
        if trainer.should_stop:
            break
    assert [layer.training for layer in model] == [True, True, False, True]
    result = trainer.evaluate(dict(zip(("tokens", "labels"), share(batch), strict=True)) for batch in held_out)
    logits = copy.deepcopy(model).eval()(tokens)
    assert trainer.should_stop and result.samples == 15
    assert math.isclose(result.loss, F.cross_entropy(logits, labels).item(), rel_tol=1e-4)
    assert math.isclose(result.accuracy, (logits.argmax(1) == labels).sum().item() / 15, rel_tol=1e-6)
    assert math.isclose(result.metrics["three_share"], (labels == 3).sum().item() / 15, rel_tol=1e-6)
    best = min(trainer.evaluations, key=lambda one: one.loss)
    assert trainer.export_weights(FOLDER / "best") == best.step == trainer.progress.steps - 4


class Counting(nn.Sequential):
    """It replaces its buffer, where batch norm changes its own in place."""

    def __init__(self):
        torch.manual_seed(0)
        super().__init__(nn.Flatten(), nn.Linear(12, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 5))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, inputs):
        self.calls = self.calls + 1
        return super().forward(inputs)


def check_a_seeded_resume_has_the_bits_of_an_unbroken_run():
    def train(folder, steps):
        model = Counting()
        loader = ringside.Loader("synthetic:shape=3x4,type=float32,classes=5,samples=60", 12)
        with ringside.Trainer(model, losses_of(model), ringside.AdamW(), seed=5) as trainer:
            generator = torch.get_rng_state()
            for _ in range(trainer.resume(loader, FOLDER / folder), steps):
                trainer.step(*loader.next())
            trainer.save()
            assert torch.equal(torch.get_rng_state(), generator) and loader.position == steps
            assert trainer.report().hops[1]["bytes"] > 0  # The loader's own figures are in the report.
        return dict(model.named_parameters()), model.calls

    train("broken", 3)
    torch.testing.assert_close(train("broken", 8), train("unbroken", 8), rtol=0, atol=0)


def check_what_would_train_wrongly_is_refused():
    model = Network()
    batch = share(batches(1, 6)[0])
    refused("0 is a SyncBatchNorm", lambda: ringside.Trainer(nn.Sequential(nn.SyncBatchNorm(2)), losses_of(model), SGD))
    refused("ringside.Schedule", lambda: ringside.Trainer(model, losses_of(model), SGD, schedule="cosine"))
    refused("ringside.ParameterGroup", lambda: ringside.Trainer(model, losses_of(model), SGD, groups=[{"lr": 1}]))
    refused("needs float32", lambda: ringside.Trainer(Network().half(), losses_of(model), SGD))
    refused("no values yet", lambda: ringside.Trainer(nn.LazyLinear(3), losses_of(model), SGD))
    refused("ringside.AdamW", lambda: ringside.Trainer(model, losses_of(model), plain_sgd(model.parameters())))
    refused(
        "matches no", lambda: ringside.Trainer(model, print, SGD, groups=[ringside.ParameterGroup("x", frozen=True)])
    )
    first = ringside.Trainer(model, losses_of(model), SGD)
    refused("first axis", lambda: first.step("text"))
    refused("pass None", lambda: first.resume(torch.utils.data.DataLoader(range(3)), FOLDER / "never"))
    refused("iterator", lambda: first.validate_with(iter([batch])))
    model.frozen.requires_grad_(True)
    refused("frozen.weight has been frozen or thawed", lambda: first.step(*batch))
    second = ringside.Trainer(model, losses_of(model), SGD)
    second.step(*batch)
    model.head.bias.data = model.head.bias.data.clone()
    refused("head.bias has been replaced or moved", lambda: second.step(*batch))


def check_a_new_trainer_thaws_what_the_last_ones_groups_froze():
    model, twin = Network(), Network()
    frozen = [ringside.ParameterGroup("embedding", frozen=True)]
    refused("rate", lambda: ringside.Trainer(model, losses_of(model), ringside.Sgd(-1), groups=frozen))
    assert model.embedding.weight.requires_grad
    trainer = ringside.Trainer(model, losses_of(model), SGD, groups=frozen)
    trainer = ringside.Trainer(model, losses_of(model), SGD)
    follow(trainer, model, twin, plain_sgd(twin.parameters()), batches(2, 5))


def check_batches_are_the_frameworks_own_and_never_change():
    values = numpy.random.default_rng(0).integers(256, size=(40, 6, 5, 3), dtype=numpy.uint8)
    path = FOLDER / f"images-{RANK}.npz"
    numpy.savez(path, x=values, y=numpy.arange(40))
    loader = ringside.Loader(path, 4 * RANKS, transform="normalize:0.5:0.25", depth=2)
    side = torch.cuda.Stream(DEVICE) if DEVICE.type == "cuda" else None
    kept, copies = [], []
    with torch.cuda.stream(side) if side else warnings.catch_warnings():
        for _ in range(3 * len(loader)):
            if side:
                # The stream is busy, with work on memory that the next batch is likely to get.
                scratch = torch.empty(4, 3, 6, 5, device=DEVICE)
                torch.cuda._sleep(2_000_000)
                scratch.fill_(math.nan)
                del scratch
            kept.append(loader.next())
            copies.append(kept[-1]["input"].clone())
    if side:
        side.synchronize()
    del loader
    for (images, labels), early in zip(kept, copies, strict=True):
        assert images.device == labels.device == DEVICE and images.untyped_storage().resizable()
        expected = (torch.from_numpy(values[labels.cpu().numpy()]).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
        torch.testing.assert_close(images.cpu(), expected)
        assert torch.equal(images, early)


for name, check in list(globals().items()):
    if name.startswith("check_") and (len(sys.argv) == 2 or name in sys.argv):
        check()
        if RANK == 0:
            print("passed", name, flush=True)
