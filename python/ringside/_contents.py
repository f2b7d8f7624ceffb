"""A module's parameters and buffers, as a trainer holds them."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import torch

from ringside.lib.native import InputError


@dataclasses.dataclass
class Held:
    """A tensor of the module's, and the memory in which the trainer expects it."""

    name: str
    tensor: Any
    memory: Any = None
    trains: bool = False
    # Each layer's table of parameters or buffers that has it, with its key there. A tied one has several.
    places: list[tuple[dict[str, Any], str]] = dataclasses.field(default_factory=list)


class Contents:
    """Shared tensors are listed once. Buffers that state_dict leaves out are no part of the state."""

    def __init__(self, module: Any, device: Any) -> None:
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"a trainer needs a torch.nn.Module, not {type(module).__name__}")
        found: dict[int, Held] = {}
        buffers: dict[int, Held] = {}
        for prefix, layer in module.named_modules():
            if type(layer).__name__ in ("DistributedDataParallel", "DataParallel", "FullyShardedDataParallel"):
                raise InputError(f"the trainer sums the gradients itself: leave out {type(layer).__name__}")
            if isinstance(layer, torch.nn.SyncBatchNorm):
                raise InputError(f"{prefix} is a SyncBatchNorm, which a trainer would not synchronise: use BatchNorm")
            for table, listed in ((layer._parameters, found), (layer._buffers, buffers)):
                for key, tensor in table.items():
                    if tensor is None or key in layer._non_persistent_buffers_set:
                        continue
                    # A compiled layer has the names of a plain one, so that each takes the other's checkpoints.
                    name = ".".join(part for part in [*prefix.split("."), key] if part not in ("", "_orig_mod"))
                    require_plain(name, tensor)
                    listed.setdefault(id(tensor), Held(name, tensor)).places.append((table, key))

        self.trained = [held for held in found.values() if held.tensor.requires_grad]
        self.frozen = [held for held in found.values() if not held.tensor.requires_grad]
        self.buffers = list(buffers.values())
        for held in self.trained:
            if held.tensor.dtype != torch.float32:
                raise InputError(
                    f"{held.name} is {held.tensor.dtype}, and a trainer needs float32: call float() on the module, "
                    "and use torch.autocast in the loss function"
                )
        for held in self.frozen + self.buffers:
            held.tensor.data = held.memory = held.tensor.detach().to(device).contiguous()
        for layer in module.modules():
            for key in layer._non_persistent_buffers_set & layer._buffers.keys():
                if layer._buffers[key] is not None:
                    layer._buffers[key] = layer._buffers[key].to(device)

    def holds_any(self, parameters: Iterable[Any]) -> bool:
        return not {id(held.tensor) for held in self.trained}.isdisjoint(map(id, parameters))

    def require_unchanged(self) -> None:
        """Otherwise the trainer would update weights that the module no longer uses, or leave out ones that it does."""
        for held in self.trained + self.frozen:
            table, key = held.places[0]
            if table.get(key) is not held.tensor or held.tensor.data_ptr() != held.memory.data_ptr():
                raise InputError(f"{held.name} has been replaced or moved since the trainer was made: make a new one")
            if held.tensor.requires_grad != held.trains:
                raise InputError(f"{held.name} has been frozen or thawed since the trainer was made: make a new one")
        self.gather_buffers()

    def gather_buffers(self) -> None:
        """A layer may assign a new tensor to a buffer, and checkpoints read the old one's memory."""
        for held in self.buffers:
            for table, key in held.places:
                now = table.get(key)
                if now is held.tensor and now.data_ptr() == held.memory.data_ptr():
                    continue
                if now is None or now.shape != held.memory.shape or now.dtype != held.memory.dtype:
                    raise InputError(
                        f"the buffer {held.name} has changed its shape or type: if it is only a cache, register it "
                        "with persistent=False"
                    )
                held.memory.copy_(now.detach())
                held.tensor.data = held.memory
                table[key] = held.tensor


def require_plain(name: str, tensor: Any) -> None:
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        raise InputError(f"{name} has no values yet: run the module once, or load its weights, before making a trainer")
    if tensor.layout != torch.strided or type(tensor).__name__ == "DTensor":
        raise InputError(f"{name} is sparse or sharded, and a trainer needs dense tensors")
