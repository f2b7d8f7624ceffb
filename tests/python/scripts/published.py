"""published.py gpt2|resnet WEIGHTS DATA sgd|adamw RATE SIDE [CHECKPOINTS [KILL_AFTER]]

Prints the losses of 20 steps. The side is ringside, ddp, or ddp-fused for PyTorch's fused optimizer.
"""

import json
import os
import pathlib
import signal
import sys
import time

import torch

import ringside

name, weights, data, method, rate, side, *saving = sys.argv[1:]
torch.manual_seed(0)
if name == "gpt2":
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(weights)
    model.train(not saving)  # Dropout's masks depend on the number of ranks.
    loader = ringside.Loader(data, 4, sequence_length=16)

    def loss(tokens, _):
        return model(tokens, labels=tokens).loss
else:
    import timm

    model = timm.create_model(f"local-dir:{weights}", pretrained=True, num_classes=8)
    model.train(not saving)  # So do batch norm's statistics.
    loader = ringside.Loader(data, 16, transform="random-resized-crop:64,flip,normalize")

    def loss(images, labels):
        return torch.nn.functional.cross_entropy(model(images), labels, reduction="none")


SGD = {"momentum": 0.9, "weight_decay": 1e-4}
losses = {}
if side != "ringside":
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
    kind, settings = (torch.optim.SGD, SGD) if method == "sgd" else (torch.optim.AdamW, {})
    optimizer = kind(model.parameters(), float(rate), fused=side == "ddp-fused", **settings)
    for step in range(20):
        optimizer.zero_grad()
        mean = loss(*loader.next()).mean()
        mean.backward()
        optimizer.step()
        torch.distributed.all_reduce(mean.detach())
        losses[step] = mean.item() / ringside.world_size()
    torch.distributed.destroy_process_group()
    time.sleep(0.3)  # Gloo's threads abort the process if they still need the GIL when Python ends.
else:
    optimizer = ringside.Sgd(float(rate), **SGD) if method == "sgd" else ringside.AdamW(float(rate))
    trainer = ringside.Trainer(model, loss, optimizer)
    for step in range(trainer.resume(loader, saving[0], every_steps=8, every_seconds=0) if saving else 0, 20):
        trainer.step(*loader.next())
        losses[step] = trainer.loss
        if saving[1:] == [str(step)]:
            while not list(pathlib.Path(saving[0]).glob("step-*8")):
                time.sleep(0.1)
            break
if ringside.rank() == 0:
    print("result", json.dumps(losses), flush=True)
if saving[1:]:
    os.kill(os.getpid(), signal.SIGKILL) if ringside.rank() == 0 else time.sleep(100)
