"""Train a small transformer on CPU over Gloo, with one chosen fault, and save each rank's trace."""

import argparse
import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecisionPolicy, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional
from torch.profiler import ProfilerActivity, profile, schedule
from torch.utils.data import DataLoader, Dataset

VOCABULARY = 512
HEAD_WIDTH = 64
WARM_UP_STEPS = 3


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: torch.Tensor) -> Any:
        heads = self.qkv(x).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(x)))


class Tokens(Dataset[torch.Tensor]):
    def __init__(self, length: int, delay_seconds: float) -> None:
        self.length = length
        self.delay_seconds = delay_seconds

    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(self.delay_seconds)
        return torch.randint(VOCABULARY, (self.length,))


def distribute(model: nn.Sequential, options: argparse.Namespace) -> Any:
    blocks = [] if options.one_unit else [m for m in model if isinstance(m, Block)]
    world = dist.get_world_size()
    if options.strategy == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if options.strategy == "fsdp1":
        wrap = ModuleWrapPolicy([Block]) if blocks else None
        return FullyShardedDataParallel(model, auto_wrap_policy=wrap, device_id=torch.device("cpu"))
    if options.strategy == "tp":
        mesh = init_device_mesh("cpu", (world,), mesh_dim_names=("tp",))
        for block in blocks:
            parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
        return model
    if options.strategy == "hybrid":
        mesh = init_device_mesh("cpu", (2, world // 2), mesh_dim_names=("replicate", "shard"))
    else:
        mesh = init_device_mesh("cpu", (world,))
    gathered = torch.bfloat16 if options.precision == "bf16" else None
    policy = MixedPrecisionPolicy(param_dtype=gathered, reduce_dtype=torch.float32)
    for module in [*blocks, model]:
        fully_shard(module, mesh=mesh, mp_policy=policy)
    return model


def make_step(options: argparse.Namespace) -> Callable[[int], None]:
    rank = dist.get_rank()
    model = distribute(
        nn.Sequential(
            nn.Embedding(VOCABULARY, options.width),
            *(Block(options.width) for _ in range(options.layers)),
            nn.Linear(options.width, VOCABULARY, bias=False),
        ),
        options,
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    delay = options.delay if rank == options.slow_loader_rank else 0.0
    batches = iter(DataLoader(Tokens(options.tokens, delay)))
    loss_of: Any = functional.cross_entropy
    if options.recompile:
        loss_of = torch.compile(loss_of, backend="aot_eager", dynamic=False)

    def step(number: int) -> None:
        for micro_batch in range(options.accumulate):
            tokens = next(batches)[:, number if options.recompile else 0 :]
            if rank == options.slow_rank:
                with torch.profiler.record_function("write_metrics"):
                    time.sleep(options.delay)
            skip_sync = options.no_sync and micro_batch + 1 < options.accumulate
            with model.no_sync() if skip_sync else contextlib.nullcontext():
                with torch.autocast("cpu", enabled=options.precision == "autocast"):
                    loss = loss_of(model(tokens).flatten(0, 1).float(), tokens.flatten())
                loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("out", type=Path, help="folder for the traces")
    add("--strategy", choices=["ddp", "fsdp1", "fsdp2", "hybrid", "tp"], default="fsdp2")
    add("--precision", choices=["fp32", "bf16", "autocast"], default="fp32")
    add("--width", type=int, default=512)
    add("--layers", type=int, default=2)
    add("--tokens", type=int, default=128)
    add("--steps", type=int, default=3, help="steps to record")
    add("--accumulate", type=int, default=1, help="micro-batches in a step")
    add("--no-sync", action="store_true", help="reduce gradients on the last micro-batch only")
    add("--one-unit", action="store_true", help="wrap the whole model as one FSDP unit")
    add("--recompile", action="store_true", help="give a compiled function a new shape each step")
    add("--slow-rank", type=int, help="this rank pauses in every micro-batch")
    add("--slow-loader-rank", type=int, help="this rank's dataset is slow")
    add("--delay", type=float, default=0.2, help="seconds that either pause lasts")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    torch.manual_seed(0)
    dist.init_process_group("gloo")
    step = make_step(options)
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / f"rank{dist.get_rank()}.json"
    with profile(
        activities=[ProfilerActivity.CPU],
        record_shapes=True,
        schedule=schedule(wait=WARM_UP_STEPS - 1, warmup=1, active=options.steps, repeat=1),
    ) as profiler:
        for number in range(WARM_UP_STEPS + options.steps):
            step(number)
            profiler.step()
    dist.barrier()
    with contextlib.chdir(options.out):  # The trace records the path that it was saved under.
        profiler.export_chrome_trace(path.name)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
