"""Times a script's marks on its GPU. The host runs ahead of that, so its own clock says little."""

import collections
import contextlib
import time
from typing import Any

import torch

from ringside.lib.native import Mark, Observer

LONGEST_QUEUE = 256


class GpuClock:
    """Each mark records an event, and goes to the observer once the GPU has passed that. Only the first one waits."""

    def __init__(self, observer: Observer, device: Any) -> None:
        self.observer = observer
        self.device = device
        self.stream = torch.cuda.current_stream(device)
        self.queue: collections.deque[tuple[Any, Mark, int, int]] = collections.deque()
        self.spare_events: list[Any] = []
        self.needs_forward = True
        self.last_event: Any = None
        self.last_time = 0.0
        gpu = torch.cuda.get_device_properties(device)
        has_address = hasattr(gpu, "pci_bus_id")
        address = f"{gpu.pci_domain_id:04x}:{gpu.pci_bus_id:02x}:{gpu.pci_device_id:02x}.0" if has_address else None
        observer.note_gpu(gpu.name, address)

    def follow_current_stream(self) -> None:
        self.stream = torch.cuda.current_stream(self.device)

    def mark(self, mark: Mark, source: int, samples: int) -> bool:
        """As Observer.mark."""
        if torch.cuda.is_current_stream_capturing():
            self.observer.note_warning("the script has captured a CUDA graph, and what it replays cannot be seen")
            return self.needs_forward
        self.observer.reach(mark)
        event = self.spare_events.pop() if self.spare_events else torch.cuda.Event(enable_timing=True)
        event.record(self.stream)
        if self.last_event is None:
            event.synchronize()
            self.last_event, self.last_time = event, time.monotonic()
            self.needs_forward = self.observer.record(mark, self.last_time, source, samples)
        else:
            self.queue.append((event, mark, source, samples))
        if mark is Mark.OPTIMIZER_END or len(self.queue) > LONGEST_QUEUE:
            self.pass_on_finished()
        return self.needs_forward

    def pass_on_finished(self) -> None:
        while self.queue and self.queue[0][0].query():
            event, mark, source, samples = self.queue.popleft()
            self.last_time += self.last_event.elapsed_time(event) / 1000
            self.spare_events.append(self.last_event)
            self.last_event = event
            self.needs_forward = self.observer.record(mark, self.last_time, source, samples)

    def finish(self, wait: bool) -> None:
        with contextlib.suppress(RuntimeError):  # The script may have ended because its GPU has failed.
            if wait and self.queue:
                self.queue[-1][0].synchronize()
            self.pass_on_finished()
            self.observer.note_peak_device_bytes(torch.cuda.max_memory_allocated(self.device))
