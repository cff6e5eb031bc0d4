"""usage: MODEL_FOLDER RESULTS_FILE. Fine-tunes a pretrained GPT-2 under FSDP2, gathered in bf16."""

import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch.distributed import fsdp
from torch.overrides import TorchFunctionMode

from lab.meter import Meter
from lab.model import english_text

_LENGTH = 64


class WideProducts(TorchFunctionMode):
    """Most CPUs multiply bf16 tens of times slower. Weights and gradients keep their type."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (torch.addmm, torch.nn.functional.linear):
            return function(*(each if each is None else each.float() for each in args)).bfloat16()
        return function(*args, **(kwargs or {}))


def main() -> None:
    dist.init_process_group("gloo")
    model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1]).eval()  # no dropout
    tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
    tokens = torch.tensor(tokenizer(english_text()[:30_000], verbose=False)["input_ids"])
    meter = Meter(model.num_parameters())
    policy = fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.bfloat16)
    for module in (*model.transformer.h, model):
        fsdp.fully_shard(module, mp_policy=policy)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    for step in range(8):
        text = tokens[(step * dist.get_world_size() + dist.get_rank()) * _LENGTH :][None, :_LENGTH]
        with WideProducts():
            loss = model(text, labels=text).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        meter.end_step(loss.item())
    if dist.get_rank() == 0:
        meter.save(Path(sys.argv[2]))
    dist.barrier()
    dist.destroy_process_group()


main()
