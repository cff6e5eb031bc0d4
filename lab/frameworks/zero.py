"""usage: STAGE RESULTS_FILE. DeepSpeed ZeRO, on CPUs over Gloo."""

import sys
from pathlib import Path

import deepspeed
import torch
from torch.nn import functional

from lab.meter import Meter
from lab.model import Passages, Transformer


def main() -> None:
    deepspeed.init_distributed("gloo")
    torch.manual_seed(0)
    model = Transformer(width=256, layers=2, length=64)
    meter = Meter(sum(parameter.numel() for parameter in model.parameters()))
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": int(sys.argv[-2]), "reduce_bucket_size": 2_000_000},
    }
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    passages = Passages(64, seed=engine.global_rank)
    for step in range(10):
        text = passages[step][None]
        loss = functional.cross_entropy(engine(text[:, :-1])[0], text[0, 1:])
        engine.backward(loss)
        engine.step()
        meter.end_step(loss.item())
    if engine.global_rank == 0:
        meter.save(Path(sys.argv[-1]))
    torch.distributed.barrier()


main()
