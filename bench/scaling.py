"""Checks that time is linear in size, and memory under 1 GB, up to a 5 GB trace and 256 ranks."""

import json
import sys
import tempfile
from pathlib import Path

from measure import BUILD, diagnose, run, typical

# Ranks and steps. Each series starts with its baseline.
SERIES = [[(1, 640), (1, 2560), (1, 6400)], [(16, 20), (64, 20), (256, 20)]]
MOST_MEGABYTES = 1000
MOST_SLOWDOWN_PER_BYTE = 1.5


def measure_one(ranks: int, steps: int) -> tuple[float, float, float]:
    """Gigabytes, seconds and megabytes of memory."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run([BUILD / "generate_traces", folder, str(ranks), str(steps)])
        gigabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e9
        result = typical([diagnose(folder) for _ in range(3)])
    report = json.loads(result.output)
    late = [f["ranks"] for f in report["findings"] if f["rule"] == "straggler"]
    if len(report["ranks"][-1]["steps"]) != steps or late != ([[1]] if ranks > 1 else []):
        raise SystemExit(f"wrong answer for {ranks} ranks of {steps} steps")
    return gigabytes, result.seconds, result.megabytes


def main() -> int:
    holds = True
    print("ranks     GB  seconds   GB/s  time per byte  memory MB")
    for series in SERIES:
        baseline = None
        for ranks, steps in series:
            gigabytes, seconds, megabytes = measure_one(ranks, steps)
            baseline = baseline or seconds / gigabytes
            slowdown = seconds / gigabytes / baseline
            holds &= megabytes < MOST_MEGABYTES and slowdown < MOST_SLOWDOWN_PER_BYTE
            print(
                f"{ranks:5} {gigabytes:6.2f} {seconds:8.2f} {gigabytes / seconds:6.2f}"
                f" {slowdown:13.2f}x {megabytes:10.0f}",
                flush=True,
            )
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
