"""Knows which reductions carry gradients, and of which FSDP unit or DDP bucket.

Equal layers give equal buffers, so this cannot be told from a buffer. It is taken from the wrapper
that makes the call, and whatever comes from elsewhere is never quantised or held.
"""

import contextlib
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Unit:
    number: int
    parameters: frozenset[int]  # their ids


class Units:
    def __init__(self, on_gone: Callable[[int], None]) -> None:
        self.held: set[Unit] = set()  # whose gradients wait for the last micro-batch
        self._on_gone = on_gone
        self._known: dict[tuple[int, Hashable], Unit] = {}
        self._numbers = itertools.count(1)
        self._reducing = threading.local()
        self._holds = 0  # For all threads: a GPU's backward pass runs on one of its own.

    @property
    def is_holding(self) -> bool:
        return self._holds > 0

    @property
    def current(self) -> Unit | None:
        return getattr(self._reducing, "unit", None)

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    @contextlib.contextmanager
    def reducing(
        self, owner: Any, part: Hashable = None, parameters: Iterable[Any] = ()
    ) -> Iterator[None]:
        """Within this, the thread's reductions belong to that part of `owner`, while it lives."""
        key = (id(owner), part)
        if key not in self._known:
            self._known[key] = Unit(next(self._numbers), frozenset(map(id, parameters)))
            weakref.finalize(owner, self._forget, key).atexit = False
        outer, self._reducing.unit = self.current, self._known[key]
        try:
            yield
        finally:
            self._reducing.unit = outer

    def release(self, parameters: Iterable[Any]) -> list[Unit]:
        """Return the held units that any of `parameters` is in, which are then no longer held."""
        ids = set(map(id, parameters))
        released = [unit for unit in self.held if not ids.isdisjoint(unit.parameters)]
        self.held.difference_update(released)
        return released

    def _forget(self, key: tuple[int, Hashable]) -> None:
        unit = self._known.pop(key)
        self.held.discard(unit)
        self._on_gone(unit.number)
