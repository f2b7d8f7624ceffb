"""A module on Ringside's runtime, with validation and checkpoints. Run it again, on any number of ranks, to resume.

torchrun --nproc-per-node 2 examples/python/train_module.py [DATA]
"""

import sys

import torch
from torch import nn

import ringside

data = sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist"
model = nn.Sequential(nn.Flatten(), nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10))


def score(images: torch.Tensor, labels: torch.Tensor) -> ringside.Scores:
    logits = model(images / 255)
    return ringside.Scores(nn.functional.cross_entropy(logits, labels, reduction="none"), logits.argmax(1) == labels)


loader = ringside.Loader(data, global_batch=256, seed=0)
trainer = ringside.Trainer(model, score, ringside.AdamW(learning_rate=1e-3))
trainer.validate_with(ringside.Loader(data, global_batch=1000, test_set=True), every_steps=len(loader))
for _ in range(trainer.resume(loader, "saved"), 3 * len(loader)):
    trainer.step(*loader.next())
trainer.save()
report = trainer.report()
if ringside.rank() == 0:
    print(report)
