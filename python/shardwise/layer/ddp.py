"""DDP reduces its buckets from C++, so its reducer gets a process group that calls back into Python."""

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
    def __init__(self, layer: Layer, group: Any, parameters: list[Any]) -> None:
        super().__init__(group.rank(), group.size())
        self._layer = layer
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
        with units.reducing(self, parameters=self._parameters):
            (units.held.add if units.is_holding else units.held.discard)(units.current)  # type: ignore[arg-type]
        if units.is_holding:
            return self._keep_local(tensors)
        with units.reducing(self._buckets, None if bucket.is_sparse else bucket.data_ptr()):
            work = self._group.allreduce(tensors, options)
        return _native_work(work.get_future()) if isinstance(work, Work) else work

    def _keep_local(self, tensors: list[torch.Tensor]) -> Any:
        """Each rank has whole gradients, so they can simply wait in `.grad`, as under no_sync."""
        tensors[0].mul_(self._group.size())  # DDP has divided already.
        done = torch.futures.Future(devices=[tensors[0].device] if tensors[0].is_cuda else None)
        done.set_result(tensors)
        return _native_work(done)

    def _remember_use(self, used: torch.Tensor) -> None:
        """DDP averages only the parameters that it finds used, which earlier micro-batches must count in."""
        if self._used_while_held is not None:
            used.bitwise_or_(self._used_while_held)
        self._used_while_held = used.clone() if self._layer.units.is_holding else None


def route_ddp(layer: Layer) -> None:
    # Beside the module and not on it, which must stay fit to be copied and pickled.
    groups: weakref.WeakKeyDictionary[Any, ReducerGroup] = weakref.WeakKeyDictionary()

    def build_reducer(
        build: Callable[..., Any], ddp: Any, parameters: list[Any], *args: Any, **kwargs: Any
    ) -> Any:
        group = ddp.process_group
        if not is_served(group, parameters[0].device):
            return build(ddp, parameters, *args, **kwargs)

        ddp.process_group = groups[ddp] = ReducerGroup(layer, group, parameters)
        try:
            return build(ddp, parameters, *args, **kwargs)
        finally:
            ddp.process_group = group

    wrap(torch.nn.parallel.DistributedDataParallel, "_ddp_init_helper", build_reducer)
