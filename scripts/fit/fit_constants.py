#!/usr/bin/env python3
"""Fits the constants of src/predict/constants.hpp to measured runs, and cross-validates them.

cmake --build build --target fit_driver && scripts/fit/fit_constants.py runs.csv
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

Run = dict[str, str]
Constants = dict[str, float]

# Where each constant starts, and how far it is expected to stray, as a logarithm. The fit is drawn
# towards these, so a constant that no run informs keeps a physical value.
PRIORS: dict[str, tuple[float, float]] = {
    "ampere_matmul_share": (0.8, 0.1),
    "hopper_matmul_share": (0.65, 0.15),
    "ampere_attention_share": (0.5, 0.3),
    "hopper_attention_share": (0.3, 0.3),
    "power_capped_share": (0.85, 0.15),
    "eager_activation_passes": (8, 0.5),
    "compiled_activation_passes": (4, 0.5),
    "bytes_moved_per_weight": (16, 0.5),
    "host_seconds_per_layer": (0.004, 0.5),
    "rdma_share": (0.9, 0.03),
    "efa_share": (0.6, 0.3),
    "rdma_hop_seconds": (15e-6, 0.5),
    "efa_hop_seconds": (35e-6, 0.5),
    "overlap_cost": (0.2, 0.5),
    "selective_kept_share": (0.5, 0.2),
    "unsplit_vectors": (3, 0.2),
    "allocator_factor": (1.05, 0.1),
}
# Errors beyond this count by their size and not their square: a run may have been unhealthy.
USUAL_ERROR = 0.05
# Running out of memory costs more than a wasted gigabyte.
LOW_MEMORY_PENALTY = 2.0
KINDS = ("sharded", "replicated, up to 8 nodes", "replicated, more nodes", "tcp", "memory")


class Prediction(NamedTuple):
    tokens_per_s_per_gpu: float
    peak_memory_gib: float
    fastest_step_ratio: float
    slowest_step_ratio: float
    fits: bool


Model = Callable[[Constants], list[Prediction]]


def flags_of(run: Run, config: Path) -> dict[str, str]:
    """Writes the run's model to `config`, which the flags name."""
    shape = {
        "model_type": "llama" if run["gated_mlp"] == "1" else "gpt_neox",
        "num_hidden_layers": int(run["layers"]),
        "hidden_size": int(run["hidden"]),
        "num_attention_heads": int(run["heads"]),
        "num_key_value_heads": int(run["kv_heads"]),
        "intermediate_size": int(run["ffn"]),
        "vocab_size": int(run["vocab"]),
        "tie_word_embeddings": run["tied_embeddings"] == "1",
    }
    config.write_text(json.dumps(shape))
    columns = ("gpu", "nodes", "gpus_per_node", "strategy", "tp", "seq_len", "micro_batch")
    columns_too = ("grad_accum", "activation_checkpointing", "precision")
    return {"--" + name.replace("_", "-"): run[name] for name in columns + columns_too} | {
        "--model": str(config),
        "--inter-node": run["inter_node_gbit"] + "Gbit",
        "--network": {"tcp": "socket", "efa": "efa"}.get(run["transport"], "ib"),
        "--reduce-dtype": "fp32" if run["grad_bytes"] == "4" else "bf16",
        "--compile": "true" if run["compile"] == "1" else "false",
    }


def connect(driver: "subprocess.Popen[str]", runs: Sequence[Run], folder: Path) -> Model:
    requests, answers = driver.stdin, driver.stdout
    assert requests is not None and answers is not None
    flags = [flags_of(run, folder / f"{index}.json") for index, run in enumerate(runs)]
    print(json.dumps(flags), file=requests, flush=True)

    def predict(constants: Constants) -> list[Prediction]:
        print(json.dumps(constants), file=requests, flush=True)
        line = answers.readline()
        if not line:
            raise SystemExit("the driver refused a run")
        return [Prediction(*answer) for answer in json.loads(line)]

    return predict


def kind_of(run: Run) -> str:
    if run["transport"] == "tcp":
        return "tcp"
    if run["strategy"] not in ("ddp", "zero1"):
        return "sharded"
    return "replicated, up to 8 nodes" if int(run["nodes"]) <= 8 else "replicated, more nodes"


