"""Knows which ranks are there, so that a timeout can name the one that is not.

It uses only the rendezvous store, which still answers when a collective hangs.
"""

import contextlib
import json
import os
import threading
import time
from datetime import timedelta
from typing import Any, NamedTuple

import torch.distributed as dist

from shardwise._liveness import ask_store, beat, find_silent
from shardwise.launch.placement import Place

_BEAT_SECONDS = 0.25
_SILENCE_SECONDS = 2.0


class Failure(NamedTuple):
    ranks: list[int]
    message: str


class PeerError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Watch:
    def __init__(self, place: Place, address: str, port: int) -> None:
        self.members: dict[int, Any] = {}  # what each rank said of itself
        self.stage = "setting up"
        self.stages_done = 0
        self._place = place
        self._address = address
        self._port = port
        self._store: Any = None
        self._stopped = threading.Event()

    def connect(self, seconds: float, may_host: bool = False) -> Any:
        """Return a connection of its own, since a blocked call holds up all others on one."""
        hosts = (
            may_host
            and self._place.rank == 0
            and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
        )
        store = dist.TCPStore(
            self._address,
            self._port,
            is_master=hosts,
            timeout=timedelta(seconds=seconds),
            wait_for_workers=False,
        )
        return dist.PrefixStore("shardwise-probe", store)

    def join(self, about_self: Any, seconds: float) -> None:
        """Wait for every rank, and fill `members`. Raises PeerError."""
        deadline = time.monotonic() + seconds
        self.members[self._place.rank] = about_self
        self._store = self.connect(seconds, may_host=True)
        self._store.set(f"member/{self._place.rank}", json.dumps(about_self))
        threading.Thread(target=self._beat, daemon=True).start()
        while missing := self._collect("member", self.members):
            if time.monotonic() > deadline or self._store.check(["failure"]):
                raise PeerError(
                    Failure(missing, f"{self._name(missing)} did not join within {seconds:.0f} s")
                )
            time.sleep(0.05)

    def gather(self, result: Any) -> list[Any]:
        """Return every rank's result on rank 0. The others wait until it has them."""
        self._store.set(f"result/{self._place.rank}", json.dumps(result))
        results: dict[int, Any] = {}
        while self._place.rank == 0 and self._collect("result", results):
            time.sleep(0.05)
        return [results[rank] for rank in sorted(results)]

    def stop(self) -> None:
        self._stopped.set()

    def explain(self, symptom: str) -> Failure:
        """Find who is to blame. The first rank to do so decides for all."""
        unheard = Failure(
            [0], f"rank 0, which should listen at {self._address}:{self._port}, does not answer"
        )
        return ask_store(2 * _SILENCE_SECONDS, lambda: self._agree_on_failure(symptom)) or unheard

    def _agree_on_failure(self, symptom: str) -> Failure:
        store = self.connect(_SILENCE_SECONDS)
        if not store.check(["failure"]):
            store.compare_set("failure", "", json.dumps(self._find_failure(store, symptom)))
        return Failure(*json.loads(store.get("failure")))

    def publish(self, failure: Failure) -> Failure:
        with contextlib.suppress(RuntimeError):
            return Failure(*json.loads(self._store.compare_set("failure", "", json.dumps(failure))))
        return failure

    def _find_failure(self, store: Any, symptom: str) -> Failure:
        ranks = range(self._place.world_size)
        if silent := find_silent(store, ranks, _SILENCE_SECONDS):
            return Failure(silent, f"{self._name(silent)} stopped answering while {self.stage}")
        done = [int(store.get(f"done/{rank}")) for rank in ranks]
        if min(done) < max(done):
            behind = [rank for rank in ranks if done[rank] == min(done)]
            return Failure(
                behind, f"{self._name(behind)} fell behind while {self.stage}: {symptom}"
            )
        return Failure([], f"every rank is alive, but while {self.stage}: {symptom}")

    def _collect(self, kind: str, into: dict[int, Any]) -> list[int]:
        """Fetch what has arrived, and return the ranks that are still missing."""
        for rank in range(self._place.world_size):
            if rank not in into and self._store.check([f"{kind}/{rank}"]):
                into[rank] = json.loads(self._store.get(f"{kind}/{rank}"))
        return [rank for rank in range(self._place.world_size) if rank not in into]

    def _name(self, ranks: list[int]) -> str:
        names = [
            f"{rank} ({self.members[rank]['host']})" if rank in self.members else str(rank)
            for rank in ranks[:8]
        ]
        more = f" and {len(ranks) - len(names)} more" if len(ranks) > len(names) else ""
        return f"rank{'s' if len(ranks) > 1 else ''} {', '.join(names)}{more}"

    def _beat(self) -> None:
        with contextlib.suppress(RuntimeError):
            store = self.connect(_SILENCE_SECONDS * 5)
            while not self._stopped.is_set():
                store.set(f"done/{self._place.rank}", str(self.stages_done))
                beat(store, self._place.rank)
                self._stopped.wait(_BEAT_SECONDS)
