"""The life of a script's watch. It imports no PyTorch, since a script may set variables for that before it does."""

from __future__ import annotations

import atexit
import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from ringside.lib import native

if TYPE_CHECKING:
    from ringside._hooks import Hooks


class AfterImport:
    """Sits in sys.meta_path until a module has been imported, and then makes a call."""

    def __init__(self, name: str, call: Callable[[], None]) -> None:
        self.name = name
        self.call = call
        self.is_finding = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name != self.name or self.is_finding:
            return None
        self.is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_finding = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                self.call()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


class ScriptWatch:
    def __init__(self, watch: native.Watch) -> None:
        self.native = watch
        self.failed = False
        self.hooks: Hooks | None = None

    def install_hooks(self) -> None:
        from ringside._hooks import Hooks

        if self is current:
            self.hooks = Hooks(self.native.observer)

    def finish(self) -> None:
        if self is not current:
            return
        if self.hooks:
            self.hooks.finish(self.failed)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()
        self.native.finish(self.failed)
        native.detach_from_interpreter()


current: ScriptWatch | None = None


def forget_in_child() -> None:
    global current
    if current and current.hooks:
        current.hooks.stop()
    current = None


def start(hang_timeout: float, report: str, trace: str, script: str) -> ScriptWatch:
    global current
    current = watch = ScriptWatch(native.Watch.start(hang_timeout, report, trace, script))
    # Python's own copy is from before the rank's variables were set.
    variables = native.environment()
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
    atexit.register(watch.finish)  # The first to be registered runs last, so the script's own are still watched.
    os.register_at_fork(after_in_child=forget_in_child)
    if "torch" in sys.modules:
        watch.install_hooks()
    else:
        sys.meta_path.insert(0, AfterImport("torch", watch.install_hooks))
    return watch
