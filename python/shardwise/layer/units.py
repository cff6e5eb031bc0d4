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

from shardwise.layer import LayerError

Reduction = tuple[str, Any]  # an operation, and its group


@dataclass(frozen=True)
class Unit:
    number: int
    parameters: frozenset[int]  # the ids of those that are trained


class Units:
    def __init__(self, on_gone: Callable[[int], None]) -> None:
        # Whose gradients wait for the last micro-batch, and the parameters zeroed since.
        self.held: dict[Unit, set[int]] = {}
        self._on_gone = on_gone
        self._known: dict[tuple[int, Hashable], Unit] = {}
        self._numbers = itertools.count(1)
        self._reducing = threading.local()
        self._holds = 0  # For all threads: a GPU's backward pass runs on one of its own.

    @property
    def is_holding(self) -> bool:
        return self._holds > 0

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    def find(self, owner: Any, part: Hashable = None, parameters: Iterable[Any] = ()) -> Unit:
        """Return the same unit for as long as `owner` lives."""
        key = (id(owner), part)
        if key not in self._known:
            trained = frozenset(id(each) for each in parameters if each.requires_grad)
            self._known[key] = Unit(next(self._numbers), trained)
            weakref.finalize(owner, self._forget, key).atexit = False
        return self._known[key]

    @contextlib.contextmanager
    def reducing(self, unit: Unit, *reductions: Reduction) -> Iterator[None]:
        """Within this, the thread's first call of each kind is the unit's. A hook's come later."""
        outer = getattr(self._reducing, "awaited", {})
        self._reducing.awaited = {(operation, id(group)): unit for operation, group in reductions}
        try:
            yield
        finally:
            self._reducing.awaited = outer

    def claim(self, operation: str, group: Any) -> Unit | None:
        awaited: dict[tuple[str, int], Unit] = getattr(self._reducing, "awaited", {})
        return awaited.pop((operation, id(group)), None)

    def note_reduction(self, unit: Unit) -> None:
        """Raises LayerError where what is held for it is no longer right."""
        if self.held.pop(unit, None):
            raise LayerError(
                "zero_grad cleared only part of a unit while shardwise.accumulate() held "
                "its gradients"
            )
        if self.is_holding:
            self.held[unit] = set()

    def note_zeroed(self, parameters: Iterable[Any]) -> list[Unit]:
        """Return the held units of which nothing is left, and which are then no longer held."""
        ids = set(map(id, parameters))
        for unit, zeroed in self.held.items():
            zeroed |= ids & unit.parameters
        emptied = [unit for unit, zeroed in self.held.items() if zeroed == unit.parameters]
        for unit in emptied:
            del self.held[unit]
        return emptied

    def _forget(self, key: tuple[int, Hashable]) -> None:
        unit = self._known.pop(key)
        self.held.pop(unit, None)
        self._on_gone(unit.number)
