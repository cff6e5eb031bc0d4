"""Two ways for a node's ranks to trade pieces. Both take one list of pieces for each rail."""

from typing import Any

import torch
import torch.distributed as dist

from shardwise.layer.staging import Scratch

Pieces = list[list[torch.Tensor]]


class ByCollectives:
    """For GPUs, whose copies cost next to nothing and whose backend wants few, large calls."""

    def __init__(self, backend: Any, scratch: Scratch) -> None:
        self.backend = backend
        self._scratch = scratch

    def collect(self, pieces: Pieces) -> torch.Tensor:
        """Return every rank's pieces for this rail, by rank and then by node."""
        first = pieces[0][0]
        shape = (len(pieces), len(pieces[0]), len(first))
        outgoing, incoming = (
            self._scratch.get(name, first.dtype, *shape) for name in ("outgoing", "incoming")
        )
        torch.stack([piece for rail in pieces for piece in rail], out=outgoing.view(-1, len(first)))
        if not self.backend:
            return outgoing
        self.backend.alltoall_base(
            incoming.view(-1), outgoing.view(-1), [], [], dist.AllToAllOptions()
        ).wait()
        return incoming

    def spread(self, blocks: torch.Tensor, targets: Pieces) -> None:
        """Fill `targets` with every rail's blocks."""
        gathered = blocks
        if self.backend:
            gathered = self._scratch.get("incoming", blocks.dtype, len(targets) * blocks.numel())
            self.backend._allgather_base(gathered, blocks.view(-1)).wait()
        flat = [piece for rail in targets for piece in rail]
        torch._foreach_copy_(flat, gathered.view(len(flat), -1).unbind())


class ByMessages(ByCollectives):
    """For the host, where each copy counts: Gloo reads and writes the caller's own tensors."""

    def collect(self, pieces: Pieces) -> torch.Tensor:
        own, first = self.backend.rank(), pieces[0][0]
        incoming = self._scratch.get(
            "incoming", first.dtype, len(pieces), len(pieces[0]), len(first)
        )
        works = self._post(pieces, [list(rank.unbind()) for rank in incoming])
        torch.stack(pieces[own], out=incoming[own])
        for work in works:
            work.wait()
        return incoming

    def spread(self, blocks: torch.Tensor, targets: Pieces) -> None:
        own = list(blocks.unbind())
        works = self._post([own] * len(targets), targets)
        torch._foreach_copy_(targets[self.backend.rank()], own)
        for work in works:
            work.wait()

    def _post(self, outgoing: Pieces, incoming: Pieces) -> list[Any]:
        others = [rank for rank in range(len(outgoing)) if rank != self.backend.rank()]
        return [
            post([piece], rank, 0)
            for post, pieces in ((self.backend.recv, incoming), (self.backend.send, outgoing))
            for rank in others
            for piece in pieces[rank]
        ]


def choose_way(backend: Any, device: torch.device) -> ByCollectives:
    """`backend` is None where the node has one rank."""
    way = ByMessages if backend and device.type == "cpu" else ByCollectives
    return way(backend, Scratch(device))
