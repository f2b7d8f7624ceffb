"""Runs a module's passes on a trainer's weights and gradients. python/native/model.cpp makes the calls."""

import collections
import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from ringside._batches import Batch, count_samples, map_values
from ringside._contents import Contents
from ringside._loader import Loader
from ringside._scoring import add_up
from ringside.lib.native import Evaluation, InputError

Arguments = tuple[tuple[Any, ...], Mapping[str, Any]]


def take_gradient(runner: "weakref.ref[ModuleRunner]", index: int, parameter: Any) -> None:
    """The module holds this hook, and must not keep the runner alive."""
    if living := runner():
        living.take_gradient(index, parameter)


class ModuleRunner:
    def __init__(
        self,
        module: Any,
        loss: Callable[..., Any],
        device: Any,
        parts: int,
        is_seeded: bool,
        sums: Sequence[str],
        metrics: Callable[[Evaluation], Mapping[str, float]] | None,
    ) -> None:
        self.module = module
        self.loss = loss
        self.device = device
        self.parts = parts
        self.is_seeded = is_seeded
        self.sums = list(sums)
        self.make_metrics = metrics
        self.contents = Contents(module, device)

        self.gradients: list[Any] = []
        self.buckets: list[int] = []
        self.signal: Callable[[list[int]], None] = lambda ready: None
        self.hooks: list[Any] = []
        self.frozen_norms: list[Any] = []

        self.evaluation: Iterable[Any] = ()
        self.validation: Iterable[Any] = ()
        self.batches: Iterator[Any] = iter(())
        self.micro_batches: collections.deque[tuple[Arguments, int]] = collections.deque()
        self.has_begun = False
        self.total: Any = None
        self.totals: Any = None
        self.around_pass = contextlib.ExitStack()
        # In a backward pass: the gradients that each bucket has yet to get, and those that have not been moved there.
        self.missing: collections.Counter[int] | None = None
        self.waiting: list[int] = []
        self.taken: set[int] = set()

    def describe_parameters(self) -> list[tuple[str, Sequence[int]]]:
        return [(held.name, tuple(held.tensor.shape)) for held in self.contents.trained]

    def describe_state(self) -> list[tuple[str, Sequence[int], str, int]]:
        return [
            (held.name, tuple(held.memory.shape), str(held.memory.dtype).removeprefix("torch."), held.memory.data_ptr())
            for held in self.contents.frozen + self.contents.buffers
        ]

    def initialise(self, index: int, values: Any) -> None:
        values.copy_(self.contents.trained[index].tensor.detach())

    def attach(self, slots: Sequence[tuple[Any, Any, int]], signal: Callable[[list[int]], None]) -> None:
        """Makes the parameters views of the trainer's weights, which last for as long as any view does."""
        self.signal = signal
        for index, (held, (weights, gradient, bucket)) in enumerate(zip(self.contents.trained, slots, strict=True)):
            held.tensor.grad = None
            held.tensor.data = held.memory = weights
            held.tensor.requires_grad = held.trains = gradient is not None
            self.gradients.append(gradient)
            self.buckets.append(bucket if held.trains else -1)
            if held.trains:
                hook = functools.partial(take_gradient, weakref.ref(self), index)
                self.hooks.append(held.tensor.register_post_accumulate_grad_hook(hook))
        frozen = {id(held.tensor) for held in self.contents.trained if not held.trains}
        for layer in self.module.modules():
            own = {id(parameter) for parameter in layer.parameters(recurse=False)}
            if "running_mean" in layer._buffers and own and own <= frozen:
                self.frozen_norms.append(layer)
        if self.device.type == "cuda":
            torch.cuda.empty_cache()  # It holds the module's own copies of the weights.

    def detach(self) -> None:
        """What the trainer's groups froze is not frozen for the module's next user."""
        for hook in self.hooks:
            hook.remove()
        for held in self.contents.trained:
            if not held.trains:
                held.tensor.requires_grad = True
        self.gradients = []
        self.totals = None

    def end_call(self) -> None:
        """Lets go of all that the trainer's last call has left, even if that has failed."""
        self.around_pass.close()
        self.micro_batches.clear()
        self.evaluation, self.batches = (), iter(())
        self.total = None
        self.has_begun = False

    def take_batch(self, arguments: Arguments) -> int:
        """Splits it as the trainer will, and returns its samples."""
        samples = count_samples(arguments)
        if samples is None:
            raise InputError("a batch needs a tensor whose first axis counts the samples")
        arguments = map_values(self.to_device, arguments)
        parts = min(self.parts, samples)
        self.micro_batches.clear()
        for part in range(parts):
            first, end = samples * part // parts, samples * (part + 1) // parts
            rows = functools.partial(rows_of, slice(first, end), samples)
            self.micro_batches.append((map_values(rows, arguments) if parts > 1 else arguments, end - first))
        return samples

    def to_device(self, value: Any) -> Any:
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(value, numpy.ndarray):
            value = torch.as_tensor(value)
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(self.device, non_blocking=self.device.type == "cuda")

    def take_evaluation_batch(self, number: int) -> int | None:
        return self.take_from(self.evaluation, number)

    def take_validation_batch(self, number: int) -> int | None:
        return self.take_from(self.validation, number)

    def take_from(self, source: Iterable[Any], number: int) -> int | None:
        if number == 0:
            if isinstance(source, Loader):
                source.seek(0)
            self.batches = iter(source)
        batch = next(self.batches, None)
        if batch is None:
            return None
        if isinstance(batch, Batch) and batch.replaced:
            sound = [row for row in range(len(batch[0])) if row not in batch.replaced]
            batch = tuple(field[sound] for field in batch)
        if isinstance(batch, Mapping):
            return self.take_batch(((), batch))
        return self.take_batch((tuple(batch) if isinstance(batch, tuple | list) else (batch,), {}))

    def forward(self, training: bool, seed: int) -> int:
        """Returns the address of the pass's sums, which stay until the next pass."""
        self.has_begun = True
        (args, kwargs), samples = self.micro_batches.popleft()
        with contextlib.ExitStack() as stack:
            if self.is_seeded:
                stack.enter_context(seeded(self.device, seed))
            stack.enter_context(evaluating(self.frozen_norms if training else list(self.module.modules())))
            stack.enter_context(torch.set_grad_enabled(training))
            self.total, totals = add_up(self.loss(*args, **kwargs), samples, () if training else self.sums)
            self.totals = totals.to(self.device)
            if training:
                self.around_pass = stack.pop_all()  # A checkpointed layer runs again in the backward pass.
        return int(self.totals.data_ptr())

    def backward(self, global_size: int) -> None:
        total, self.total = self.total, None
        for held in self.contents.trained:
            held.tensor.grad = None
        self.missing = collections.Counter(self.buckets)
        self.waiting, self.taken = [], set()
        try:
            # The trainer's own calls into CUDA belong to this thread.
            with self.around_pass, torch.autograd.set_multithreading_enabled(False):
                # If only frozen parameters were used, the others count as unused.
                if total.requires_grad or (-1 not in self.missing and not self.contents.frozen):
                    (total / global_size).backward()
            self.move_gradients()
        finally:
            self.missing = None
        self.contents.gather_buffers()

    def take_gradient(self, index: int, parameter: Any) -> None:
        if self.missing is None or parameter.grad is None:
            return
        if index in self.taken:
            name = self.contents.trained[index].name
            raise InputError(f"{name} got two gradients in one pass: give checkpoint() use_reentrant=False")
        self.taken.add(index)
        self.waiting.append(index)
        self.missing[self.buckets[index]] -= 1
        # A GPU gains from one launch for a whole bucket, and the CPU from copying what is still in its cache.
        if self.missing[self.buckets[index]] == 0 or not parameter.is_cuda:
            self.move_gradients()

    def move_gradients(self) -> None:
        ready, self.waiting = self.waiting, []
        if not ready:
            return
        parameters = [self.contents.trained[index].tensor for index in ready]
        fresh = [parameter.grad.to_dense() if parameter.grad.is_sparse else parameter.grad for parameter in parameters]
        torch._foreach_copy_([self.gradients[index] for index in ready], fresh)
        for parameter in parameters:
            parameter.grad = None
        self.signal(ready)

    def metrics(self, summed: Evaluation) -> dict[str, float]:
        metrics = self.make_metrics(summed) if self.make_metrics else summed.metrics
        return {name: float(value) for name, value in metrics.items()}

    def peak_device_bytes(self) -> int:
        return int(torch.cuda.max_memory_allocated(self.device)) if self.device.type == "cuda" else 0


def rows_of(rows: slice, samples: int, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return value[rows] if len(value) == samples else value
    if not isinstance(value, torch.Tensor) or value.dim() == 0:
        return value
    if len(value) != samples:
        raise InputError(f"accumulation cannot split a batch whose tensors have {samples} and {len(value)} rows")
    return value[rows]


@contextlib.contextmanager
def evaluating(layers: Sequence[Any]) -> Iterator[None]:
    """Each layer then gets its own mode back."""
    modes = [layer.training for layer in layers]
    for layer in layers:
        if layer.training:
            layer.eval()
    try:
        yield
    finally:
        for layer, mode in zip(layers, modes, strict=True):
            if layer.training != mode:
                layer.train(mode)


@contextlib.contextmanager
def seeded(device: Any, seed: int) -> Iterator[None]:
    """The script's own draws, such as a DataLoader's shuffling, go on as if the pass had made none."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(seed)
        yield
