"""failing.py FAULT   Trains a small module, and meets a fault in the last rank's fifth step."""

import contextlib
import os
import signal
import sys
import time

import torch

import ringside

ringside.init(timeout=4 if sys.argv[1] in ("sleep", "save") else 600)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 10))


def meet(place):
    if step != 4 or ringside.rank() != ringside.world_size() - 1:
        return
    if sys.argv[1] in (place, "swallowed" if place == "forward" else None):
        raise KeyError("planted")
    if (place, sys.argv[1]) == ("forward", "sleep"):
        time.sleep(1000)
    if (place, sys.argv[1]) == ("between", "exit"):
        sys.exit(7)
    if (place, sys.argv[1]) == ("between", "sigterm"):
        os.kill(os.getpid(), signal.SIGTERM)
    if (place, sys.argv[1]) == ("between", "save"):
        trainer.save()


def losses(images, labels):
    meet("forward")
    logits = model(images.float())
    logits.register_hook(lambda gradient: meet("backward"))
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none")


loader = ringside.Loader("synthetic", 32)
trainer = ringside.Trainer(model, losses, ringside.Sgd())
with contextlib.suppress(*[KeyError] * (sys.argv[1] == "swallowed")):
    for step in range(trainer.resume(loader, "saved") if sys.argv[1] in ("sigterm", "save") else 0, 20):  # noqa: B007
        meet("between")
        trainer.step(*loader.next())
    sys.stdout.write(f"{trainer.report().steps}\n")  # An unbuffered `print` is two writes, which ranks interleave.
