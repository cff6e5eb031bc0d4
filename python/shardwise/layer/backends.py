"""The Gloo and NCCL groups that carry the layer's bytes."""

import contextlib
import fcntl
import itertools
import os
import socket
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from shardwise.launch.placement import meeting_point

_GET_INTERFACE_ADDRESS = 0x8915


def _own_address() -> str | None:
    """Return the address that NCCL's own TCP would use, or else the one that reaches rank 0.

    Left to itself Gloo takes the host name's, which is often a loopback or a management network.
    """
    wanted = os.environ.get("NCCL_SOCKET_IFNAME", "")
    names = [name for _, name in socket.if_nameindex()]
    prefixes = (
        []
        if wanted.startswith("^")
        else [prefix for prefix in wanted.lstrip("=").split(",") if prefix]
    )
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for prefix, name in itertools.product(prefixes, names):
            if name == prefix or (name.startswith(prefix) and not wanted.startswith("=")):
                with contextlib.suppress(OSError):
                    request = name.encode().ljust(256, b"\0")
                    return socket.inet_ntoa(
                        fcntl.ioctl(probe, _GET_INTERFACE_ADDRESS, request)[20:24]
                    )
        if meeting := meeting_point():
            with contextlib.suppress(OSError):
                probe.connect(meeting)  # This sends nothing, and only chooses a route.
                return str(probe.getsockname()[0])
    return None


def gloo_backend(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    address = None if os.environ.get("GLOO_SOCKET_IFNAME") else _own_address()
    if address is None or address.startswith("127."):
        return dist.ProcessGroupGloo(store, rank, size, timeout)
    options = dist.ProcessGroupGloo._Options()
    options._devices = [dist.ProcessGroupGloo.create_device(hostname=address)]
    options._timeout = timeout
    return dist.ProcessGroupGloo(store, rank, size, options)


def nccl_backend(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    options = dist.ProcessGroupNCCL.Options()
    options._timeout = timeout
    return dist.ProcessGroupNCCL(store, rank, size, options)


class PeerLostError(Exception):
    """Its arguments are the peer's node and Gloo's words."""


class GlooRail:
    """Gloo lets a message be shorter than its receiving buffer, so a frame is one message."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._tickets = itertools.count()
        self._pending: dict[int, tuple[int, Any]] = {}

    def send(self, node: int, message: memoryview) -> int:
        return self._post(self._backend.send, node, message)

    def receive(self, node: int, room: memoryview) -> int:
        return self._post(self._backend.recv, node, room)

    def wait(self, ticket: int) -> None:
        node, work = self._pending.pop(ticket)
        try:
            work.wait()
        except RuntimeError as error:
            raise PeerLostError(node, str(error)) from None

    def close(self) -> None:
        """Close the connections, which wakes every peer that waits on one."""
        self._pending.clear()
        self._backend = None

    def _post(self, post: Any, node: int, memory: memoryview) -> int:
        ticket = next(self._tickets)
        try:
            self._pending[ticket] = (
                node,
                post([torch.frombuffer(memory, dtype=torch.uint8)], node, 0),
            )
        except RuntimeError as error:
            raise PeerLostError(node, str(error)) from None
        return ticket
