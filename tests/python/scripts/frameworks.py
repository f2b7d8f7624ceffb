"""frameworks.py lightning|transformers   A usual script of that framework's, with accumulation and validation."""

import hashlib
import json
import os
import sys
import time

import torch

torch.manual_seed(0)
TOKENS = torch.randint(50, (128, 16))


def with_lightning():
    import lightning

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Dropout(), torch.nn.Linear(32, 50))

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.layers(batch.float()), batch[:, 0])

        def validation_step(self, batch):
            self.log("loss", self.training_step(batch), sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    model = Classifier()
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, accumulate_grad_batches=2, logger=False
    )
    trainer.fit(
        model, torch.utils.data.DataLoader(TOKENS, 4, shuffle=True), torch.utils.data.DataLoader(TOKENS[:24], 3)
    )
    return model, trainer.global_step


def with_transformers():
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2))
    rows = [{"input_ids": row, "labels": row} for row in TOKENS]
    arguments = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        num_train_epochs=2,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=3,
        gradient_accumulation_steps=2,
        eval_strategy="steps",
        eval_steps=5,
        save_strategy="no",
    )
    return model, transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:24]).train().global_step


model, steps = {"lightning": with_lightning, "transformers": with_transformers}[sys.argv[1]]()
if os.environ["RANK"] == "0":
    digest = hashlib.sha256(b"".join(value.numpy().tobytes() for value in model.state_dict().values())).hexdigest()
    print("\nresult", json.dumps({"digest": digest, "steps": steps}))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
time.sleep(0.3)  # Gloo's threads abort the process if they still need the GIL when Python ends.
