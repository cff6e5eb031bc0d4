"""Makes one rank's failure every rank's, with one message that names who and what."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

from shardwise._liveness import ask_store, beat, find_silent
from shardwise._output import say

_BEAT_SECONDS = 1.0
_SILENCE_SECONDS = 3.0
_GRACE_SECONDS = 15.0


class Alarm:
    def __init__(self, store: Any, rank: int) -> None:
        self.message: str | None = None
        self._store = store
        self._rank = rank
        # The store can outlive a restart. Each failure or close ends an epoch, and its key with it.
        self._epoch = store.add("epoch", 0)
        self._key = f"failure/{self._epoch}"
        self._is_raised = False
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True, name="shardwise-alarm")
        self._watcher.start()

    def sound(self, operation: str, symptom: str, suspects: Sequence[int] = ()) -> str:
        """Return the job's first failure, which may be this one, for the caller to raise.

        A rank that waits may be waiting for one that itself only waits. So where one of `suspects`
        has no heartbeat, that one is named instead.
        """
        own = f"{operation} failed on rank {self._rank}: {symptom}"

        def agree() -> str:
            message = own
            if not self._store.check([self._key]):
                others = [rank for rank in suspects if rank != self._rank]
                if others and (silent := find_silent(self._store, others, _SILENCE_SECONDS)):
                    names = ", ".join(f"rank {rank}" for rank in silent[:8])
                    message = (
                        f"{operation} failed on rank {self._rank}: {names} died or stopped "
                        "answering"
                    )
            first = str(self._store.compare_set(self._key, "", message).decode())
            self._store.add("epoch", 1)
            return first

        self._is_raised = True
        if self.message is None:
            self.message = (
                ask_store(3 * _SILENCE_SECONDS, agree)
                or f"{own}; and rank 0's store does not answer"
            )
        return self.message

    def stop(self) -> None:
        self._stopping.set()
        self._watcher.join(_SILENCE_SECONDS)
        if self._rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
            ask_store(_SILENCE_SECONDS, self._wait_for_watchers)

    def _wait_for_watchers(self) -> None:
        """The store ends with this process, and PyTorch is loud about a call that finds it gone."""
        self._store.add("epoch", 1)
        deadline = time.monotonic() + 2 * _BEAT_SECONDS
        while self._store.add("watchers", 0) > 0 and time.monotonic() < deadline:
            time.sleep(0.05)

    def _watch(self) -> None:
        with contextlib.suppress(RuntimeError):  # Rank 0 may die, and the store with it.
            self._store.add("watchers", 1)
            while not self._stopping.is_set() and self._store.add("epoch", 0) == self._epoch:
                beat(self._store, self._rank)
                self._stopping.wait(_BEAT_SECONDS)
            if self._store.check([self._key]):
                self.message = self._store.get(self._key).decode()
            self._store.add("watchers", -1)
        if self.message is None or self._is_raised:
            return
        say(f"rank {self._rank} stops, because {self.message}")
        # The script may be in a stock collective, which no exception of ours can reach.
        if not self._stopping.wait(_GRACE_SECONDS) and not self._is_raised:
            with contextlib.suppress(Exception):
                sys.stdout.flush()
            os._exit(1)
