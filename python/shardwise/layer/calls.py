"""A collective that the layer can serve, in one form whichever way it was called."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch.distributed import ReduceOp

from shardwise._native import Element

Operation = Literal["all_gather", "reduce_scatter", "all_reduce"]

ELEMENTS = {torch.bfloat16: Element.BF16, torch.float16: Element.FP16, torch.float32: Element.FP32}
# Below this a collective is all latency, and is most often a metric or a norm.
SMALLEST_BYTES = 32 << 10


@dataclass
class Call:
    operation: Operation
    inputs: list[torch.Tensor]  # one tensor, or one for each rank
    outputs: list[torch.Tensor]
    averages: bool = False
    factor: Any = None  # of a pre-multiplied sum
    unit: int | None = None  # whose gradients these are known to be
    is_held: bool = False

    @property
    def dtype(self) -> torch.dtype:
        return self.inputs[0].dtype

    @property
    def elements(self) -> int:
        """In the whole buffer."""
        return sum(
            t.numel() for t in (self.outputs if self.operation == "all_gather" else self.inputs)
        )


def read_call(
    operation: Operation, inputs: list[Any], outputs: list[Any], options: Any, ranks: int
) -> Call | None:
    """Return None for what should pass through, wrong calls included: stock has their errors.

    It looks only at what is the same on every rank, so they all decide alike.
    """
    if (
        not inputs
        or not outputs
        or not all(_is_plain(tensor, inputs[0]) for tensor in inputs + outputs)
    ):
        return None
    call = Call(operation, inputs, outputs)
    whole, parts = (outputs, inputs) if operation == "all_gather" else (inputs, outputs)
    if len(parts) != 1 or len(whole) not in (1, ranks) or len({t.numel() for t in whole}) != 1:
        return None
    if operation != "all_reduce" and call.elements != ranks * parts[0].numel():
        return None
    if call.elements * call.dtype.itemsize < SMALLEST_BYTES:
        return None
    if operation == "all_gather":
        return call
    reduction = getattr(options, "reduceOp", options) or ReduceOp.SUM
    kind = getattr(reduction, "op", reduction)
    call.averages = kind == ReduceOp.AVG
    if kind == ReduceOp.RedOpType.PREMUL_SUM:
        call.factor = reduction.__getstate__()[1]
    return call if kind == ReduceOp.SUM or call.averages or call.factor is not None else None


def _is_plain(tensor: Any, first: Any) -> bool:
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and tensor.dtype in ELEMENTS
        and (tensor.dtype, tensor.device) == (first.dtype, first.device)
        and tensor.device.type in ("cpu", "cuda")
        and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())
    )


def stock_bytes(call: Call, ranks: int, over_gloo: bool) -> float:
    """Return what leaves a node on a ring. Gloo runs a reduce-scatter as an all-reduce."""
    is_double = call.operation == "all_reduce" or (over_gloo and call.operation == "reduce_scatter")
    return float(
        call.elements * call.dtype.itemsize * (ranks - 1) / ranks * (2 if is_double else 1)
    )
