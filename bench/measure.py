"""Runs a command, and measures its wall time and peak memory."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str


def run(command: Sequence[str | Path]) -> Run:
    # GNU time, because a child forked from Python would count Python's memory as its own.
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", "-o", usage.name, *command],
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise SystemExit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
        return Run(seconds, int(usage.read()) * 1024 / 1e6, done.stdout)


def typical(runs: Sequence[Run]) -> Run:
    """The median time, with the most memory."""
    seconds = statistics.median(r.seconds for r in runs)
    return Run(seconds, max(r.megabytes for r in runs), runs[0].output)


def diagnose(path: Path) -> Run:
    return run([BUILD / "shardwise", "diagnose", path, "--format", "json"])
