"""Plants faults, records each job, and checks the diagnosis and what its fix promised."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import shardwise
from lab.checks import Check, within
from lab.nodes import Cluster, Launcher

# One rank to a node where the times matter, so that each has a core of a small machine to itself.
_PAIR = Cluster.of(2, 1)
_BUSY = "--width 256 --tokens 256 --batch 4"


@dataclass(frozen=True)
class Job:
    cluster: Cluster
    flags: str


@dataclass(frozen=True)
class Fault:
    name: str
    job: Job
    rule: str | None  # the first finding; None for a healthy run
    ranks: list[int] | None = None
    mended: Job | None = None  # after the printed fix
    is_probed: bool = False


FAULTS = [
    Fault("healthy", Job(_PAIR, f"{_BUSY} --strategy ddp"), None),
    Fault(
        "slow link",
        Job(Cluster.of(2, 2, "200mbit"), ""),
        "slow-interconnect",
        mended=Job(Cluster.of(2, 2), ""),
    ),
    Fault(
        "slow rank",
        Job(_PAIR, f"{_BUSY} --slow-ranks 1 --delay 1"),
        "straggler",
        [1],
        Job(_PAIR, _BUSY),
    ),
    Fault(
        "slow loader, one rank",
        Job(_PAIR, f"{_BUSY} --slow-loaders 1 --delay 1"),
        "dataloader-stall",
        [1],
        Job(_PAIR, _BUSY),
    ),
    Fault(
        "slow loader, all ranks",
        Job(_PAIR, f"{_BUSY} --slow-loaders 0 1 --delay 1"),
        "dataloader-stall",
        mended=Job(_PAIR, _BUSY),
    ),
    Fault("one FSDP unit", Job(_PAIR, f"{_BUSY} --one-unit"), "no-auto-wrap"),
    Fault(
        "sync on every micro-batch",
        Job(Cluster.of(2, 1, "1gbit"), "--strategy ddp --accumulate 4 --batch 2"),
        "sync-every-microbatch",
        mended=Job(
            Cluster.of(2, 1, "1gbit"), "--strategy ddp --accumulate 4 --batch 2 --defer stock"
        ),
    ),
    Fault(
        "slow node of three",
        Job(Cluster.of(3, 2), "--width 128 --slow-ranks 2 3 --delay 1"),
        "straggler",
        [2, 3],
        Job(Cluster.of(2, 2), "--width 128"),
    ),
    Fault(
        "slow link on one node of three",
        Job(Cluster(["1gbit", "100mbit", "1gbit"], [1, 1, 1]), "--width 256"),
        "straggler",
        [1],
        Job(Cluster.of(2, 1, "1gbit"), "--width 256"),
        is_probed=True,
    ),
]


def record(fault: Fault, folder: Path, launcher: Launcher = "torchrun") -> dict[str, Any]:
    """Return the diagnosis, and keep it beside the recording."""
    cluster = replace(fault.job.cluster, launcher=launcher)
    cluster.train(f"{fault.job.flags} --steps 8", run=["--record", folder])
    if fault.is_probed:
        cluster.run("-m", "shardwise", "probe", "--out", folder, "--time-limit", 40)
    report = shardwise.diagnose(folder)
    (folder / ".diagnosis.json").write_text(json.dumps(report, indent=1))
    return report


def judge(fault: Fault, report: dict[str, Any]) -> Check:
    subject = f"{fault.name}: first finding"
    if fault.rule is None:
        return Check(subject, "healthy", report["verdict"], report["verdict"] == "healthy")
    first = (
        report["findings"][0] if report["findings"] else {"rule": None, "severity": "", "ranks": []}
    )
    is_right = (
        first["rule"] == fault.rule
        and first["severity"] != "note"
        and fault.ranks in (None, first["ranks"])
    )
    found = f"{first['severity']} {first['rule']} {first['ranks'] or ''}"
    return Check(subject, f"{fault.rule} {fault.ranks or ''}".strip(), found.strip(), is_right)


def check_faults(folder: Path) -> Iterator[Check]:
    for number, fault in enumerate(FAULTS):
        report = record(fault, folder / f"fault{number}")
        diagnosed = judge(fault, report)
        yield diagnosed
        if fault.mended and diagnosed.passed:
            promised = report["findings"][0]["seconds_lost"] or 0
            # Recorded too, so that the profiler's own cost is on both sides.
            mended = record(
                replace(fault, job=fault.mended, is_probed=False), folder / f"mended{number}"
            )
            saved = report["job"]["step_seconds"] - mended["job"]["step_seconds"]
            yield within(0.2, f"{fault.name}: seconds that the fix saves", promised, saved)
