"""How a script's marks are timed on a GPU, with made-up events. gpu-check runs the real thing."""

import types

import pytest
import torch

from ringside._gpu_clock import GpuClock
from ringside.lib.native import Mark


class Gpu:
    """Work takes it a second, and it finishes only what the test lets it. Its events are as strict as CUDA's."""

    def __init__(self):
        self.queued = self.finished = 0
        self.is_capturing = False

    def make_event(self, enable_timing):
        gpu = self

        class Event:
            def record(self, stream):
                assert enable_timing and not gpu.is_capturing
                gpu.queued += 1
                self.time = gpu.queued

            def query(self):
                assert not gpu.is_capturing
                return self.time <= gpu.finished

            def synchronize(self):
                gpu.finished = max(gpu.finished, self.time)

            def elapsed_time(self, later):
                assert self.query() and later.query()
                return 1000 * (later.time - self.time)

        return Event()


class Notes(list):
    def __getattr__(self, name):
        return lambda *values: self.append((name, *values))


def test_marks_get_the_gpus_times_once_it_has_passed_them_and_only_the_first_waits(monkeypatch):
    gpu, notes = Gpu(), Notes()
    properties = types.SimpleNamespace(name="made up", pci_domain_id=0, pci_bus_id=0x3B, pci_device_id=0)
    monkeypatch.setattr(torch.cuda, "Event", gpu.make_event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: gpu.is_capturing)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda device: 5)

    def times():
        found = [note[2] for note in notes if note[0] == "record"]
        return [time - found[0] for time in found]

    clock = GpuClock(notes, None)
    step = [Mark.BACKWARD_BEGIN, Mark.BACKWARD_END, Mark.OPTIMIZER_BEGIN, Mark.OPTIMIZER_END]
    for mark in step * 2:
        clock.mark(mark, 0, 0)
    assert (gpu.finished, times()) == (1, [0])
    gpu.finished = 6
    for gpu.is_capturing in (False, True, False):
        for mark in step:
            clock.mark(mark, 0, 0)
    assert (gpu.finished, times()) == (6, pytest.approx(range(6)))
    clock.finish(wait=True)
    assert times() == pytest.approx(range(16))
    assert [note[1] for note in notes if note[0] == "record"] == step * 4
    assert notes[0] == ("note_gpu", "made up", "0000:3b:00.0") and notes[-1] == ("note_peak_device_bytes", 5)
    assert any("CUDA graph" in note[1] for note in notes if note[0] == "note_warning")
