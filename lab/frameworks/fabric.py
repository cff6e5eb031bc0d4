"""usage: RESULTS_FILE. FSDP2 under Lightning Fabric, which can start its own ranks."""

import os
import sys
from pathlib import Path
from typing import Any

import torch
from lightning.fabric import Fabric
from lightning.fabric.strategies import ModelParallelStrategy
from torch.distributed import fsdp
from torch.nn import functional

from lab.meter import Meter
from lab.model import Passages, Transformer


def shard(model: Transformer, mesh: Any) -> Transformer:
    policy = fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    for module in (*model.blocks, model):
        fsdp.fully_shard(module, mesh=mesh["data_parallel"], mp_policy=policy)
    return model


def main() -> None:
    nodes = int(os.environ.get("NODES", 1))
    strategy = ModelParallelStrategy(shard, data_parallel_size=2 * nodes, tensor_parallel_size=1)
    fabric = Fabric(accelerator="cpu", devices=2, num_nodes=nodes, strategy=strategy)
    if "LT_CLI_USED" not in os.environ:  # `fabric run` forbids it.
        fabric.launch()
    torch.manual_seed(0)
    model = Transformer(width=256, layers=2, length=64)
    meter = Meter(sum(parameter.numel() for parameter in model.parameters()))
    model = fabric.setup(model)
    optimizer = fabric.setup_optimizers(torch.optim.AdamW(model.parameters(), lr=3e-4))
    passages = Passages(64, seed=fabric.global_rank)
    for step in range(10):
        text = passages[step][None]
        loss = functional.cross_entropy(model(text[:, :-1])[0], text[0, 1:])
        fabric.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        meter.end_step(loss.item())
    if fabric.is_global_zero:
        meter.save(Path(sys.argv[-1]))
    fabric.barrier()


main()
