"""The recorder and the layer under other frameworks, other launchers and an older PyTorch."""

import importlib.util
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import shardwise
from lab.checks import Check, at_most
from lab.layer import loss_difference
from lab.nodes import Cluster

_NODES = Cluster.of(2, 2, "500mbit")


def _lacks(subject: str, module: str) -> Check | None:
    return (
        None
        if importlib.util.find_spec(module)
        else Check(subject, "", f"not run: no {module}", None)
    )


def _recorded(subject: str, folder: Path, ranks: int, strategy: str) -> Check:
    report = shardwise.diagnose(folder)
    steps = min((len(rank["steps"]) for rank in report["ranks"]), default=0)
    found = f"{len(report['ranks'])} ranks, {steps} steps, {report['job']['strategy']}"
    expected = f"{ranks} ranks, 3 steps, {strategy}"
    return Check(f"{subject}: recorded", expected, found, found == expected)


def _with_and_without(
    subject: str, cluster: Cluster, script: list[str], strategy: str, folder: Path
) -> Iterator[Check]:
    runs: list[dict[str, Any]] = []
    folder.mkdir(parents=True, exist_ok=True)
    for options in (["--record", str(folder)], ["--compress", "lossless"]):
        cluster.run("-m", "shardwise", "run", *options, "-m", *script, folder / ".results.json")
        runs.append(json.loads((folder / ".results.json").read_text()))
    stock, ours = runs
    yield _recorded(subject, folder, sum(cluster.ranks), strategy)
    yield at_most(1, f"{subject}: loss with the layer, % from stock", loss_difference(stock, ours))
    before, after = stock["bytes_per_parameter"], ours["bytes_per_parameter"]
    yield Check(
        f"{subject}: bytes per parameter",
        f"below stock's {before:.2f}",
        f"{after:.2f}",
        after < 0.8 * before,
    )


def check_frameworks(folder: Path) -> Iterator[Check]:
    for subject, module, script, strategy in (
        ("Hugging Face Trainer", "transformers", ["lab.frameworks.hf_trainer"], "ddp"),
        ("Lightning Fabric", "lightning", ["lab.frameworks.fabric"], "full-shard"),
        ("DeepSpeed ZeRO-2", "deepspeed", ["lab.frameworks.zero", "2"], "shard-grad-op"),
        ("DeepSpeed ZeRO-3", "deepspeed", ["lab.frameworks.zero", "3"], "full-shard"),
    ):
        if skipped := _lacks(subject, module):
            yield skipped
        else:
            yield from _with_and_without(subject, _NODES, script, strategy, folder / subject)
    if not (python := os.environ.get("OLD_PYTHON")):
        yield Check("An older PyTorch", "", "not run: OLD_PYTHON is not set", None)
        return
    release = subprocess.check_output(
        [python, "-c", "import torch; print(torch.__version__)"], text=True
    ).strip()
    for layout, strategy in (("fsdp1", "full-shard"), ("ddp", "ddp")):
        script = ["lab.train", "--width", "256", "--strategy", layout, "--results"]
        subject = f"PyTorch {release}, {layout}"
        yield from _with_and_without(
            subject, replace(_NODES, python=python), script, strategy, folder / subject
        )


def check_launchers(folder: Path) -> Iterator[Check]:
    """`fabric run` takes only a file, so it gets the installed command."""
    command = shutil.which("shardwise") or str(Path(shardwise.__file__).with_name("__main__.py"))
    run = ["run", "--record", "{out}", "-m"]
    for subject, module, launch in (
        (
            "Fabric's own processes",
            "lightning",
            ["-m", "shardwise", *run, "lab.frameworks.fabric"],
        ),
        (
            "fabric run",
            "lightning",
            [
                "-c",
                "from lightning.fabric.cli import _main; _main()",
                "run",
                "--devices=2",
                "--accelerator=cpu",
                command,
                *run,
                "lab.frameworks.fabric",
            ],
        ),
        (
            "accelerate launch",
            "accelerate",
            [
                "-m",
                "accelerate.commands.launch",
                "--multi_gpu",
                "--num_processes=2",
                "-m",
                "shardwise",
                *run,
                "lab.train",
                "--width=128",
                "--results",
            ],
        ),
        (
            "deepspeed",
            "deepspeed",
            [
                "-m",
                "deepspeed.launcher.runner",
                "--num_gpus=2",
                "--module",
                "shardwise",
                *run,
                "lab.frameworks.zero",
                "3",
            ],
        ),
    ):
        if skipped := _lacks(subject, module):
            yield skipped
            continue
        out = folder / subject
        words = [word.format(out=out) for word in launch]
        Cluster.of(1, 1, launcher="none").run(*words, out / ".results.json")
        yield _recorded(subject, out, 2, "full-shard")
