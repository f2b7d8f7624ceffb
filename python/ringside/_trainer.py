"""Data-parallel training of a module on Ringside's runtime."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ringside import _loader, _process, _watch
from ringside._loader import Loader
from ringside._process import Path
from ringside._results import Report, Scores
from ringside.lib import native
from ringside.lib.native import AdamW, Evaluation, ParameterGroup, Progress, Schedule, Sgd

if TYPE_CHECKING:
    import torch

living: weakref.WeakSet[Trainer] = weakref.WeakSet()


class Trainer:
    """Trains a module, from rank 0's weights, on this rank's device. Every rank makes the same calls in the same order.

    `loss` is called with the arguments of `step`, and gives a loss for each sample, their mean, or `Scores`. The
    options are those of C++'s `TrainerOptions`, with two differences. Without a `seed`, dropout draws from PyTorch's
    own generator. `sums` names the values of `Scores.sums`, and `metrics` turns their totals into what is reported.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        loss: Callable[..., torch.Tensor | Scores],
        optimizer: Sgd | AdamW,
        *,
        schedule: Schedule | None = None,
        groups: Sequence[ParameterGroup] = (),
        clip_norm: float = 0,
        accumulation: int = 1,
        wire: Literal["fp32", "bf16", "fp16"] = "fp32",
        bucket_bytes: int = native.default_bucket_bytes,
        skip_non_finite: bool = False,
        seed: int | None = None,
        sums: Sequence[str] = (),
        metrics: Callable[[Evaluation], Mapping[str, float]] | None = None,
        log_folder: Path = "",
        trace_file: Path = "",
    ) -> None:
        import torch

        from ringside._runner import ModuleRunner

        if not isinstance(optimizer, Sgd | AdamW):
            raise native.InputError("the optimizer must be a ringside.AdamW or a ringside.Sgd")
        if not isinstance(schedule, Schedule | None):
            raise native.InputError("the schedule must be a ringside.Schedule, such as Schedule(warmup_steps=100)")
        groups = list(groups)
        if not all(isinstance(group, ParameterGroup) for group in groups):
            raise native.InputError("each group must be a ringside.ParameterGroup, which names parameters by a pattern")
        self._process = _process.joined_process()
        self.device: torch.device = _process.device()
        # In `trainer = Trainer(...)` the last one is still alive, and still has its groups frozen.
        for earlier in list(living):
            if isinstance(model, torch.nn.Module) and earlier._runner.contents.holds_any(model.parameters()):
                earlier.close()
        self._runner: ModuleRunner = ModuleRunner(
            model, loss, self.device, accumulation, seed is not None, sums, metrics
        )
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)  # The trainer is about to read the module from a stream of its own.
        try:
            self._native = native.Trainer(
                self._process,
                self._runner,
                optimizer,
                seed or 0,
                bucket_bytes,
                schedule or Schedule(),
                clip_norm,
                accumulation,
                wire,
                skip_non_finite,
                log_folder,
                trace_file,
                groups,
            )
        except BaseException:
            self._runner.detach()
            raise
        self._stream = None
        if self.device.type == "cuda":
            self._stream = torch.cuda.ExternalStream(self._native.stream, self.device)
        # After a failed step, a lone rank can take another. Several ranks, or the parts of a batch, are out of step.
        self._may_retry = self._process.world_size == 1 and accumulation == 1
        self._failure = ""
        self._is_prepared = self._has_chosen_loader = False
        self._loader: Loader | None = None
        self._position = 0
        self._is_open = True
        living.add(self)

    def step(self, *args: Any, **kwargs: Any) -> None:
        """Trains on this rank's share of a batch, from any loader. Its tensors are moved to the device if need be.

        After `resume`, SIGTERM or SIGUSR1 to any rank makes it save, and raise SystemExit with status 0.
        """
        with self._working():
            samples = self._runner.take_batch((args, kwargs))
            self._native.step(samples, self._loader_of_step(samples))
            self._is_prepared = True

    def resume(
        self, loader: Loader | None, folder: Path, *, every_steps: int = 0, every_seconds: float = 60, keep: int = 3
    ) -> int:
        """Loads the newest checkpoint in a folder, moves the loader to where it was, and returns its step, or 0.

        From then on, steps save checkpoints. With any other loader pass None, and find your place by the step.
        """
        if loader is not None and not (isinstance(loader, Loader) and self._shares_device_with(loader)):
            raise native.InputError(
                "resume can move only a ringside.Loader on the trainer's device: for another, pass None, and skip as "
                "many batches as the step that it returns"
            )
        with self._working():
            step = self._native.resume(loader._native if loader else None, folder, every_steps, every_seconds, keep)
        self._is_prepared = self._has_chosen_loader = True
        self._loader = loader
        if loader:
            self._position = loader.position
            loader.seek(self._position)
        return step

    def save(self) -> None:
        """Saves a checkpoint now, and waits until it is safe on disk."""
        with self._working():
            self._native.save()

    def evaluate(self, batches: Iterable[Any]) -> Evaluation:
        """Scores all ranks' batches. A tuple or a list is unpacked for the loss function, and a mapping by its keys."""
        self._require_apart(batches)
        with self._working():
            self._prepare()
            self._runner.evaluation = batches
            return self._native.evaluate()

    def validate_with(
        self,
        batches: Iterable[Any],
        *,
        every_steps: int = 0,
        max_batches: int = 0,
        metric: str = "loss",
        lower_is_better: bool | None = None,
        patience: int = 0,
    ) -> None:
        """Sets up validation, which keeps the best weights. Call it before `resume`."""
        if isinstance(batches, Iterator):
            raise native.InputError("an iterator would serve only one validation: give a loader or a list")
        with self._working():
            self._native.validate_with(every_steps, max_batches, metric, lower_is_better, patience)
        self._runner.validation = batches

    def validate(self) -> Evaluation:
        with self._working():
            self._prepare()
            return self._native.validate()

    def export_weights(self, folder: Path) -> int:
        """Has rank 0 write the best weights, or else the latest, to model.safetensors. Returns their step."""
        with self._working():
            self._prepare()
            return self._native.export_weights(folder)

    def report(self) -> Report:
        """The same on every rank."""
        with self._working():
            report = self._native.report()
        if _watch.current:
            _watch.current.native.adopt(report)
        return Report(report)

    @property
    def loss(self) -> float:
        """The last step's mean over all ranks. It waits for a GPU, which `progress` does not."""
        self._native.wait()
        return self._native.progress().loss

    @property
    def progress(self) -> Progress:
        return self._native.progress()

    @property
    def evaluations(self) -> list[Evaluation]:
        return self._native.evaluations()

    @property
    def should_stop(self) -> bool:
        """Whether the validations have run out of patience."""
        return self._native.should_stop()

    def close(self) -> None:
        """Waits for a checkpoint that is being written, and frees all but the weights. Dropping a trainer does too."""
        if getattr(self, "_is_open", False):
            self._is_open = False
            self._native.close()
            self._runner.detach()

    __del__ = close

    def __enter__(self) -> Trainer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not isinstance(error, SystemExit) and self._process.world_size > 1:
            self._process.note_failure(_process.describe(error))
        self.close()

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        if self._failure:
            raise native.Error(f"the trainer cannot go on after {self._failure}")
        try:
            if self._is_open:
                self._runner.contents.require_unchanged()
            with self._on_own_stream():
                yield
        except native.Interrupted as interruption:
            if self._process.rank == 0:
                print(f"ringside: {interruption}", file=sys.stderr)
            raise SystemExit(0) from None
        except BaseException as error:
            if self._runner.has_begun and not self._may_retry:
                self._failure = _process.describe(error)
                self._process.note_failure(self._failure)
            raise
        finally:
            self._runner.end_call()
            _loader.latest = None
        if _watch.current:
            _watch.current.native.observer.note_progress()

    @contextlib.contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """On a GPU, the trainer's work follows the script's on the current stream, and what comes next follows it."""
        if self._stream is None:
            yield
            return
        import torch

        current = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(current)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            current.wait_stream(self._stream)

    def _prepare(self) -> None:
        if not self._is_prepared:
            self._native.prepare()
            self._is_prepared = True

    def _shares_device_with(self, loader: Loader) -> bool:
        return str(loader.device) == str(self.device)

    def _require_apart(self, batches: object) -> None:
        if batches is self._loader:
            raise native.InputError("an evaluation would lose the training loader's place: give it a loader of its own")

    def _loader_of_step(self, samples: int) -> native.Loader | None:
        """The ringside.Loader that has just given a batch, whose waits and reads then go into the report. Without
        `resume`, the first step decides which that is."""
        if not self._has_chosen_loader:
            self._has_chosen_loader = True
            latest = _loader.latest() if _loader.latest else None
            fits = latest is not None and self._shares_device_with(latest) and latest._native.latest_size == samples
            if self._process.all_agree(fits and not (latest and latest._has_own_shard)):
                self._loader = latest
        if self._loader is None or self._loader.position == self._position:
            return None
        self._require_apart(self._runner.validation)
        self._position = self._loader.position
        return self._loader._native
