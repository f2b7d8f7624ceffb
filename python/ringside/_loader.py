"""Ringside's loader, with the framework's own tensors."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from ringside import _process
from ringside._batches import Batch
from ringside._process import Path
from ringside.lib import native

# The loader that has given the latest batch, for a trainer that is looking for its own.
latest: weakref.ref[Loader] | None = None


def with_settings(options: Any, **settings: object) -> Any:
    for name, value in settings.items():
        try:
            setattr(options, name, value)
        except TypeError:
            raise native.InputError(f"{name} cannot be {value!r}") from None
    return options


def use_installed_arrow() -> None:
    """It only finds pyarrow. Its libraries are loaded when a table or a bucket is first opened."""
    spec = importlib.util.find_spec("pyarrow")
    if spec and spec.submodule_search_locations:
        native.take_arrow_from(spec.submodule_search_locations[0])


class Loader:
    """Reads ahead on threads of its own, and gives this rank's share of each batch on its device.

    A `for` loop over it takes one epoch, and `next` goes on from one epoch into the next. After a loop that was left
    early, the next takes a whole epoch. docs/reference/data.md has the formats and the transforms.
    """

    def __init__(
        self,
        path: Path,
        global_batch: int = 256,
        *,
        transform: str = "",
        seed: int = 0,
        shuffle: bool = True,
        drop_last: bool = False,
        framework: Literal["torch", "numpy"] | None = None,
        test_set: bool = False,
        validation_data: Path = "",
        format: str = "",
        input: str = "",
        target: str = "",
        extra_inputs: Sequence[str] = (),
        pad_to: Mapping[str, int] | None = None,
        float_targets: bool = False,
        class_names: Sequence[str] = (),
        apply_exif: bool = False,
        sequence_length: int = 0,
        vocabulary: int = 0,
        token_bytes: int = 0,
        workers: int = 0,
        depth: int = 0,
        shuffle_block: int = 0,
        shuffle_window: int = 32,
        max_skipped: int = 0,
        shard: tuple[int, int] | None = None,
    ) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            raise native.InputError(
                f"a loader reads data from a path, and cannot take a {type(path).__name__}: keep a DataLoader for that"
            )
        framework = framework or ("torch" if "torch" in sys.modules else "numpy")
        if framework not in ("torch", "numpy"):
            raise native.InputError(f"the framework must be 'torch' or 'numpy', not {framework!r}")
        self._library = importlib.import_module(framework)
        self._is_torch = framework == "torch"
        self._has_own_shard = shard is not None
        process = _process.this_process(check=not self._has_own_shard)
        self.device: Any = _process.device() if self._is_torch else "cpu"
        data = with_settings(
            native.DatasetOptions(),
            transform=transform,
            validation_data=validation_data,
            format=format,
            input=input,
            target=target,
            extra_inputs=extra_inputs,
            pad_to=dict(pad_to or {}),
            float_targets=float_targets,
            class_names=class_names,
            apply_exif=apply_exif,
            sequence_length=sequence_length,
            vocabulary=vocabulary,
            token_bytes=token_bytes,
        )
        options = with_settings(
            native.LoaderOptions(),
            global_batch=global_batch,
            seed=seed,
            shuffle=shuffle,
            drop_last=drop_last,
            workers=workers,
            depth=depth,
            shuffle_block=shuffle_block,
            shuffle_window=shuffle_window,
            max_skipped=max_skipped,
        )
        use_installed_arrow()
        options.set_shard(*(shard or (process.rank, process.world_size)))
        self._native = native.Loader(process, not self._is_torch, path, data, options, test_set)
        self._lock = threading.Lock()
        for warning in () if process.has_joined else process.warnings:
            warnings.warn(warning, stacklevel=2)
        self._warned = 0
        self._warn()
        self._left_at: int | None = None
        self._channels_last = self._native.channels_last
        self._layouts = [(shape, self._type_named(name)) for _, name, shape in self._native.fields]
        self._stream = None
        if str(self.device) != "cpu":
            self._stream = self._library.cuda.ExternalStream(self._native.stream, self.device)

        names = [name for name, _, _ in self._native.fields]
        self._has_targets = self._layouts[1][0] != [0]
        self.fields: Sequence[str] = tuple(names if self._has_targets else names[:1] + names[2:])
        self.samples: int = self._native.samples
        self.classes: int | None = self._native.classes
        self.class_names: Sequence[str] = self._native.class_names

    def __len__(self) -> int:
        """The batches in an epoch, which are as many on every rank."""
        return self._native.batches_per_epoch

    def __iter__(self) -> Iterator[Batch]:
        """Runs to the end of the epoch. After a loop that was left early, it takes the next epoch whole."""
        _process.this_process(check=not self._has_own_shard)
        if self._left_at == self._native.position:
            self.seek(-(-self._native.position // len(self)) * len(self))
        return self._take(len(self) - self._native.position % len(self))

    def _take(self, batches: int) -> Iterator[Batch]:
        for _ in range(batches):
            batch = self.next()
            self._left_at = self._native.position
            yield batch

    def next(self) -> Batch:
        """The batch is the caller's to keep and to change. On a GPU, it is ready on the current stream."""
        global latest
        with self._lock:
            size = self._native.next_size
            if self._is_torch:
                fields = [self._library.empty((size, *s), dtype=t, device=self.device) for s, t in self._layouts]
                addresses = [field.data_ptr() for field in fields]
            else:
                fields = [self._library.empty((size, *s), t) for s, t in self._layouts]
                addresses = [field.ctypes.data for field in fields]
            if self._stream is None:
                facts = self._native.next(addresses)
            else:
                current = self._library.cuda.current_stream(self.device)
                self._stream.wait_stream(current)  # Earlier work there may still be using the memory.
                facts = self._native.next(addresses)
                current.wait_stream(self._stream)
        if self._channels_last:
            fields[0] = fields[0].permute(0, 3, 1, 2) if self._is_torch else fields[0].transpose(0, 3, 1, 2)
        if not self._has_targets:
            del fields[1]
        batch = Batch(fields)
        batch.names = self.fields
        batch.global_size, batch.epoch, batch.replaced = facts
        if batch.replaced:
            self._warn()
        latest = weakref.ref(self)
        return batch

    @property
    def position(self) -> int:
        """The number of the next batch, from the start of training."""
        return self._native.position

    @property
    def epoch(self) -> int:
        """That of the next batch."""
        return self.position // len(self)

    def seek(self, position: int) -> None:
        if position < 0:
            raise native.InputError(f"a loader cannot seek to batch {position}")
        with self._lock:
            self._native.seek(position)
        self._left_at = None

    def set_epoch(self, epoch: int) -> None:
        """Goes to an epoch's start, unless a loaded state lies within it. A loader needs no such call to reshuffle."""
        if epoch != self.epoch or self._left_at == self.position:
            self.seek(epoch * len(self))

    def state_dict(self) -> dict[str, Any]:
        """Plain values, the same on every rank. It counts the batches that were handed out, not those read ahead."""
        return dict(json.loads(self._native.state()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """At any number of ranks. It refuses the state of other data, or of another order of it."""
        with self._lock:
            self._native.load_state(json.dumps(dict(state), default=str))
        self._left_at = None

    def _type_named(self, name: str) -> Any:
        if not self._is_torch and name == "bfloat16":
            raise native.InputError("NumPy has no bfloat16: leave bf16 out of the transform, or use framework='torch'")
        return getattr(self._library, name)

    def _warn(self) -> None:
        for warning in self._native.warnings_from(self._warned):
            self._warned += 1
            warnings.warn(warning, stacklevel=3)
