"""A DDP script whose steps take about 10 ms at a width of 768, and little but Python's own time at 1.

torchrun --nproc-per-node 1 ddp_step.py WIDTH STEPS
Prints a line of JSON with the last loss, and the lower quartile of each of two random halves of the epochs. Under
-m ringside it takes the hooks out for the second half, since two runs differ by more than the hooks cost.
"""

import json
import random
import statistics
import sys
import time

import torch
from torch import nn
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

width, steps = int(sys.argv[1]), int(sys.argv[2])
torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
batch = max(width // 4, 1)
data = torch.utils.data.TensorDataset(torch.randn(5 * batch, width), torch.randint(10, (5 * batch,)))
loader = torch.utils.data.DataLoader(data, batch)
model = nn.parallel.DistributedDataParallel(
    nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10))
)
optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
iterator = torch.utils.data.dataloader._BaseDataLoaderIter
places = [(iterator, "__next__"), (iterator, "_next_index"), (torch.autograd, "backward")]
wrappers = [(owner, name, getattr(owner, name)) for owner, name in places]
hooks = [(table, dict(table)) for table in (_global_optimizer_pre_hooks, _global_optimizer_post_hooks)]


def set_hooks(on: bool) -> None:
    for owner, name, wrapper in wrappers:
        setattr(owner, name, wrapper if on else getattr(wrapper, "__wrapped__", wrapper))
    for table, entries in hooks:
        table.clear()
        table.update(entries if on else {})


draw = random.Random(0)
halves: list[list[float]] = [[], []]
for _ in range(steps // len(loader)):
    half = draw.randrange(2)
    set_hooks(half == 0)
    ends = []
    for inputs, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        ends.append(time.perf_counter())
    halves[half] += [end - start for start, end in zip(ends, ends[1:], strict=False)]
if torch.distributed.get_rank() == 0:
    first, second = (statistics.quantiles(seconds)[0] for seconds in halves)
    print(json.dumps({"first": first, "second": second, "loss": loss.item()}))
torch.distributed.destroy_process_group()
time.sleep(0.3)  # Gloo's threads abort the process if they still need the GIL when Python ends.
