"""Fine-tunes distilgpt2 for a few steps, and writes the tensors that bench/codecs.cpp times.

usage: dump_tensors.py FOLDER
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
STEPS = 12
TOKENS_A_BATCH = 128
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
LOSS_SCALE = 1024.0


def batches() -> Iterator[torch.Tensor]:
    text = "\n".join(topics.values())[:100_000]
    tokens = torch.tensor(AutoTokenizer.from_pretrained(MODEL)(text, verbose=False)["input_ids"])
    yield from (batch[None] for batch in tokens.split(TOKENS_A_BATCH))


def sampled_layer(model: torch.nn.Module) -> list[torch.nn.Parameter]:
    """One whole transformer block, which is what FSDP sends as a unit."""
    return [value for name, value in model.named_parameters() if ".h.3." in name]


def weights(model: torch.nn.Module) -> torch.Tensor:
    return torch.cat([value.detach().flatten() for value in sampled_layer(model)])


def gradient(model: torch.nn.Module, batch: torch.Tensor) -> torch.Tensor:
    model.zero_grad()
    model(batch, labels=batch).loss.backward()
    return torch.cat([v.grad.flatten() for v in sampled_layer(model) if v.grad is not None])


def write(path: Path, values: torch.Tensor) -> None:
    """The file's suffix names its element type."""
    values.to(DTYPES[path.suffix[1:]]).view(torch.uint8).numpy().tofile(path)


def write_gradients(folder: Path, of_ranks: list[torch.Tensor]) -> None:
    write(folder / "gradient.bf16", of_ranks[0])
    write(folder / "gradient.fp16", of_ranks[0] * LOSS_SCALE)
    write(folder / "gradient.fp32", of_ranks[0])
    for ranks in (2, 4, 8):
        mean = torch.stack(of_ranks[:ranks]).bfloat16().float().sum(0) / ranks
        write(folder / f"gradient-mean-of-{ranks}-bf16.fp32", mean)


def fine_tune(folder: Path, learning_rate: str, *, with_gradients: bool) -> None:
    """Computes in fp32 and rounds afterwards, since most CPUs are slow at bf16."""
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    optimizer = torch.optim.AdamW(model.parameters(), lr=float(learning_rate), fused=True)
    data = batches()
    for _ in range(STEPS):
        before = weights(model)
        gradient(model, next(data))
        optimizer.step()
    for suffix in DTYPES:
        write(folder / f"weights-lr-{learning_rate}.{suffix}", weights(model))
        write(folder / f"weights-lr-{learning_rate}.base.{suffix}", before)
    if with_gradients:
        write_gradients(folder, [gradient(model, next(data)) for _ in range(8)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    fine_tune(folder, "3e-4", with_gradients=True)
    fine_tune(folder, "1e-5", with_gradients=False)


if __name__ == "__main__":
    main()
