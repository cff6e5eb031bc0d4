"""Times `shardwise diagnose` beside Holistic Trace Analysis, on one folder of traces."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from measure import diagnose, run, typical

# Times only the work: HTA is not charged for starting Python or for its imports.
HTA = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
print(time.perf_counter() - start)
"""
LEAST_SPEED_UP = 80
MOST_MEMORY_SHARE = 0.25


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--python", default=sys.executable, help="one that can import hta")
    options = parser.parse_args()

    theirs, ours = [], []
    for _ in range(5):
        whole = run([options.python, "-c", HTA, options.traces.resolve()])
        theirs.append(replace(whole, seconds=float(whole.output.split()[-1])))
        ours += [diagnose(options.traces) for _ in range(5)]
    peer, own = typical(theirs), typical(ours)
    speed_up, memory_share = peer.seconds / own.seconds, own.megabytes / peer.megabytes
    print(f"HTA        {peer.seconds:7.3f} s {peer.megabytes:6.0f} MB")
    print(f"shardwise  {own.seconds:7.3f} s {own.megabytes:6.0f} MB")
    print(f"{speed_up:.0f} times the speed, in {memory_share:.1%} of the memory")
    return 0 if speed_up >= LEAST_SPEED_UP and memory_share <= MOST_MEMORY_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
