"""Makes one rank's failure every rank's, with one message that names who and what."""

import contextlib
import os
import sys
import threading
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
            if not self._store.check(["failure"]):
                others = [rank for rank in suspects if rank != self._rank]
                if others and (silent := find_silent(self._store, others, _SILENCE_SECONDS)):
                    names = ", ".join(f"rank {rank}" for rank in silent[:8])
                    message = f"{operation} failed on rank {self._rank}: {names} died or stopped answering"
            return str(self._store.compare_set("failure", "", message).decode())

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

    def _watch(self) -> None:
        with contextlib.suppress(RuntimeError):  # The store goes when rank 0 does.
            while not self._store.check(["failure"]):
                beat(self._store, self._rank)
                if self._stopping.wait(_BEAT_SECONDS):
                    return
            self.message = self._store.get("failure").decode()
            if not self._is_raised:
                say(f"rank {self._rank} stops, because {self.message}")
            # The script may be in a stock collective, which no exception of ours can reach.
            if not self._stopping.wait(_GRACE_SECONDS) and not self._is_raised:
                with contextlib.suppress(Exception):
                    sys.stdout.flush()
                os._exit(1)
