"""One process's layer: its channels, and what they share."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from shardwise import _native
from shardwise._output import say
from shardwise.launch.patching import at_exit
from shardwise.launch.placement import integer_variable
from shardwise.layer import LayerOptions
from shardwise.layer.alarm import Alarm
from shardwise.layer.calls import Call
from shardwise.layer.channel import Channel
from shardwise.layer.marks import profiled
from shardwise.layer.units import Unit, Units
from shardwise.layer.worker import Work, Worker


def default_cache_limit() -> int:
    """Return this rank's share of a quarter of the memory that the job may use on its node."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    groups = Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controller, name = line.split(":", 2)
        file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        for group in [Path(name), *Path(name).parents] if file else []:
            path = Path(f"/sys/fs/cgroup/{controller}/{group}/{file}")
            if os.access(path, os.R_OK) and (limit := path.read_text().strip()).isdecimal():
                memory = min(memory, int(limit))
    ranks = integer_variable(
        "LOCAL_WORLD_SIZE", "SLURM_NTASKS_PER_NODE", "OMPI_COMM_WORLD_LOCAL_SIZE"
    )
    return memory // 4 // (ranks or 8)


def is_served(group: Any, device: torch.device) -> bool:
    """Say whether it is a group of torch.distributed, with Gloo or NCCL for that device."""
    return (
        group in dist.distributed_c10d._world.pg_map
        and device.type in {served.type for served in group._device_types}
        and group._get_backend(device).name() in ("gloo", "nccl")
    )


def _size(count: float) -> str:
    unit, name = next(
        pair
        for pair in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"))
        if count >= pair[0] or pair[0] == 1e3
    )
    return f"{count / unit:.3g} {name}"


class Layer:
    def __init__(self, options: LayerOptions) -> None:
        self.options = options
        self.units = Units(on_gone=self._gone_later)
        self._budget = _native.CacheBudget(
            default_cache_limit() if options.cache_limit is None else options.cache_limit
        )
        self._channels: dict[tuple[str, str], Channel | None] = {}  # by the group's name and device
        self._gone: list[int] = []
        self._said: set[str] = set()
        self._is_first_rank = False
        self._worker: Worker | None = None
        self._alarm: Alarm | None = None
        self._totals = {"sent": 0.0, "stock": 0.0, "ring": 0.0, "cache": 0.0, "gradients": 0.0}

    def start(self, group: Any, call: Call, unit: Unit | None) -> Work | None:
        """Return None where the call should pass through."""
        channel = self._channel_for(group, call)
        if not channel or not channel.engine or not self._worker:
            return None
        if unit:
            call.unit, call.is_held = unit.number, self.units.is_holding
            self.units.note_reduction(unit)
        while self._gone:
            self._on_engines(functools.partial(Channel.forget, unit=self._gone.pop()))
        task = functools.partial(channel.run, call, channel.staging.mark_inputs())
        with profiled(
            call, group.group_name, channel.shares[call.operation], channel.link_rate
        ) as opened:
            work = self._worker.submit(task, call.outputs)
            if opened:
                opened._call_end_callbacks_on_future(work.get_future())
        if self.options.verify:
            work.wait()  # It uses the group's own backend, whose calls must keep their order.
        return work

    def drain(self) -> None:
        if self._worker:
            self._worker.drain()

    def scale_residuals(self, factor: float) -> None:
        self._on_engines(functools.partial(Channel.scale_residuals, factor=factor))

    def discard_held(self, parameters: Any) -> None:
        for unit in self.units.note_zeroed(parameters):
            self._on_engines(functools.partial(Channel.discard_held, unit=unit.number))

    def close(self, group: Any = None) -> None:
        """Close one group's channels, or for None everything."""
        if not (self._alarm and self._alarm.message):
            self.drain()
        for key in [key for key in self._channels if group is None or key[0] == group.group_name]:
            if channel := self._channels[key]:
                self._count(channel)
                channel.close()
            del self._channels[key]
        if group is None and self._alarm and self._worker:
            self._alarm.stop()
            self._worker.stop()
            self._alarm = self._worker = None

    def _finish(self) -> None:
        self.close()
        if summary := self._summary():
            say(summary)
        self._is_first_rank = False

    def _summary(self) -> str | None:
        totals = self._totals
        if not self._is_first_rank:
            return None
        if not totals["sent"]:
            return (
                None
                if self._said
                else "the layer had nothing to do: no large collective crossed nodes"
            )
        ring = (
            f"; NCCL's ring: {_size(totals['ring'])}" if totals["ring"] != totals["stock"] else ""
        )
        gradients = f", and gradients {_size(totals['gradients'])}" if totals["gradients"] else ""
        return (
            f"rank 0 sent {_size(totals['sent'])} between nodes, where stock would have "
            f"sent {_size(totals['stock'])} "
            f"({totals['stock'] / totals['sent']:.1f} times as much{ring}). "
            f"Its cache took {_size(totals['cache'])} of {_size(self._budget.limit)} "
            f"allowed{gradients}."
        )

    def _count(self, channel: Channel) -> None:
        if channel.engine:
            self._totals["sent"] += channel.engine.bytes_sent
            self._totals["gradients"] += channel.engine.gradient_bytes
            self._totals["stock"] += channel.stock_bytes
            self._totals["ring"] += channel.ring_bytes
            self._totals["cache"] = max(self._totals["cache"], self._budget.used)

    def _gone_later(self, unit: int) -> None:
        self._gone.append(unit)  # The collector calls this, on any thread and at any time.

    def _on_engines(self, action: Callable[[Channel], None]) -> None:
        """Queue it behind the collectives that are under way."""
        channels = [channel for channel in self._channels.values() if channel and channel.engine]

        def act() -> None:
            for channel in channels:
                action(channel)

        if self._worker:
            self._worker.submit(act, [])

    def _channel_for(self, group: Any, call: Call) -> Channel | None:
        device = call.inputs[0].device
        key = (group.group_name, device.type)
        if key not in self._channels:
            self._channels[key] = None
            if is_served(group, device):
                self._open(key, group, call)
        return self._channels[key]

    def _open(self, key: tuple[str, str], group: Any, call: Call) -> None:
        if not self._worker or not self._alarm:
            self._worker = Worker()
            at_exit(self._finish)
            self._alarm = Alarm(
                dist.PrefixStore("shardwise", dist.distributed_c10d._get_default_store()),
                dist.get_rank(),
            )
            self._is_first_rank = dist.get_rank() == 0
        device = call.inputs[0].device
        channel = self._channels[key] = Channel(group, device, self.options, self._alarm)
        group_store = dist.distributed_c10d._world.pg_map[group][1]
        store = dist.PrefixStore("shardwise", group_store)
        self._worker.submit(lambda: channel.open(store, call.operation, self._budget), []).wait()
        if channel.news and channel.news not in self._said and self._is_first_rank:
            self._said.add(channel.news)
            untested = (
                ". The GPU path is untested: check it with --verify"
                if channel.engine and device.type == "cuda"
                else ""
            )
            say(channel.news + untested)
