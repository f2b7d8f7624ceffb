"""A published model under tuned DDP or under ringside.Trainer, from batches that are already in memory.

torchrun --nproc-per-node 2 published_step.py distilgpt2|resnet18 FOLDER ddp|ringside
Prints a line of JSON with the median speed, rank 0's memory and its last loss.
"""

import json
import os
import statistics
import sys
import threading
import time
from pathlib import Path

import torch

name, folder, side = sys.argv[1:]
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
torch.manual_seed(rank)
if name == "distilgpt2":
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder).train()
    batch = (torch.randint(50257, (4, 128)),) * 2
else:
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True)
    batch = torch.randn(16, 3, 224, 224), torch.randint(1000, (16,))
losses = []


def loss_of(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    if name == "distilgpt2":
        loss = model(inputs, labels=labels).loss
    else:
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
    losses.append(loss.item())
    return loss


def kibibytes(file: str, field: str) -> int:
    return int(Path("/proc/self", file).read_text().split(f"\n{field}:")[1].split()[0])


def sample_memory() -> None:
    """Resident memory counts a page that two ranks share once for each. The proportional kind divides it."""
    while True:
        proportional.append(kibibytes("smaps_rollup", "Pss"))
        time.sleep(0.02)


if side == "ringside":
    import ringside

    step = ringside.Trainer(model, loss_of, ringside.AdamW(1e-5)).step
else:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(
        model, gradient_as_bucket_view=True, static_graph=True, broadcast_buffers=False
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step(*batch: torch.Tensor) -> None:
        optimizer.zero_grad()
        loss_of(*batch).backward()
        optimizer.step()


seconds = []
for _ in range(7):  # DDP rebuilds its buckets in the first two.
    start = time.perf_counter()
    step(*batch)
    seconds.append(time.perf_counter() - start)
proportional: list[int] = []
threading.Thread(target=sample_memory, daemon=True).start()
for _ in range(2):
    step(*batch)
if rank == 0:
    speed = ranks * len(batch[0]) / statistics.median_low(seconds[2:])
    memory = {"resident": kibibytes("status", "VmHWM") * 1024, "proportional": max(proportional) * 1024}
    print(json.dumps({"samples_per_second": speed, "loss": losses[-1]} | memory))
if side == "ddp":
    torch.distributed.destroy_process_group()
    time.sleep(0.3)  # Gloo's threads abort the process if they still need the GIL when Python ends.
