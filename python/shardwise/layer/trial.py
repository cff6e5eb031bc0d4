"""Finds which of the layer's stages pay on this link, by timing them against stock."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from shardwise.layer.calls import Call, Operation, stock_bytes
from shardwise.layer.stock import Stock

# A node's link, below which every stage pays on any CPU. The choice is then the same in every run.
_SURELY_SLOW_BYTES_PER_SECOND = 1.2e9 / 8
_TELLING_SECONDS = 0.06
_LARGEST_BYTES = 256 << 20


class StageSet(NamedTuple):
    """Two levels and the cache are in every set."""

    codes_weights: bool
    codes_gradients: bool


EVERY_STAGE = StageSet(True, True)
Runner = Callable[[Call], None]


class Trial:
    """Every rank makes the same calls, and sees the slowest rank's times, so all choose alike."""

    def __init__(self, stock: Stock, device: torch.device, first: Operation) -> None:
        self.link_bytes_per_second = 0.0
        self._stock = stock
        self._device = device
        self._ranks = stock.backend.size()
        self._only_reduces = first == "all_reduce"
        self._shard = (256 << 10) // self._ranks // 1024 * 1024 + 1024
        # Not the script's generator, whose numbers must not depend on the layer.
        self._chance = torch.Generator().manual_seed(stock.backend.rank())

    def choose(self, runner_for: Callable[[StageSet], Runner]) -> StageSet | None:
        """Return None where stock is about as fast."""
        self._measure_link()
        if self.link_bytes_per_second < _SURELY_SLOW_BYTES_PER_SECOND:
            return EVERY_STAGE
        steps = self._steps()
        # Of two that are about as fast, the one that sends less gains more once the link is busy.
        best, best_seconds = EVERY_STAGE, self._time_steps(runner_for(EVERY_STAGE), steps)
        for stages in [StageSet(True, False), StageSet(False, False)][self._only_reduces :]:
            if (seconds := self._time_steps(runner_for(stages), steps)) < 0.9 * best_seconds:
                best, best_seconds = stages, seconds
        return best if best_seconds < 0.8 * self._time_steps(self._stock.run, steps) else None

    def _measure_link(self) -> None:
        while True:
            with torch.inference_mode(False):
                whole = torch.zeros(self._ranks * self._shard, device=self._device)
            call = Call("all_reduce", [whole], [whole])
            seconds = min(self._time(self._stock.run, [call]) for _ in range(3))
            self.link_bytes_per_second = stock_bytes(call, self._ranks, False) / seconds
            if seconds > _TELLING_SECONDS or 16 * len(whole) > _LARGEST_BYTES:
                return
            self._shard *= 4 if seconds < _TELLING_SECONDS / 3 else 2

    def _steps(self) -> list[list[Call]]:
        """Three steps of one layer's traffic, with weights that move as under Adam."""

        def noise(times: int = 1) -> torch.Tensor:
            return torch.randn(self._shard, generator=self._chance).to(self._device).repeat(times)

        with torch.inference_mode(False):
            weights, gradients = noise() * 0.02, noise(self._ranks).bfloat16()
            gathered, own = torch.empty_like(gradients), torch.empty_like(gradients[: self._shard])
            if self._only_reduces:
                return [[Call("all_reduce", [gradients], [gradients], unit=0)]] * 3
            gathers = [
                Call("all_gather", [(weights + noise() * 1e-4).bfloat16()], [gathered])
                for _ in range(3)
            ]
        return [
            [gather, gather, Call("reduce_scatter", [gradients], [own], unit=0)]
            for gather in gathers
        ]

    def _time_steps(self, run: Runner, steps: list[list[Call]]) -> float:
        return min([self._time(run, calls) for calls in steps][1:])  # The first fills the cache.

    def _time(self, run: Runner, calls: Sequence[Call]) -> float:
        self._stock.largest(0, self._device)
        began = time.perf_counter()
        for call in calls:
            run(call)
        if self._device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return self._stock.largest(time.perf_counter() - began, self._device)
