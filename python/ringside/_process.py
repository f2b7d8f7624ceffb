"""This process as a rank of a job."""

from __future__ import annotations

import atexit
import datetime
import functools
import os
import sys
import traceback
from typing import TYPE_CHECKING, Any, Literal

from ringside import _watch
from ringside.lib import native

if TYPE_CHECKING:
    import torch

Path = str | os.PathLike[str]

_process: native.Process | None = None
_timeout = native.default_timeout


def init(
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    timeout: float = native.default_timeout,
    cores_per_rank: int = 0,
    rings: str = "planned",
    fabric: Path = "",
) -> None:
    """Binds this process beside its GPU. The first use of anything else in the package does that with the defaults."""
    global _process, _timeout
    if _process:
        raise native.InputError("ringside.init must come once, before any other use of ringside")
    torch = sys.modules.get("torch")
    has_cuda = torch is None or torch.version.cuda is not None
    _process = native.Process.start(device, timeout, cores_per_rank, rings, fabric, has_cuda)
    _timeout = timeout
    if torch and torch.get_num_threads() > _process.cores > 0:
        torch.set_num_threads(_process.cores)


def this_process(check: bool = True) -> native.Process:
    if not _process:
        init()
    assert _process
    # Ranks that a script has started itself would otherwise each take all the data, and train alone.
    distributed = sys.modules.get("torch.distributed")
    if check and distributed and distributed.is_available() and distributed.is_initialized():
        theirs = distributed.get_rank(), distributed.get_world_size()
        if theirs != (_process.rank, _process.world_size):
            raise native.InputError(
                f"torch.distributed makes this rank {theirs[0]} of {theirs[1]}, but its environment made it rank "
                f"{_process.rank} of {_process.world_size}: use a launcher, or first set RANK, WORLD_SIZE, LOCAL_RANK "
                "and LOCAL_WORLD_SIZE"
            )
    return _process


def rank() -> int:
    return this_process().rank


def world_size() -> int:
    return this_process().world_size


@functools.cache
def device() -> torch.device:
    """Where this rank's batches and weights are: GPU LOCAL_RANK if the host has one, and otherwise the CPU."""
    import torch

    gpu = this_process(check=False).open_gpu()
    return torch.device("cpu") if gpu is None else torch.device("cuda", gpu)


def open_store() -> Any:
    """torchrun's. Its keys outlive a restart of the ranks."""
    import torch.distributed

    if _timeout <= 0:
        raise native.InputError("the timeout must be positive")
    store, _, _ = next(torch.distributed.rendezvous("env://", timeout=datetime.timedelta(seconds=_timeout)))
    return torch.distributed.PrefixStore(f"ringside/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)


def joined_process() -> native.Process:
    """The first call meets the other ranks."""
    process = this_process()
    if not process.has_joined:
        process.join(open_store() if process.launcher == "torchrun" and process.world_size > 1 else None)
        atexit.register(before_exit)
    return process


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip().encode(errors="replace").decode()


def before_exit() -> None:
    """The session itself ends after Python has, when the exit status is known."""
    from ringside import _trainer

    uncaught = getattr(sys, "last_value", None)
    if _process and uncaught and not hasattr(sys, "ps1"):
        _process.note_failure(describe(uncaught))
    for trainer in list(_trainer.living):
        trainer.close()
    if not _watch.current:
        native.detach_from_interpreter()
