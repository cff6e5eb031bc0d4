"""Train a small transformer on real text, in a chosen layout and with a chosen fault or none."""

import argparse
import contextlib
import os
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader

import shardwise
from lab.layouts import DTYPES, STRATEGIES, distribute, without_sync
from lab.meter import Meter
from lab.model import Passages, Transformer


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--results", type=Path, help="rank 0 writes losses, step time and bytes there")
    add("--strategy", choices=STRATEGIES, default="fsdp2")
    add("--precision", choices=[*DTYPES, "autocast"], default="bf16", help="of gathered weights")
    add("--reduce-dtype", choices=DTYPES, default="fp32")
    add("--backend", help="default: nccl with GPUs, else gloo")
    for name, default in (
        ("width", 512),
        ("layers", 4),
        ("tokens", 128),
        ("batch", 1),
        ("steps", 10),
        ("seed", 0),
    ):
        add(f"--{name}", type=int, default=default)
    add("--accumulate", type=int, default=1, help="micro-batches in a step")
    add("--defer", choices=["stock", "shardwise"], help="whose way to sync the last one only")
    add("--reshard-in-node", action="store_true", help="backward gathers inside the node")
    add("--recompute", action="store_true", help="activation checkpointing")
    add("--lora", type=int, help="train only adapters of this rank")
    add("--compile", metavar="BACKEND", help="torch.compile each block")
    add("--loss-scale", action="store_true", help="with a scale that doubles every two steps")
    add(
        "--evaluate",
        type=int,
        default=0,
        metavar="N",
        help="end with the loss on N fixed passages a rank",
    )
    add("--save", type=Path, help="write a distributed checkpoint at the end")
    add("--resume", type=Path, help="go on from one")
    faults = parser.add_argument_group("faults").add_argument
    faults("--one-unit", action="store_true", help="wrap the whole model as one FSDP unit")
    faults(
        "--recompile", action="store_true", help="give a compiled function a new shape each step"
    )
    faults("--unfused-attention", action="store_true")
    faults("--slow-ranks", type=int, nargs="+", default=[], help="these pause in every micro-batch")
    faults("--slow-loaders", type=int, nargs="+", default=[], help="these ranks' dataset is slow")
    faults("--delay", type=float, default=0.2, help="seconds that either pause lasts")
    return parser.parse_args(arguments)


class Training:
    def __init__(self, options: argparse.Namespace, device: torch.device) -> None:
        self.options = options
        self.device = device
        torch.manual_seed(options.seed)
        model = Transformer(options.width, options.layers, options.tokens, options.recompute)
        if options.lora:
            model.train_adapters_only(options.lora)
        for block in model.blocks if options.compile else []:
            block.compile(backend=options.compile)
        self.parameters = sum(parameter.numel() for parameter in model.parameters())
        self.model = distribute(model.to(device), options, device)
        self.optimizer = torch.optim.AdamW(
            [p for p in self.model.parameters() if p.requires_grad], lr=3e-4
        )
        self.scaler = torch.amp.GradScaler(
            device.type, 2.0**12, growth_interval=2, enabled=options.loss_scale
        )
        self.loss_of: Any = functional.cross_entropy
        if options.recompile:
            self.loss_of = torch.compile(self.loss_of, backend="aot_eager", dynamic=False)

    def batches(self, first_step: int) -> Any:
        options, rank, world = self.options, dist.get_rank(), dist.get_world_size()
        delay = options.delay / options.batch if rank in options.slow_loaders else 0
        start = first_step * options.accumulate * options.batch * world
        samples = range(start + (0 if options.strategy == "tp" else rank), 1 << 40, world)
        return iter(
            DataLoader(
                Passages(options.tokens, options.seed, delay), options.batch, sampler=samples
            )
        )

    def deferral(self, is_last: bool) -> contextlib.AbstractContextManager[Any]:
        if is_last or not self.options.defer:
            return contextlib.nullcontext()
        if self.options.defer == "stock":
            return without_sync(self.model, self.options.strategy)
        return shardwise.accumulate()

    def step(self, number: int, batches: Any) -> float:
        options = self.options
        total = torch.zeros((), device=self.device)
        for micro_batch in range(options.accumulate):
            text = next(batches)[:, number if options.recompile else 0 :].to(self.device)
            if dist.get_rank() in options.slow_ranks:
                with torch.profiler.record_function("write_metrics"):
                    time.sleep(options.delay)
            with self.deferral(is_last=micro_batch + 1 == options.accumulate):
                with torch.autocast(self.device.type, enabled=options.precision == "autocast"):
                    scores = self.model(text[:, :-1])
                loss = (
                    self.loss_of(scores.flatten(0, 1), text[:, 1:].flatten()) / options.accumulate
                )
                self.scaler.scale(loss).backward()
            total += loss.detach()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        dist.all_reduce(total)
        return float(total / dist.get_world_size())

    @torch.no_grad()
    def evaluate(self, count: int) -> float:
        passages = Passages(self.options.tokens, seed=-1)
        first = dist.get_rank() * count
        text = torch.stack([passages[first + index] for index in range(count)]).to(self.device)
        loss = functional.cross_entropy(
            self.model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten()
        )
        dist.all_reduce(loss)
        return float(loss / dist.get_world_size())

    def checkpoint(self, folder: Path, step: int | None) -> int:
        """Save after `step` steps, or for None load. Return the step."""
        from torch.distributed import checkpoint
        from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

        weights, moments = get_state_dict(self.model, self.optimizer)
        state = {"weights": weights, "moments": moments, "step": torch.tensor(step or 0)}
        (checkpoint.load if step is None else checkpoint.save)(state, checkpoint_id=folder)
        if step is None:
            set_state_dict(
                self.model, self.optimizer, model_state_dict=weights, optim_state_dict=moments
            )
        return int(state["step"])

    def replicas_agree(self) -> bool | None:
        """None where no two ranks hold the same weights."""
        if self.options.strategy not in ("ddp", "hybrid"):
            return None
        is_hybrid = self.options.strategy == "hybrid"
        tensors = [p.to_local() if is_hybrid else p for p in self.model.parameters()]
        bits = sum(int(tensor.detach().view(torch.int32).sum()) for tensor in tensors)
        group = (
            next(self.model.parameters()).device_mesh.get_group("replicate") if is_hybrid else None
        )
        everyones = [0] * dist.get_world_size(group)
        dist.all_gather_object(everyones, bits, group)
        return len(set(everyones)) == 1


def main() -> None:
    options = parse_options()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group(options.backend or ("nccl" if device.type == "cuda" else "gloo"))
    training = Training(options, device)
    first = training.checkpoint(options.resume, None) if options.resume else 0
    batches = training.batches(first)
    meter = Meter(training.parameters)
    with sdpa_kernel(SDPBackend.MATH) if options.unfused_attention else contextlib.nullcontext():
        for number in range(first, first + options.steps):
            meter.end_step(training.step(number, batches))
    if options.save:
        training.checkpoint(options.save, first + options.steps)
    agree = training.replicas_agree()
    final = training.evaluate(options.evaluate) if options.evaluate else None
    if options.results and dist.get_rank() == 0:
        meter.save(options.results, replicas_agree=agree, final_loss=final)
    dist.barrier()
    # Stock PyTorch 2.6 now and then hangs at exit, unless Gloo's threads have had time to finish.
    time.sleep(0.2)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
