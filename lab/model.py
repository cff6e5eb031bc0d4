"""A small transformer over bytes, and real text for it. Its defaults give 12.9M parameters."""

import time
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import Dataset

VOCABULARY = 256
HEAD_WIDTH = 64


def english_text() -> str:
    """Python's own manual, which every installation has."""
    return "\n".join(topics[name] for name in sorted(topics))


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)
        self.adapter: nn.Module | None = None

    def add_adapter(self, rank: int) -> None:
        down, up = Linear(self.in_features, rank), Linear(rank, self.out_features)
        nn.init.zeros_(up.weight)
        self.adapter = nn.Sequential(down, up)

    def forward(self, x: torch.Tensor) -> Any:
        # Most CPUs multiply bf16 tens of times slower. Weights and gradients keep their type.
        dtype = self.weight.dtype if x.is_cuda else torch.float32
        y = functional.linear(x.to(dtype), self.weight.to(dtype))
        return y + self.adapter(x) if self.adapter else y


def normalised(x: torch.Tensor) -> Any:
    return functional.layer_norm(x, x.shape[-1:])


class Block(nn.Module):
    def __init__(self, width: int, recomputes: bool) -> None:
        super().__init__()
        self.recomputes = recomputes
        self.qkv = Linear(width, 3 * width)
        self.out = Linear(width, width)
        self.up = Linear(width, 4 * width)
        self.down = Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> Any:
        return (
            checkpoint(self.apply_to, x, use_reentrant=False)
            if self.recomputes
            else self.apply_to(x)
        )

    def apply_to(self, x: torch.Tensor) -> Any:
        heads = self.qkv(normalised(x)).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(normalised(x))))


class Transformer(nn.Module):
    def __init__(self, width: int, layers: int, length: int, recomputes: bool = False) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(length, width)
        self.blocks = nn.ModuleList(Block(width, recomputes) for _ in range(layers))
        self.head = Linear(width, VOCABULARY)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.02)

    def train_adapters_only(self, rank: int) -> None:
        self.requires_grad_(False)
        for block in self.blocks:
            block.qkv.add_adapter(rank)
            block.up.add_adapter(rank)

    def forward(self, tokens: torch.Tensor) -> Any:
        x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        for block in self.blocks:
            x = block(x)
        return self.head(normalised(x)).float()


class Passages(Dataset[torch.Tensor]):
    """Sample `index` is the same in every run with this seed, so a run can resume anywhere."""

    def __init__(self, length: int, seed: int, delay_seconds: float = 0) -> None:
        self.text = torch.frombuffer(bytearray(english_text().encode()), dtype=torch.uint8)
        self.length = length
        self.seed = seed
        self.delay_seconds = delay_seconds

    def __getitem__(self, index: int) -> torch.Tensor:
        if self.delay_seconds:
            time.sleep(self.delay_seconds)
        chance = torch.Generator().manual_seed(self.seed * 1_000_003 + index)
        start = int(torch.randint(len(self.text) - self.length - 1, (), generator=chance))
        return self.text[start : start + self.length + 1].long()
