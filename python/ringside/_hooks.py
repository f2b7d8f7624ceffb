"""Has PyTorch tell an observer what a script does. runtime/script/recorder.hpp makes steps of that.

Optimizers and modules have hooks for this. Loaders, backward passes and collectives have none, so their calls are
wrapped. Nothing here touches a value, and what torch.compile traces is left as it was.

A step pushes this code out of the caches, so each call of a Python function on its path costs microseconds.
"""

import collections
import contextlib
import functools
import itertools
import threading
from collections.abc import Callable
from threading import get_ident
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling as is_traced
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from ringside._batches import count_samples
from ringside._gpu_clock import GpuClock
from ringside._loader import Loader
from ringside.lib.native import Mark, Observer

Function = Callable[..., Any]

COLLECTIVES = (
    *("allreduce", "allgather", "_allgather_base", "alltoall", "alltoall_base", "barrier", "broadcast", "gather"),
    *("monitored_barrier", "reduce", "reduce_scatter", "_reduce_scatter_base", "scatter"),
)


class Hooks:
    """Only the main thread's time is divided up. What another thread does is progress, and no more."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.mark: Callable[[Mark, int, int], bool] = observer.mark
        self.thread: int | None = threading.main_thread().ident
        self.clock: GpuClock | None = None
        self.sources = itertools.count(1)
        self.optimizers: set[int] = set()
        self.in_fetch = self.in_backward = self.in_wait = False
        self.has_ddp = self.has_compiled = False
        self.forward_hook: Any = None
        self.queue_callback = torch.autograd.Variable._execution_engine.queue_callback
        self.wrappers: list[Function] = []

        self.wrap(DataLoader, "__iter__", self.starting_epoch)
        self.wrap(_BaseDataLoaderIter, "_reset", self.resetting)
        self.wrap(_BaseDataLoaderIter, "_next_index", self.drawing_indices)
        self.wrap(_BaseDataLoaderIter, "__next__", self.fetching)
        self.wrap(Loader, "next", self.fetching)
        self.wrap(torch.autograd, "backward", self.differentiating)
        self.wrap(torch, "compile", self.compiling)
        register_optimizer_step_pre_hook(self.before_optimizer)
        register_optimizer_step_post_hook(self.after_optimizer)
        if torch.distributed.is_available():
            self.wrap(torch.nn.parallel.DistributedDataParallel, "__init__", self.making_ddp)
            for name in COLLECTIVES:
                self.wrap(torch.distributed.ProcessGroup, name, self.waiting)
            self.wrap(torch.distributed.Work, "wait", self.waiting)
            self.wrap(torch.distributed, "_broadcast_coalesced", self.waiting)
        self.await_forward()

    def wrap(self, owner: object, name: str, make_wrapper: Callable[[Function], Function]) -> None:
        """A call that this PyTorch lacks is simply not seen."""
        if original := getattr(owner, name, None):
            self.wrappers.append(functools.wraps(original)(make_wrapper(original)))
            setattr(owner, name, self.wrappers[-1])

    def stop(self) -> None:
        self.thread = None
        self.ignore_forward()

    def finish(self, failed: bool) -> None:
        self.stop()
        if self.clock:
            self.clock.finish(wait=not failed)

    def note_unwatched(self) -> None:
        if not is_traced():
            self.observer.note_progress()

    def feed_of(self, iterator: Any) -> tuple[int, collections.deque[int] | None]:
        """A number for this pass over a loader, and the sizes of the batches to come if its sampler tells them."""
        if "_ringside_feed" not in vars(iterator):
            has_sizes = getattr(iterator, "_auto_collation", False)
            has_sizes = has_sizes and not isinstance(iterator._dataset, torch.utils.data.IterableDataset)
            iterator._ringside_feed = next(self.sources), collections.deque() if has_sizes else None
        return iterator._ringside_feed  # type: ignore[no-any-return]

    def starting_epoch(self, original: Function) -> Function:
        def wrapper(loader: Any) -> Any:
            if is_traced() or get_ident() != self.thread or self.in_fetch:
                return original(loader)
            self.observer.note_loader(loader.num_workers, bool(loader.pin_memory and torch.cuda.is_initialized()))
            self.mark(Mark.FETCH_BEGIN, 0, 0)
            iterator = original(loader)
            self.mark(Mark.FETCH_END, self.feed_of(iterator)[0] if hasattr(iterator, "__dict__") else 0, 0)
            return iterator

        return wrapper

    def resetting(self, original: Function) -> Function:
        def wrapper(iterator: Any, *args: Any, **kwargs: Any) -> Any:
            vars(iterator).pop("_ringside_feed", None)  # Persistent workers keep their iterator for the next epoch.
            return original(iterator, *args, **kwargs)

        return wrapper

    def drawing_indices(self, original: Function) -> Function:
        def wrapper(iterator: Any) -> Any:
            indices = original(iterator)
            _, sizes = getattr(iterator, "_ringside_feed", None) or self.feed_of(iterator)
            if sizes is not None and hasattr(indices, "__len__"):
                sizes.append(len(indices))
            return indices

        return wrapper

    def fetching(self, original: Function) -> Function:
        def wrapper(iterator: Any) -> Any:
            if is_traced():
                return original(iterator)
            source, sizes = getattr(iterator, "_ringside_feed", None) or self.feed_of(iterator)
            if get_ident() != self.thread or self.in_fetch:
                batch = original(iterator)
                self.observer.note_progress()
                if sizes:
                    sizes.popleft()
                return batch
            if self.forward_hook:
                self.ignore_forward()
            self.in_fetch = True
            self.mark(Mark.FETCH_BEGIN, 0, 0)
            try:
                batch = original(iterator)
            except StopIteration:
                if self.mark(Mark.EPOCH_END, source, 0):
                    self.await_forward()
                raise
            except BaseException:
                self.mark(Mark.FETCH_END, source, 0)
                if sizes:
                    sizes.popleft()
                raise
            finally:
                self.in_fetch = False
            self.mark(Mark.FETCH_END, source, sizes.popleft() if sizes else count_samples(batch) or 0)
            return batch

        return wrapper

    def await_forward(self) -> None:
        """A hook on all modules slows each of them, so it is set only until a model's first call."""
        if self.thread is not None and not (self.forward_hook or self.has_compiled):
            self.forward_hook = torch.nn.modules.module.register_module_forward_pre_hook(self.before_forward)

    def ignore_forward(self) -> None:
        if self.forward_hook:
            self.forward_hook.remove()
            self.forward_hook = None

    def before_forward(self, module: Any, args: tuple[Any, ...]) -> None:
        if is_traced() or get_ident() != self.thread or not torch.is_grad_enabled() or torch.jit.is_tracing():
            return self.note_unwatched()
        if samples := count_samples(args):
            self.ignore_forward()
            self.mark(Mark.FORWARD, 0, samples)

    def differentiating(self, original: Function) -> Function:
        def wrapper(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if is_traced() or get_ident() != self.thread or self.in_backward:
                self.note_unwatched()
                return original(tensors, *args, **kwargs)
            root = tensors[0] if type(tensors) in (tuple, list) and tensors else tensors
            if getattr(root, "is_cuda", False):
                self.follow_gpu(root.device)
            node = getattr(root, "grad_fn", None) if self.has_ddp else None
            hook = node.register_prehook(self.before_first_node) if node else None
            self.in_backward = True
            self.mark(Mark.BACKWARD_BEGIN, 0, 0)
            try:
                return original(tensors, *args, **kwargs)
            finally:
                self.in_backward = False
                if self.mark(Mark.BACKWARD_END, 0, 0):
                    self.await_forward()
                if hook:
                    hook.remove()

        return wrapper

    def follow_gpu(self, device: Any) -> None:
        if not self.clock:
            self.clock = GpuClock(self.observer, device)
            self.mark = self.clock.mark
        self.clock.follow_current_stream()

    def before_first_node(self, gradients: object) -> None:
        """DDP waits for the gradients in a callback at the end of the pass. This one is queued before that."""
        if not is_traced():
            self.queue_callback(functools.partial(self.mark, Mark.GRADIENTS_DONE, 0, 0))

    def waiting(self, original: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            # On a GPU, a backward pass runs on a thread of autograd's while the main one waits.
            if is_traced() or self.in_wait or not (get_ident() == self.thread or (self.in_backward and self.clock)):
                return original(*args, **kwargs)
            self.in_wait = True
            self.mark(Mark.WAIT_BEGIN, 0, 0)
            try:
                return original(*args, **kwargs)
            finally:
                self.in_wait = False
                self.mark(Mark.WAIT_END, 0, 0)

        return wrapper

    def before_optimizer(self, optimizer: Any, args: object, kwargs: object) -> None:
        if is_traced() or get_ident() != self.thread or self.in_backward:
            return self.note_unwatched()
        if id(optimizer) not in self.optimizers:
            self.optimizers.add(id(optimizer))
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            self.observer.note_parameters(sum(parameter.numel() for parameter in parameters))
            if any(type(parameter).__name__ in ("DTensor", "FlatParameter") for parameter in parameters):
                self.observer.note_sharding()
        self.mark(Mark.OPTIMIZER_BEGIN, 0, 0)

    def after_optimizer(self, optimizer: Any, args: object, kwargs: object) -> None:
        if is_traced() or get_ident() != self.thread or self.in_backward:
            return
        if self.mark(Mark.OPTIMIZER_END, id(optimizer), 0):
            self.await_forward()

    def making_ddp(self, original: Function) -> Function:
        def wrapper(ddp: Any, *args: Any, **kwargs: Any) -> None:
            original(ddp, *args, **kwargs)
            if not getattr(ddp, "_use_python_reducer", False):  # That one's collectives are compiled into the pass.
                self.has_ddp = True
                self.observer.note_ddp()

        return wrapper

    def compiling(self, original: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not is_traced() and not self.has_compiled:
                self.keep_from_compiler()
            return original(*args, **kwargs)

        return wrapper

    def keep_from_compiler(self) -> None:
        """It would trace a hook on all modules, and would compile these hooks wherever it breaks a graph."""
        self.has_compiled = True
        self.ignore_forward()
        with contextlib.suppress(ImportError):
            from torch._dynamo.eval_frame import skip_code

            for function in (*self.wrappers, *vars(Hooks).values(), *vars(GpuClock).values(), count_samples):
                if hasattr(function, "__code__"):
                    skip_code(function.__code__)
