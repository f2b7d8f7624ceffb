"""A DDP script whose steps take about 10 ms at a width of 512, and little but Python's own time at 1.

torchrun --nproc-per-node 2 ddp_step.py WIDTH STEPS
Prints a line of JSON with the median step and the last loss.
"""

import json
import statistics
import sys
import time

import torch
from torch import nn

width, steps = int(sys.argv[1]), int(sys.argv[2])
torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
batch = max(width // 4, 1)
data = torch.utils.data.TensorDataset(torch.randn(200 * batch, width), torch.randint(10, (200 * batch,)))
loader = torch.utils.data.DataLoader(data, batch)
model = nn.parallel.DistributedDataParallel(
    nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10))
)
optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
ends = []
while len(ends) < steps:
    for inputs, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        ends.append(time.perf_counter())
if torch.distributed.get_rank() == 0:
    seconds = statistics.median(end - start for start, end in zip(ends, ends[1:], strict=False))
    print(json.dumps({"seconds": seconds, "loss": loss.item()}))
torch.distributed.destroy_process_group()
