"""The slow-link layer's bytes, by the interface's own counter, and its loss beside stock's."""

import importlib.util
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.checks import Check, at_most
from lab.nodes import Cluster

LOSSLESS = ["--compress", "lossless", "--stages", "all"]
# Bytes do not depend on the link's rate, so these runs have no limit.
_NODES = Cluster.of(2, 2)


def loss_difference(stock: dict[str, Any], ours: dict[str, Any]) -> float:
    """Return the largest of any step, in percent."""
    return float(
        100 * max(abs(b / a - 1) for a, b in zip(stock["losses"], ours["losses"], strict=True))
    )


def check_bytes(_: Path) -> Iterator[Check]:
    # The third figure is NCCL's ring formula, which Gloo exceeds with its reduce-scatter.
    for name, flags, ring, limit in (
        ("FSDP1, bf16 reduction", "--strategy fsdp1 --reduce-dtype bf16", 4.5, 1.1),
        ("FSDP2, bf16 reduction", "--reduce-dtype bf16", 4.5, 1.1),
        ("FSDP2, fp32 reduction", "", 6.0, 2.0),
        ("HSDP, bf16 reduction", "--strategy hybrid --reduce-dtype bf16", 2.0, 1.5),
        ("DDP, fp32", "--strategy ddp", 6.0, 3.6),
    ):
        stock, ours = _NODES.train(flags), _NODES.train(flags, run=LOSSLESS)
        subject = (
            f"{name}: bytes per parameter (Gloo {stock['bytes_per_parameter']:.2f}, NCCL's "
            f"ring {ring})"
        )
        yield at_most(limit, subject, ours["bytes_per_parameter"])
        yield at_most(1, f"{name}: loss, % from stock", loss_difference(stock, ours))


def check_loss(folder: Path) -> Iterator[Check]:
    small = "--width 256 --steps 20"
    for name, cluster, flags in (
        ("accumulation", _NODES, "--accumulate 2"),
        ("activation checkpointing", _NODES, "--recompute"),
        ("LoRA", _NODES, "--lora 16"),
        ("torch.compile", _NODES, "--compile inductor"),
        ("3 nodes", Cluster.of(3, 2), ""),
    ):
        stock, ours = (
            cluster.train(f"{small} {flags}"),
            cluster.train(f"{small} {flags}", run=LOSSLESS),
        )
        bytes_note = (
            f"{ours['bytes_per_parameter']:.2f} bytes for {stock['bytes_per_parameter']:.2f}"
        )
        yield at_most(1, f"{name} ({bytes_note}): loss, % from stock", loss_difference(stock, ours))
    first = _NODES.train(f"{small} --steps 10 --save {folder}/checkpoint", run=LOSSLESS)
    second = _NODES.train(f"{small} --steps 10 --resume {folder}/checkpoint", run=LOSSLESS)
    joined = {"losses": first["losses"] + second["losses"]}
    yield at_most(
        1,
        "save and resume: loss, % from stock without",
        loss_difference(_NODES.train(small), joined),
    )


def check_pretrained(folder: Path) -> Iterator[Check]:
    if not importlib.util.find_spec("transformers"):
        yield Check("distilgpt2", "", "not run: no transformers", None)
        return
    from huggingface_hub import snapshot_download

    # Here, since the lab's nodes reach nothing.
    model = snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["*.json", "*.txt", "*.safetensors"]
    )
    folder.mkdir(parents=True, exist_ok=True)
    runs = []
    for wrapper in ([], ["-m", "shardwise", "run", *LOSSLESS]):
        _NODES.run(*wrapper, "-m", "lab.frameworks.pretrained", model, folder / "results.json")
        runs.append(json.loads((folder / "results.json").read_text()))
    stock, ours = runs
    subject = (
        "distilgpt2, FSDP2, bf16 reduction: bytes per parameter (Gloo "
        f"{stock['bytes_per_parameter']:.2f})"
    )
    yield at_most(1.1, subject, ours["bytes_per_parameter"])
    yield at_most(1, "distilgpt2: loss, % from stock", loss_difference(stock, ours))
