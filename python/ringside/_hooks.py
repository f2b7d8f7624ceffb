"""Has PyTorch tell an observer what a script does. runtime/script/recorder.hpp makes steps of that.

Optimizers and modules have hooks for this. Loaders, backward passes and collectives have none, so their calls are
wrapped. Nothing here touches a value, and what torch.compile traces is left as it was.
"""

import collections
import contextlib
import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from ringside._batches import count_samples
from ringside._gpu_clock import GpuClock
from ringside._loader import Loader
from ringside.lib.native import Mark, Observer

COLLECTIVES = (
    *("allreduce", "allgather", "_allgather_base", "alltoall", "alltoall_base", "barrier", "broadcast", "gather"),
    *("monitored_barrier", "reduce", "reduce_scatter", "_reduce_scatter_base", "scatter"),
)


class Hooks:
    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.thread: int | None = threading.main_thread().ident
        self.clock: GpuClock | None = None
        self.sources = itertools.count(1)
        self.optimizers: set[int] = set()
        self.in_fetch = self.in_backward = self.in_wait = False
        self.has_ddp = self.has_compiled = False
        self.needs_forward = True
        self.forward_hook: Any = None
        self.wrappers: list[Any] = []

        self.wrap(DataLoader, "__iter__", self.start_epoch)
        self.wrap(_BaseDataLoaderIter, "_reset", self.reset_iterator)
        self.wrap(_BaseDataLoaderIter, "_next_index", self.draw_indices)
        self.wrap(_BaseDataLoaderIter, "__next__", self.fetch)
        self.wrap(Loader, "next", self.fetch)
        self.wrap(torch.autograd, "backward", self.backward)
        self.wrap(torch, "compile", self.compile)
        register_optimizer_step_pre_hook(self.before_optimizer)
        register_optimizer_step_post_hook(self.after_optimizer)
        if torch.distributed.is_available():
            self.wrap(torch.nn.parallel.DistributedDataParallel, "__init__", self.make_ddp)
            for name in COLLECTIVES:
                self.wrap(torch.distributed.ProcessGroup, name, self.wait)
            self.wrap(torch.distributed.Work, "wait", self.wait)
            self.wrap(torch.distributed, "_broadcast_coalesced", self.wait)
        self.await_forward()

    def wrap(self, owner: object, name: str, around: Callable[..., Any]) -> None:
        """A call that this PyTorch lacks is simply not seen."""
        original = getattr(owner, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if is_compiling() or self.thread is None:
                return original(*args, **kwargs)
            return around(original, *args, **kwargs)

        self.wrappers.append(wrapper)
        setattr(owner, name, wrapper)

    def stop(self) -> None:
        self.thread = None
        self.ignore_forward()

    def finish(self, failed: bool) -> None:
        self.stop()
        if self.clock:
            self.clock.finish(wait=not failed)

    def is_watched(self) -> bool:
        """Only the main thread's time is divided up. What another does is progress, and no more."""
        if is_compiling() or self.thread is None:
            return False
        if threading.get_ident() == self.thread:
            return True
        self.observer.note_progress()
        return False

    def mark(self, mark: Mark, source: int = 0, samples: int = 0) -> None:
        self.needs_forward = (self.clock or self.observer).mark(mark, source, samples)

    def start_epoch(self, original: Callable[..., Any], loader: Any) -> Any:
        if self.in_fetch or not self.is_watched():
            return original(loader)
        self.observer.note_loader(loader.num_workers, bool(loader.pin_memory and torch.cuda.is_initialized()))
        self.mark(Mark.FETCH_BEGIN)
        iterator = original(loader)
        self.mark(Mark.FETCH_END, self.source_of(iterator))
        return iterator

    def source_of(self, iterator: Any) -> int:
        notes = vars(iterator)
        if "_ringside_source" not in notes:
            notes["_ringside_source"] = next(self.sources)
        return int(notes["_ringside_source"])

    def reset_iterator(self, original: Callable[..., Any], iterator: Any, *args: Any, **kwargs: Any) -> Any:
        """Persistent workers keep their iterator for the next epoch."""
        vars(iterator).pop("_ringside_source", None)
        vars(iterator).pop("_ringside_sizes", None)
        return original(iterator, *args, **kwargs)

    def draw_indices(self, original: Callable[..., Any], iterator: Any) -> Any:
        """The sampler knows a batch's size, whatever shape the collate function gives it."""
        indices = original(iterator)
        if iterator._auto_collation and not isinstance(iterator._dataset, torch.utils.data.IterableDataset):
            with contextlib.suppress(TypeError):
                vars(iterator).setdefault("_ringside_sizes", collections.deque()).append(len(indices))
        return indices

    def fetch(self, original: Callable[..., Any], iterator: Any) -> Any:
        is_watched = not self.in_fetch and self.is_watched()
        if is_watched:
            self.in_fetch = True
            self.ignore_forward()
            self.mark(Mark.FETCH_BEGIN)
        try:
            batch = original(iterator)
        except BaseException as error:
            if is_watched:
                self.in_fetch = False
                self.mark(Mark.EPOCH_END if type(error) is StopIteration else Mark.FETCH_END, self.source_of(iterator))
                self.await_forward()
            raise
        sizes = vars(iterator).get("_ringside_sizes")
        samples = sizes.popleft() if sizes else count_samples(batch) or 0
        if is_watched:
            self.in_fetch = False
            self.mark(Mark.FETCH_END, self.source_of(iterator), samples)
        return batch

    def await_forward(self) -> None:
        """A hook on all modules slows each of them, so it is set only until a model's first call."""
        if self.needs_forward and self.forward_hook is None and not self.has_compiled:
            self.forward_hook = torch.nn.modules.module.register_module_forward_pre_hook(self.before_forward)

    def ignore_forward(self) -> None:
        if self.forward_hook is not None:
            self.forward_hook.remove()
            self.forward_hook = None

    def before_forward(self, module: Any, args: tuple[Any, ...]) -> None:
        if not self.is_watched() or torch.jit.is_tracing():
            return
        samples = count_samples(args) if torch.is_grad_enabled() else None
        if samples:
            self.ignore_forward()
            self.mark(Mark.FORWARD, 0, samples)

    def backward(self, original: Callable[..., Any], tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if self.in_backward or not self.is_watched():
            return original(tensors, *args, **kwargs)
        root = tensors[0] if isinstance(tensors, tuple | list) and tensors else tensors
        is_tensor = isinstance(root, torch.Tensor) and root.requires_grad
        if is_tensor and root.is_cuda:
            self.clock = self.clock or GpuClock(self.observer, root.device)
            self.clock.follow_current_stream()
        hook = root.register_hook(self.in_first_node) if is_tensor and self.has_ddp else None
        self.in_backward = True
        self.mark(Mark.BACKWARD_BEGIN)
        try:
            return original(tensors, *args, **kwargs)
        finally:
            self.in_backward = False
            self.mark(Mark.BACKWARD_END)
            if hook:
                hook.remove()
            self.await_forward()

    def in_first_node(self, gradient: Any) -> None:
        """DDP waits for the gradients in a callback at the end of the pass. This one is queued before that."""
        if not is_compiling():
            torch.autograd.Variable._execution_engine.queue_callback(lambda: self.mark(Mark.GRADIENTS_DONE))

    def wait(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # On a GPU, a backward pass runs on a thread of autograd's while the main one waits.
        if self.in_wait or not (self.is_watched() or (self.in_backward and self.clock)):
            return original(*args, **kwargs)
        self.in_wait = True
        self.mark(Mark.WAIT_BEGIN)
        try:
            return original(*args, **kwargs)
        finally:
            self.in_wait = False
            self.mark(Mark.WAIT_END)

    def before_optimizer(self, optimizer: Any, args: object, kwargs: object) -> None:
        if not self.is_watched() or self.in_backward:
            return
        if id(optimizer) not in self.optimizers:
            self.optimizers.add(id(optimizer))
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            self.observer.note_parameters(sum(parameter.numel() for parameter in parameters))
            if any(type(parameter).__name__ in ("DTensor", "FlatParameter") for parameter in parameters):
                self.observer.note_sharding()
        self.mark(Mark.OPTIMIZER_BEGIN)

    def after_optimizer(self, optimizer: Any, args: object, kwargs: object) -> None:
        if self.is_watched() and not self.in_backward:
            self.mark(Mark.OPTIMIZER_END, id(optimizer))
            self.await_forward()

    def make_ddp(self, original: Callable[..., Any], ddp: Any, *args: Any, **kwargs: Any) -> None:
        original(ddp, *args, **kwargs)
        if not getattr(ddp, "_use_python_reducer", False):  # That one's collectives are compiled into the pass.
            self.has_ddp = True
            self.observer.note_ddp()

    def compile(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """The compiler would trace a hook on all modules, and would compile these hooks where it breaks a graph."""
        self.has_compiled = True
        self.ignore_forward()
        with contextlib.suppress(ImportError):
            from torch._dynamo.eval_frame import skip_code

            for function in (*self.wrappers, *vars(Hooks).values(), *vars(GpuClock).values(), count_samples):
                if hasattr(function, "__code__"):
                    skip_code(function.__code__)
        return original(*args, **kwargs)
