"""What a lab job measures of itself."""

import itertools
import json
import statistics
import time
from pathlib import Path
from typing import Any

_WARM_UP_STEPS = 2


def bytes_sent() -> int:
    """By this node's interface, headers and acknowledgements included. Zero outside the lab."""
    for line in Path("/proc/self/net/dev").read_text().splitlines():
        name, _, counters = line.partition(":")
        if name.strip() == "link0":
            return int(counters.split()[8])
    return 0


class Meter:
    def __init__(self, parameters: int) -> None:
        self._parameters = parameters
        self._losses: list[float] = []
        self._marks = [(time.perf_counter(), bytes_sent())]

    def end_step(self, loss: float) -> None:
        self._losses.append(loss)
        self._marks.append((time.perf_counter(), bytes_sent()))

    def save(self, path: Path, **more: Any) -> None:
        steady = self._marks[min(_WARM_UP_STEPS, len(self._marks) - 2) :]
        seconds = [b[0] - a[0] for a, b in itertools.pairwise(steady)]
        sent = (steady[-1][1] - steady[0][1]) / len(seconds)
        results = {
            "parameters": self._parameters,
            "losses": self._losses,
            "step_seconds": statistics.median(seconds),
            "bytes_per_step": sent,
            "bytes_per_parameter": sent / self._parameters,
        }
        path.write_text(json.dumps(results | more))
