"""Batches, and the tensors inside whatever a loader gives."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any


class Batch(tuple[Any, ...]):
    """A rank's share of one batch. It unpacks as its fields, in order, and also has them by name: batch["input"]."""

    names: Sequence[str] = ()
    global_size: int = 0
    """The samples on all ranks."""
    epoch: int = 0
    replaced: Sequence[int] = ()
    """The rows in which a sound sample stands in for a damaged one. An evaluation must leave them out."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.names:
            raise KeyError(f"the batch has no field {key!r}, but has {', '.join(self.names)}")
        return super().__getitem__(self.names.index(key))

    def keys(self) -> Sequence[str]:
        return self.names

    def items(self) -> Iterable[tuple[str, Any]]:
        return zip(self.names, self, strict=True)


def count_samples(batch: object) -> int | None:
    """The length of the first tensor or array in it."""
    if isinstance(batch, Mapping):
        batch = tuple(batch.values())
    if isinstance(batch, tuple | list):
        for part in batch:
            samples = count_samples(part)
            if samples is not None:
                return samples
        return None
    shape = None if getattr(batch, "is_nested", False) else getattr(batch, "shape", None)
    return shape[0] if isinstance(shape, tuple) and shape and isinstance(shape[0], int) else None


def map_values(change: Callable[[Any], Any], batch: Any) -> Any:
    """Changes each value inside mappings, tuples and lists. A tuple or a list that has no tensor is one value."""
    if isinstance(batch, Mapping):
        changed = {key: map_values(change, value) for key, value in batch.items()}
        if all(changed[key] is value for key, value in batch.items()):
            return batch
        return type(batch)(changed) if isinstance(batch, UserDict) else changed
    if not isinstance(batch, tuple | list) or count_samples(batch) is None:
        return change(batch)
    parts = [map_values(change, part) for part in batch]
    if all(new is old for new, old in zip(parts, batch, strict=True)):
        return batch
    if isinstance(batch, Batch):
        remade = Batch(parts)
        vars(remade).update(vars(batch))
        return remade
    return batch._make(parts) if hasattr(batch, "_make") else type(batch)(parts)
