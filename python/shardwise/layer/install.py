"""Puts the layer in front of every process group's gathers and reductions.

The groups stay PyTorch's own, so their names, stores, splitting and every other collective are as
stock has them, on any release.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from shardwise._output import say
from shardwise.launch.patching import wrap
from shardwise.layer import LayerError, LayerOptions
from shardwise.layer.calls import Operation, read_call
from shardwise.layer.ddp import route_ddp
from shardwise.layer.state import Layer
from shardwise.layer.training import watch_training

installed: Layer | None = None

_TESTED_RELEASES = ((2, 6), (2, 13))
# By the names that they have had.
_METHODS: dict[str, Operation] = {
    "allgather": "all_gather",
    "_allgather_base": "all_gather",
    "all_gather_single": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "_reduce_scatter_base": "reduce_scatter",
    "reduce_scatter_single": "reduce_scatter",
    "allreduce": "all_reduce",
}
_OTHER_METHODS = (
    "broadcast",
    "alltoall",
    "alltoall_base",
    "all_to_all_single",
    "gather",
    "scatter",
    "reduce",
    "send",
    "recv",
    "recv_anysource",
    "_start_coalescing",
    "allreduce_coalesced",
    "allgather_coalesced",
    "allgather_into_tensor_coalesced",
    "all_gather_single_coalesced",
    "reduce_scatter_tensor_coalesced",
    "reduce_scatter_single_coalesced",
)


def _tensors(argument: Any) -> list[Any]:
    """Return the tensors of `t`, `[t, ...]` or `[[t, ...]]`."""
    while (
        isinstance(argument, list | tuple)
        and len(argument) == 1
        and isinstance(argument[0], list | tuple)
    ):
        argument = argument[0]
    return list(argument) if isinstance(argument, list | tuple) else [argument]


def _route(
    layer: Layer,
    operation: Operation,
    stock: Callable[..., Any],
    group: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    unit = layer.units.claim(operation, group)
    buffers = 1 if operation == "all_reduce" else 2
    if group.size() > 1 and buffers <= len(args) <= buffers + 1 and set(kwargs) <= {"opts"}:
        options = args[buffers] if len(args) > buffers else kwargs.get("opts")
        call = read_call(
            operation, _tensors(args[buffers - 1]), _tensors(args[0]), options, group.size()
        )
        if call and (work := layer.start(group, call, unit)):
            if not getattr(options, "asyncOp", True):
                work.wait()
            return work
    return _pass_through(layer, stock, group, *args, **kwargs)


def _pass_through(layer: Layer, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    # NCCL can deadlock unless all ranks launch on their communicators in one order.
    if torch.cuda.is_initialized():
        layer.drain()
    return stock(*args, **kwargs)


def _barrier(layer: Layer, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    layer.drain()  # As on stock, it also waits for the asynchronous collectives before it.
    return stock(*args, **kwargs)


class _Replacement:
    """A method of PyTorch's own groups alone. A Python subclass would take it for its override."""

    def __init__(self, name: str, function: Callable[..., Any], *args: Any) -> None:
        self._stock = vars(dist.ProcessGroup)[name]
        stock = getattr(dist.ProcessGroup, name)

        def call(*more: Any, **kwargs: Any) -> Any:
            return function(*args, stock, *more, **kwargs)

        self._ours = torch._disable_dynamo(call)  # torch.compile must call it, and not trace it.

    def __get__(self, group: Any, owner: type | None = None) -> Any:
        return (self._ours if type(group) is dist.ProcessGroup else self._stock).__get__(
            group, owner
        )


def _destroy(layer: Layer, destroy: Callable[..., Any], group: Any = None) -> Any:
    if group is None or group == dist.group.WORLD:
        layer.close()
    elif isinstance(group, dist.ProcessGroup):  # A rank outside a group has a number for it.
        layer.close(group)
    return destroy(group)


def install(options: LayerOptions) -> None:
    global installed
    if installed:
        if installed.options != options:
            raise LayerError(f"the layer is already on, with {installed.options}")
        return
    release = tuple(int(part) for part in torch.__version__.split(".")[:2])
    if release < _TESTED_RELEASES[0]:
        raise LayerError(f"the layer needs PyTorch 2.6 or later, and this is {torch.__version__}")
    if (
        not _TESTED_RELEASES[0] <= release <= _TESTED_RELEASES[1]
        and os.environ.get("RANK", "0") == "0"
    ):
        say(
            f"warning: the layer has not been tested on PyTorch {torch.__version__}; "
            "check it with --verify"
        )
    installed = layer = Layer(options)
    for name, operation in _METHODS.items():
        if hasattr(dist.ProcessGroup, name):
            setattr(dist.ProcessGroup, name, _Replacement(name, _route, layer, operation))
    for name in _OTHER_METHODS:
        if hasattr(dist.ProcessGroup, name):
            setattr(dist.ProcessGroup, name, _Replacement(name, _pass_through, layer))
    for name in ("barrier", "monitored_barrier"):
        setattr(dist.ProcessGroup, name, _Replacement(name, _barrier, layer))
    for module in (dist, dist.distributed_c10d):
        wrap(module, "destroy_process_group", functools.partial(_destroy, layer))
    route_ddp(layer)
    watch_training(layer)
