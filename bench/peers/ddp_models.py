"""PyTorch DDP over Gloo, tuned, on the networks of `ringside train`. Prints a line of JSON with the median speed.

mpirun -np 2 python ddp_models.py resnet18|gpt2-tiny BATCH STEPS TEXT_FILE
"""

import gzip
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torchvision
from torch import nn

LENGTH, WIDTH, HEADS = 128, 128, 4


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.qkv(x).view(len(x), LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4).unbind(0)
        mixed = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.merge(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)


class Gpt(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(256, WIDTH) * 0.02)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH) * 0.02)
        self.blocks = nn.Sequential(*(Block() for _ in range(4)), nn.LayerNorm(WIDTH))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.blocks(nn.functional.embedding(x, self.tokens) + self.positions)
        return nn.functional.linear(hidden, self.tokens).flatten(0, 1)


def bytes_of(content: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def set_up(name: str, batch: int, text: Path) -> tuple[nn.Module, Callable[[], tuple[torch.Tensor, torch.Tensor]]]:
    """The network, and what draws a batch for it from data that is already in memory."""
    if name == "gpt2-tiny":
        windows = bytes_of(text.read_bytes()).long().unfold(0, LENGTH + 1, LENGTH)

        def tokens() -> tuple[torch.Tensor, torch.Tensor]:
            rows = windows[torch.randint(len(windows), (batch,))]
            return rows[:, :-1], rows[:, 1:].flatten()

        return Gpt(), tokens
    folder = Path("/usr/share/datasets/fashion-mnist")
    images = bytes_of(gzip.decompress((folder / "train-images-idx3-ubyte.gz").read_bytes()))[16:].view(-1, 1, 28, 28)
    labels = bytes_of(gzip.decompress((folder / "train-labels-idx1-ubyte.gz").read_bytes()))[8:].long()

    def pictures() -> tuple[torch.Tensor, torch.Tensor]:
        rows = torch.randint(len(labels), (batch,))
        return images[rows].float().div_(255), labels[rows]

    net = torchvision.models.resnet18(num_classes=10)
    net.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    return net, pictures


def main() -> None:
    rank, world = int(os.environ["OMPI_COMM_WORLD_RANK"]), int(os.environ["OMPI_COMM_WORLD_SIZE"])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    meeting = Path(tempfile.gettempdir()) / f"ddp-models-{os.getppid()}"
    dist.init_process_group("gloo", init_method=meeting.as_uri(), rank=rank, world_size=world)
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    batch = int(sys.argv[2])
    net, draw = set_up(sys.argv[1], batch, Path(sys.argv[4]))
    model = nn.parallel.DistributedDataParallel(net, gradient_as_bucket_view=True, static_graph=True)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    seconds = []
    for _ in range(int(sys.argv[3]) + 2):  # DDP rebuilds its buckets in the first two.
        start = time.perf_counter()
        inputs, targets = draw()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    if not loss.isfinite():
        sys.exit("the loss is not finite")
    if rank == 0:
        parameters = sum(parameter.numel() for parameter in net.parameters())
        print(
            json.dumps(
                {"samples_per_second": world * batch / statistics.median_low(seconds[2:]), "parameters": parameters}
            )
        )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
