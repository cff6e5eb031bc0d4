"""Tells a dead rank from a waiting one, by counters in the rendezvous store."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def beat(store: Any, rank: int) -> None:
    store.add(f"beats/{rank}", 1)


def find_silent(store: Any, ranks: Iterable[int], seconds: float) -> list[int]:
    before = {rank: store.add(f"beats/{rank}", 0) for rank in ranks}
    time.sleep(seconds)
    return [rank for rank, count in before.items() if store.add(f"beats/{rank}", 0) == count]


def ask_store(seconds: float, question: Callable[[], _Result]) -> _Result | None:
    """Return None if it fails, or if its host has vanished, when a call would never return."""
    answers: list[_Result] = []

    def ask() -> None:
        with contextlib.suppress(RuntimeError):
            answers.append(question())

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(seconds)
    return answers[0] if answers else None