def fit(model: Model, runs: Sequence[Run], left_out: str | None = None) -> Constants:
    """Minimises a robust loss by a pattern search over the constants' logarithms."""
    sizes = Counter(run["group"] for run in runs)
    # Runs of one source share a trainer and a cluster, so many of them say little more than a few.
    weights = [0 if run["group"] == left_out else sizes[run["group"]] ** -0.5 for run in runs]

    def loss(constants: Constants) -> float:
        total = sum(
            (math.log(constants[name] / start) / spread) ** 2 / 2
            for name, (start, spread) in PRIORS.items()
        )
        for run, weight, got in zip(runs, weights, model(constants), strict=True):
            errors = [math.log(got.tokens_per_s_per_gpu / float(run["tokens_per_s_per_gpu"]))]
            if run["peak_mem_gib"]:
                error = math.log(got.peak_memory_gib / float(run["peak_mem_gib"]))
                errors.append(error * (LOW_MEMORY_PENALTY if error < 0 else 1))
            total += 3 * weight * sum(math.hypot(1, error / USUAL_ERROR) for error in errors)
        return total

    best = {name: float(start) for name, (start, _) in PRIORS.items()}
    least = loss(best)
    step = 0.5
    while step > 0.02:
        before = least
        for name, (_, spread) in PRIORS.items():
            for direction in (1, -1):
                trial = best | {name: best[name] * math.exp(direction * step * spread)}
                if (value := loss(trial)) < least:
                    best, least = trial, value
                    break
        if least > before - 0.01:
            step /= 2
    return best


def summary(results: Sequence[tuple[Run, Prediction]]) -> str:
    """A table row: the median and 90th-percentile error of each kind of run, in per cent."""
    errors: dict[str, list[float]] = {kind: [] for kind in KINDS}
    within_range = 0
    for run, got in results:
        step_ratio = got.tokens_per_s_per_gpu / float(run["tokens_per_s_per_gpu"])
        errors[kind_of(run)].append(abs(step_ratio - 1) * 100)
        within_range += got.fastest_step_ratio <= step_ratio <= got.slowest_step_ratio
        if run["peak_mem_gib"]:
            errors["memory"].append(abs(got.peak_memory_gib / float(run["peak_mem_gib"]) - 1) * 100)
    cells = [
        f"{statistics.median(each):.1f} / {sorted(each)[int(0.9 * len(each))]:.1f}" if each else ""
        for each in errors.values()
    ]
    return " | ".join([*cells, f"{within_range} of {len(results)}"])


def report(model: Model, runs: Sequence[Run]) -> None:
    for name, value in fit(model, runs).items():
        print(f"  double {name} = {value:.3g};")
    built_in = list(zip(runs, model({}), strict=True))
    print(f"\n| | {' | '.join(KINDS)} | within the range |")
    print(f"| built-in constants | {summary(built_in)} |")
    unseen: list[tuple[Run, Prediction]] = []
    for source in sorted({run["group"] for run in runs}):
        predictions = model(fit(model, runs, left_out=source))
        held = [pair for pair in zip(runs, predictions, strict=True) if pair[0]["group"] == source]
        print(f"| {source} left out | {summary(held)} |", flush=True)
        unseen += held
    print(f"| each left out, together | {summary(unseen)} |")

    measured = [(float(run["peak_mem_gib"]), got) for run, got in built_in if run["peak_mem_gib"]]
    high = sum(got.peak_memory_gib >= peak for peak, got in measured)
    print(f"\nMemory errs high in {high} of {len(measured)} runs.")
    print(f"{sum(not got.fits for _, got in built_in)} of {len(runs)} runs are said not to fit.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="a CSV of runs; docs/planning.md has its columns")
    parser.add_argument("--driver", default="build/fit_driver")
    arguments = parser.parse_args()
    with arguments.runs.open(newline="") as table:
        runs = list(csv.DictReader(table))
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([arguments.driver], stdin=pipe, stdout=pipe, text=True) as driver,
    ):
        report(connect(driver, runs, Path(folder)), runs)


if __name__ == "__main__":
    main()
