"""What python/native/ defines. Only the names that the package `ringside` exports are for users."""

import enum
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

_Path = str | os.PathLike[str]

version: str
default_bucket_bytes: int
default_hang_timeout: float
default_timeout: float

class Error(RuntimeError): ...
class InputError(Error, ValueError): ...
class Interrupted(Error): ...

class Sgd:
    def __init__(self, learning_rate: float = 1e-3, *, momentum: float = 0, weight_decay: float = 0) -> None: ...

class AdamW:
    def __init__(
        self,
        learning_rate: float = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None: ...

class ParameterGroup:
    def __init__(
        self,
        pattern: str,
        *,
        frozen: bool | None = None,
        rate_factor: float | None = None,
        weight_decay: float | None = None,
    ) -> None: ...

class Schedule:
    def __init__(
        self,
        *,
        scaling: Literal["none", "linear", "sqrt"] = "none",
        warmup_steps: int = 0,
        decay: Literal["none", "cosine", "step", "linear"] = "none",
        decay_steps: int = 0,
        decay_factor: float = 0.1,
        floor: float = 0,
    ) -> None: ...

class Evaluation:
    step: int
    samples: int
    loss: float
    accuracy: float
    metrics: dict[str, float]

class Progress:
    steps: int
    loss: float
    samples_per_second: float

class Report:
    def text(self) -> str: ...
    def json(self) -> str: ...

class Process:
    rank: int
    world_size: int
    launcher: str
    cores: int
    warnings: list[str]
    has_joined: bool
    @staticmethod
    def start(
        device: str, timeout: float, cores_per_rank: int, rings: str, fabric: _Path, has_cuda: bool, /
    ) -> Process: ...
    def open_gpu(self) -> int | None: ...
    def join(self, store: Any) -> None: ...
    def all_agree(self, own: bool, /) -> bool: ...
    def note_failure(self, cause: str, /) -> None: ...

class DatasetOptions:
    transform: str
    sequence_length: int
    vocabulary: int
    token_bytes: int
    apply_exif: bool
    format: str
    input: str
    target: str
    validation_data: _Path
    float_targets: bool
    extra_inputs: Sequence[str]
    pad_to: Mapping[str, int]
    class_names: Sequence[str]

class LoaderOptions:
    global_batch: int
    seed: int
    shuffle: bool
    workers: int
    depth: int
    shuffle_block: int
    shuffle_window: int
    max_skipped: int
    drop_last: bool
    def set_shard(self, rank: int, world_size: int, /) -> None: ...

class Loader:
    fields: list[tuple[str, str, list[int]]]
    channels_last: bool
    classes: int | None
    class_names: list[str]
    samples: int
    batches_per_epoch: int
    position: int
    latest_size: int | None
    next_size: int
    stream: int
    def __init__(
        self,
        process: Process,
        on_cpu: bool,
        path: _Path,
        data: DatasetOptions,
        options: LoaderOptions,
        test_set: bool,
        /,
    ) -> None: ...
    def warnings_from(self, first: int, /) -> list[str]: ...
    def next(self, addresses: Sequence[int], /) -> tuple[int, int, list[int]]: ...
    def seek(self, position: int, /) -> None: ...
    def state(self) -> str: ...
    def load_state(self, text: str, /) -> None: ...

class Trainer:
    stream: int
    def __init__(
        self,
        process: Process,
        runner: object,
        optimizer: Sgd | AdamW,
        seed: int,
        bucket_bytes: int,
        schedule: Schedule,
        clip_norm: float,
        accumulation: int,
        wire: str,
        skip_non_finite: bool,
        log_folder: _Path,
        trace_file: _Path,
        groups: Sequence[ParameterGroup],
        /,
    ) -> None: ...
    def close(self) -> None: ...
    def prepare(self) -> None: ...
    def step(self, samples: int, loader: Loader | None) -> None: ...
    def wait(self) -> None: ...
    def resume(
        self, loader: Loader | None, folder: _Path, every_steps: int, every_seconds: float, keep: int
    ) -> int: ...
    def save(self) -> None: ...
    def evaluate(self) -> Evaluation: ...
    def validate_with(
        self, every_steps: int, max_batches: int, metric: str, lower_is_better: bool | None, patience: int
    ) -> None: ...
    def validate(self) -> Evaluation: ...
    def evaluations(self) -> list[Evaluation]: ...
    def should_stop(self) -> bool: ...
    def export_weights(self, folder: _Path, /) -> int: ...
    def progress(self) -> Progress: ...
    def report(self) -> Report: ...

class Mark(enum.Enum):
    FETCH_BEGIN = 0
    FETCH_END = 1
    EPOCH_END = 2
    FORWARD = 3
    BACKWARD_BEGIN = 4
    GRADIENTS_DONE = 5
    BACKWARD_END = 6
    WAIT_BEGIN = 7
    WAIT_END = 8
    OPTIMIZER_BEGIN = 9
    OPTIMIZER_END = 10

class Observer:
    def mark(self, mark: Mark, source: int, samples: int, /) -> bool:
        """Reaches and records it now. Returns whether the model's input must say how many samples a step has."""
    def reach(self, mark: Mark, /) -> None: ...
    def record(self, mark: Mark, time: float, source: int, samples: int, /) -> bool: ...
    def note_progress(self) -> None: ...
    def note_ddp(self) -> None: ...
    def note_sharding(self) -> None: ...
    def note_loader(self, workers: int, pinned: bool, /) -> None: ...
    def note_warning(self, warning: str, /) -> None: ...
    def note_parameters(self, count: int, /) -> None: ...
    def note_gpu(self, name: str, pci_address: str | None) -> None: ...
    def note_peak_device_bytes(self, count: int, /) -> None: ...

class Watch:
    observer: Observer
    @staticmethod
    def start(hang_timeout: float, report_file: _Path, trace_file: _Path, script: _Path, /) -> Watch: ...
    def adopt(self, report: Report, /) -> None: ...
    def finish(self, failed: bool, /) -> None: ...

def detach_from_interpreter() -> None: ...
def environment() -> dict[str, str]: ...
def take_arrow_from(folder: str) -> None: ...
