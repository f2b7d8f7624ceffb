"""One epoch on any number of ranks: torchrun --nproc-per-node 2 examples/python/smallest.py"""

from torch import nn

import ringside

model = nn.Sequential(nn.Flatten(), nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10))
loader = ringside.Loader("/usr/share/datasets/fashion-mnist", global_batch=256)
trainer = ringside.Trainer(model, lambda x, y: nn.functional.cross_entropy(model(x / 255), y), ringside.AdamW())
for images, labels in loader:
    trainer.step(images, labels)
report = trainer.report()
if ringside.rank() == 0:
    print(report)
