"""Ways to reach into PyTorch without importing it before the script does.

A script may set variables that PyTorch reads only as it loads.
"""

import atexit
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Make `owner.name(...)` call `wrapper(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def at_exit(action: Callable[[], None]) -> None:
    """Call it once, as this process ends: also in a worker that multiprocessing has forked."""
    waiting = [os.getpid()]

    def once() -> None:
        if waiting and waiting.pop() == os.getpid():
            action()

    atexit.register(once)
    if "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process():
        importlib.import_module("multiprocessing.util").Finalize(None, once, exitpriority=0)


class _ImportWatch:
    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name = name
        self._action = action
        self._is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        # Libraries look a module up without loading it, so the watch stays until it has run.
        if spec and spec.loader:
            wrap(spec.loader, "exec_module", self._execute)
        return spec

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        if module.__name__ == self._name and self in sys.meta_path:
            sys.meta_path.remove(self)
            self._action(module)


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    """Call `action(module)` once the module has loaded, which may be now."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportWatch(name, action))
