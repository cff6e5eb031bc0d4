"""Sets the probe's, the replay's and the byte counts' figures beside the truth."""

from collections.abc import Iterator
from pathlib import Path

import shardwise
from lab.checks import Check, within
from lab.nodes import Cluster


def check_probe(folder: Path) -> Iterator[Check]:
    for megabits in (10, 200, 1000):
        out = folder / f"probe{megabits}"
        Cluster.of(2, 2, f"{megabits}mbit").run("-m", "shardwise", "probe", "--out", out)
        measured = shardwise.diagnose(out)["job"]["inter_node_gbit"] or 0
        yield within(0.1, "probe: Mbit/s between nodes", megabits, measured * 1000)


def check_replay(folder: Path) -> Iterator[Check]:
    for name, ranks, flags in (
        ("FSDP2", 2, ""),
        ("HSDP", 2, "--strategy hybrid"),
        ("DDP", 1, "--strategy ddp --batch 4"),
    ):
        outs, steps = {}, {}
        for megabits in (200, 1000):
            outs[megabits] = folder / f"{name}-{megabits}"
            cluster = Cluster.of(2, ranks, f"{megabits}mbit")
            run = cluster.train(f"{flags} --steps 16", run=["--record", outs[megabits]])
            steps[megabits] = run["step_seconds"]
        for recorded, asked in ((200, 1000), (1000, 200)):
            replay = shardwise.plan(outs[recorded], inter_node=f"{asked}Mbit")["replay"]
            subject = f"{name} recorded at {recorded} Mbit/s: seconds a step at {asked}"
            yield within(0.15, subject, steps[asked], replay["step_seconds"])

        yield within(
            0.03,
            f"{name}: MB leaving a node in a step",
            run["bytes_per_step"] / 1e6,
            replay["inter_node_bytes"] / 1e6,
        )
