"""An ordinary DDP script, which knows nothing of Ringside.

torchrun --nproc-per-node 2 -m ringside examples/python/ddp.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if torch.cuda.is_available() else torch.device("cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
torch.manual_seed(0)
data = TensorDataset(torch.randn(20_000, 784), torch.randint(10, (20_000,)))
loader = DataLoader(data, 128, sampler=DistributedSampler(data))
model = nn.parallel.DistributedDataParallel(
    nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10)).to(device)
)
optimizer = torch.optim.AdamW(model.parameters())

for inputs, labels in loader:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device)).backward()
    optimizer.step()
dist.destroy_process_group()
