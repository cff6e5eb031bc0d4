"""DDP reduces its buckets from C++, so it gets a process group that calls back into Python."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from shardwise.launch.patching import wrap
from shardwise.layer.state import Layer, is_served
from shardwise.layer.worker import Work

_native_work = torch._C._distributed_c10d._create_work_from_future


class _Buckets:
    """Lives as long as one arrangement of buckets."""


class ReducerGroup(dist.ProcessGroup):
    def __init__(self, layer: Layer, ddp: Any, parameters: list[Any]) -> None:
        group = ddp.process_group
        super().__init__(group.rank(), group.size())
        self._layer = layer
        self._ddp = weakref.proxy(ddp)
        self._group = group
        self._parameters = parameters
        self._buckets = _Buckets()
        self._used_while_held: torch.Tensor | None = None
        # Whatever else the reducer asks for goes to the group's own backend.
        device = parameters[0].device
        kind = getattr(dist.ProcessGroup.BackendType, group._get_backend(device).name().upper())
        self._register_backend(device, kind, group._get_backend(device))
        self._set_default_backend(kind)

    def broadcast(self, tensors: list[torch.Tensor], options: Any) -> Any:
        # The reducer broadcasts only to agree on new buckets, so the old ones' residuals can go.
        self._buckets = _Buckets()
        return self._group.broadcast(tensors, options)

    def allreduce(self, tensors: list[torch.Tensor], options: Any) -> Any:
        units, bucket = self._layer.units, tensors[0]
        if not bucket.is_floating_point():
            self._remember_use(bucket)
            return self._group.allreduce(tensors, options)
        whole = units.find(self, parameters=self._parameters)
        units.held.pop(whole, None)
        if self._is_holding():
            units.held[whole] = set()
            return self._keep_local(tensors)
        unit = units.find(self._buckets, None if bucket.is_sparse else bucket.data_ptr())
        # Under join(), the unit must not be held further down either.
        claims = [] if units.is_holding else [("all_reduce", self._group)]
        with units.reducing(unit, *claims):
            work = self._group.allreduce(tensors, options)
        return _native_work(work.get_future()) if isinstance(work, Work) else work

    def _is_holding(self) -> bool:
        """A rank that has joined mirrors every all-reduce, so under join() none can be left out."""
        return self._layer.units.is_holding and not self._ddp._join_config.enable

    def _keep_local(self, tensors: list[torch.Tensor]) -> Any:
        """Each rank has whole gradients, so they can simply wait in `.grad`, as under no_sync."""
        tensors[0].mul_(self._group.size())  # DDP has divided already.
        done = torch.futures.Future(devices=[tensors[0].device] if tensors[0].is_cuda else None)
        done.set_result(tensors)
        return _native_work(done)

    def _remember_use(self, used: torch.Tensor) -> None:
        """DDP averages only what it finds used, so the earlier micro-batches must count."""
        if self._used_while_held is not None:
            used.bitwise_or_(self._used_while_held)
        self._used_while_held = used.clone() if self._is_holding() else None


def route_ddp(layer: Layer) -> None:
    # Beside the module and not on it, which must stay fit to be copied and pickled.
    groups: weakref.WeakKeyDictionary[Any, ReducerGroup] = weakref.WeakKeyDictionary()

    def build_reducer(
        build: Callable[..., Any], ddp: Any, parameters: list[Any], *args: Any, **kwargs: Any
    ) -> Any:
        group = ddp.process_group
        if not is_served(group, parameters[0].device):
            return build(ddp, parameters, *args, **kwargs)

        ddp.process_group = groups[ddp] = ReducerGroup(layer, ddp, parameters)
        try:
            return build(ddp, parameters, *args, **kwargs)
        finally:
            ddp.process_group = group

    wrap(torch.nn.parallel.DistributedDataParallel, "_ddp_init_helper", build_reducer)
