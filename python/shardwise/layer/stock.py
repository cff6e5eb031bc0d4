"""A group's own backend, called directly: for timing it, and for checking the layer against it."""

from typing import Any

import torch
import torch.distributed as dist

from shardwise.layer import Mode
from shardwise.layer.calls import Call

# Of a quantised result's norm. Blocks that are mostly outliers come near these.
_QUANTISED_ERROR = {"int8": 0.05, "int4": 0.6}


def _joined(tensors: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat([tensor.data.reshape(-1) for tensor in tensors])


def _writable(tensor: torch.Tensor, times: int = 1) -> torch.Tensor:
    with torch.inference_mode(False):  # Gloo's own threads write to it.
        return tensor.repeat(times)


class Stock:
    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.is_gloo = backend.name() == "gloo"
        self._held: dict[int | None, torch.Tensor] = {}
        self._scales: dict[int, float] = {}

    def run(self, call: Call) -> None:
        """A call of single, flat tensors. Every reduction is taken as a sum."""
        if call.operation == "all_gather":
            self.backend._allgather_base(call.outputs[0], call.inputs[0]).wait()
        elif call.operation == "reduce_scatter":
            self.backend._reduce_scatter_base(call.outputs[0], call.inputs[0]).wait()
        else:
            self.backend.allreduce(call.inputs).wait()

    def largest(self, value: float, device: torch.device) -> float:
        """Over all ranks."""
        tensor = _writable(torch.tensor([value], dtype=torch.float64, device=device))
        options = dist.AllreduceOptions()
        options.reduceOp = dist.ReduceOp.MAX
        self.backend.allreduce([tensor], options).wait()
        return float(tensor)

    def expect(self, call: Call) -> torch.Tensor:
        """Return a gather's output; or a reduction's in fp32, above the sum of its magnitudes."""
        ranks, values = self.backend.size(), _joined(call.inputs)
        if call.operation == "all_gather":
            gathered = _writable(values, ranks)
            self.run(Call("all_gather", [values], [gathered]))
            return gathered
        values = values.float() * (1 if call.factor is None else call.factor)
        values /= ranks if call.averages else 1
        sums = _writable(torch.cat([values, values.abs()]))
        self.run(Call("all_reduce", [sums], [sums]))
        expected = sums.view(2, -1) + self._held.pop(call.unit, 0)
        if call.is_held:
            self._held[call.unit] = expected
        is_whole = call.operation == "all_reduce"
        return expected if is_whole else expected.view(2, ranks, -1)[:, self.backend.rank()]

    def discard_held(self, unit: int) -> None:
        self._held.pop(unit, None)

    def find_difference(self, call: Call, expected: torch.Tensor, mode: Mode) -> str | None:
        found = _joined(call.outputs)
        if call.is_held:
            return None
        if call.operation == "all_gather":
            wrong = found.view(torch.int16) != expected.view(torch.int16)
        else:
            total, magnitude = expected
            limits = torch.finfo(call.dtype)
            # Whether a sum near the type's largest value overflows depends on its order.
            is_comparable = magnitude < limits.max / self.backend.size()
            error = torch.where(is_comparable, found.float() - total, 0)
            if mode != "lossless" and call.unit is not None:
                now = float(torch.where(is_comparable, magnitude, 0).double().norm())
                # The result also holds what the steps before left over.
                scale = max(now, self._scales.get(call.unit, 0.0))
                self._scales[call.unit] = max(now, scale / 2)
                is_close = error.double().norm() <= _QUANTISED_ERROR[mode] * scale
                return (
                    None if is_close else f"the result is further from stock's than {mode} explains"
                )
            allowed = (magnitude + limits.smallest_normal) * limits.eps * (self.backend.size() + 2)
            wrong = ~torch.where(
                is_comparable, error.abs() <= allowed, total.isfinite() | ~found.isfinite()
            )
        return (
            f"{int(wrong.sum())} of {len(wrong)} values differ from stock's"
            if wrong.any()
            else None
        )
