"""A script's own loop and optimizer, fed by Ringside's loader.

python examples/python/feed.py [DATA]
"""

import sys

import torch
from torch import nn

import ringside

data = sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist"
loader = ringside.Loader(data, global_batch=256, seed=0)
model = nn.Sequential(nn.Flatten(), nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10)).to(loader.device)
optimizer = torch.optim.AdamW(model.parameters())

for epoch in range(2):
    for images, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images / 255), labels)
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}, and the next batch is {loader.state_dict()['position']}")
