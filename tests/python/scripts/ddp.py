"""A DDP script that knows nothing of Ringside. Its options plant a cause or a fault."""

import argparse
import contextlib
import ctypes
import hashlib
import json
import os
import signal
import sys
import time

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=12)
parser.add_argument("--accumulate", type=int, default=1)
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--no-loader", action="store_true")
parser.add_argument("--wrap", choices=["ddp", "by-hand", "fsdp", "compile", "compile-step"], default="ddp")
parser.add_argument("--slow", choices=["input", "compute", "optimizer", "all-reduce", "rank", "gpu"])
parser.add_argument("--evaluate", type=float, default=0, help="for so many seconds, on rank 0")
parser.add_argument("--fault", default="", help="KIND@STEP:RANK, where step 0 is start-up")
options = parser.parse_args()
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def meet_the_planted_fault(step):
    kind, _, place = options.fault.partition("@")
    if place not in (f"{step}:{rank}", f"{step}:all"):
        return
    sys.stdout.write(f"fault at {time.monotonic()}\n")  # Not flushed, as a script's last lines usually are not.
    if kind in ("gil", "stop"):
        sys.stdout.flush()
    if kind == "sleep":
        time.sleep(1000)
    elif kind == "spin":
        while True:
            os.path.exists("never")
    elif kind == "gil":
        ctypes.PyDLL(None).sleep(1000)
    elif kind == "stop":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif kind == "barrier":
        dist.barrier(other_group)
    elif kind == "raise":
        raise KeyError("planted")


meet_the_planted_fault(0)

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

BATCH, PAUSE = 8, 0.05
device = torch.device("cuda:0" if os.environ.get("RINGSIDE_DEVICE") == "cuda" else "cpu")


class Data(torch.utils.data.Dataset):
    def __len__(self):
        return options.steps * options.accumulate * BATCH * ranks

    def __getitem__(self, index):
        time.sleep(PAUSE / BATCH if options.slow == "input" else 0)
        return torch.randn(32, generator=torch.Generator().manual_seed(index)), index % 4


class Network(torch.nn.Sequential):
    def forward(self, inputs):
        if options.slow == "compute" or (options.slow == "rank" and rank == 1):
            time.sleep(PAUSE)
        return super().forward(inputs)


class Optimizer(torch.optim.AdamW):
    def step(self):
        if options.slow == "optimizer":
            time.sleep(PAUSE)
        if options.slow == "gpu":
            torch.cuda._sleep(100_000_000)
        return super().step()


def slow_all_reduce(state, bucket):
    def average(done):
        time.sleep(PAUSE)
        return done.value()[0] / ranks

    return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(average)


def train_on(inputs, labels, is_last):
    skips_sum = not is_last and hasattr(model, "no_sync")
    with model.no_sync() if skips_sum else contextlib.nullcontext():
        torch.nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device)).backward()
    if not is_last:
        return
    if options.wrap == "by-hand":
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)
    optimizer.step()
    optimizer.zero_grad()


@torch.no_grad()
def evaluate():
    network.eval()
    batches = [(torch.zeros(BATCH, 32), 0)] * 20
    for inputs, _ in batches if options.no_loader else torch.utils.data.DataLoader(batches, None):
        compiled(inputs.to(device))
        time.sleep(options.evaluate / 20)
    network.train()


if ranks > 1:
    dist.init_process_group("gloo")
    other_group = dist.new_group()
torch.manual_seed(0)
layers = [torch.nn.Linear(32, 64), torch.nn.BatchNorm1d(64), torch.nn.Dropout(), torch.nn.Linear(64, 4)]
model = compiled = network = Network(*layers).to(device)
if options.wrap == "fsdp":
    from torch.distributed.fsdp import fully_shard

    fully_shard(model, mesh=dist.device_mesh.init_device_mesh(device.type, (ranks,)))
elif ranks > 1 and options.wrap != "by-hand":
    model = torch.nn.parallel.DistributedDataParallel(network)
    if options.slow == "all-reduce":
        model.register_comm_hook(None, slow_all_reduce)
optimizer = Optimizer(model.parameters())
if options.wrap == "compile":
    model, compiled = torch.compile(model, backend="aot_eager"), torch.compile(network, backend="aot_eager")
if options.wrap == "compile-step":
    train_on = torch.compile(train_on, backend="aot_eager")

if options.no_loader:
    loader = ((torch.randn(BATCH, 32), torch.randint(4, (BATCH,))) for _ in range(options.steps * options.accumulate))
else:
    sampler = torch.utils.data.DistributedSampler(Data(), ranks, rank)
    loader = torch.utils.data.DataLoader(Data(), BATCH, sampler=sampler, num_workers=options.workers)
if options.workers:
    time.sleep(0.3)  # In Python 3.11.2, a worker hangs if it is forked just as a thread of Gloo's asks for the GIL.
for number, (inputs, labels) in enumerate(loader):
    meet_the_planted_fault(number // options.accumulate + 1)
    train_on(inputs, labels, (number + 1) % options.accumulate == 0)
    if options.evaluate and number == 5 and rank == 0:
        evaluate()

if rank == 0 and options.wrap != "fsdp":
    values = [*network.state_dict().values(), torch.get_rng_state()]
    digest = hashlib.sha256(b"".join(value.cpu().numpy().tobytes() for value in values)).hexdigest()
    print("result", json.dumps({"digest": digest, "threads": torch.get_num_threads()}))
if ranks > 1:
    dist.barrier()
    dist.destroy_process_group()
    time.sleep(0.3)  # Gloo's threads abort the process if they still need the GIL when Python ends.
