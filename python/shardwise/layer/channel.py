"""The layer for one process group and one kind of device."""

import json
import secrets
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from shardwise import _native
from shardwise.launch.placement import node_identity
from shardwise.layer import LayerError, LayerOptions
from shardwise.layer.alarm import Alarm
from shardwise.layer.backends import GlooRail, PeerLostError, gloo_backend, nccl_backend
from shardwise.layer.calls import ELEMENTS, Call, Operation, stock_bytes
from shardwise.layer.inside_node import choose_way
from shardwise.layer.marks import WireShare
from shardwise.layer.node_leg import Node, NodeLeg
from shardwise.layer.staging import CudaStaging, HostStaging, Scratch
from shardwise.layer.stock import Stock
from shardwise.layer.trial import EVERY_STAGE, StageSet, Trial

_WIDTHS = {"lossless": None, "int8": _native.Width.INT8, "int4": _native.Width.INT4}
# Gloo may still write to the buffers of an engine that failed.
_failed_engines: list[_native.Engine] = []


class Channel:
    """Apart from `staging.mark_inputs`, it is used on the worker's thread alone."""

    def __init__(
        self, group: Any, device: torch.device, options: LayerOptions, alarm: Alarm
    ) -> None:
        self.engine: _native.Engine | None = None  # None where everything passes through
        self.news: str | None = None  # what the user should hear about that choice
        self.stock = Stock(group._get_backend(device))
        self.staging = CudaStaging(device) if device.type == "cuda" else HostStaging()
        self.stock_bytes = 0.0  # this rank's share of what stock would have sent, like the next
        self.ring_bytes = 0.0
        self.link_rate = 0.0  # bytes per second, where it was measured
        self.shares: defaultdict[Operation, WireShare] = defaultdict(WireShare)
        self._device = device
        self._options = options
        self._alarm = alarm
        self._rank = group.rank()
        self._global_ranks = dist.get_process_group_ranks(group)
        self._peers: list[int] = []  # by node, as the job numbers them
        self._rail: GlooRail | None = None

    def open(self, store: Any, first: Operation, budget: _native.CacheBudget) -> None:
        """Every rank of the group does this at its first large collective. Raises LayerError."""
        self._guarded(f"setting up for {first}", lambda: self._open(store, first, budget))

    def run(self, call: Call, inputs_ready: Any) -> None:
        """Raises LayerError."""

        def run_checked() -> None:
            assert self.engine
            with self.staging.running(inputs_ready):
                expected = self.stock.expect(call) if self._options.verify else None
                self._run_on(self.engine, call)
                if expected is not None and (
                    wrong := self.stock.find_difference(call, expected, self._options.mode)
                ):
                    raise ValueError(f"verification failed: {wrong}")

        sent_before = self.engine.bytes_sent if self.engine else 0
        self._guarded(
            f"{call.operation} of {call.elements} {str(call.dtype).removeprefix('torch.')} values",
            run_checked,
        )
        ranks = len(self._global_ranks)
        self.stock_bytes += stock_bytes(call, ranks, self.stock.is_gloo) / self._node.rails
        ring = stock_bytes(call, ranks, False) / self._node.rails
        self.ring_bytes += ring
        if self.engine and not call.is_held:
            self.shares[call.operation].add(self.engine.bytes_sent - sent_before, ring)

    def forget(self, unit: int) -> None:
        if self.engine:
            self.engine.forget(unit)

    def discard_held(self, unit: int) -> None:
        self.stock.discard_held(unit)
        if self.engine:
            self.engine.discard_held(unit)

    def scale_residuals(self, factor: float) -> None:
        if self.engine:
            self.engine.scale_residuals(factor)

    def close(self) -> None:
        if self._rail:
            self._rail.close()
            self._rail = None
            backend, self._node.inside.backend = self._node.inside.backend, None
            if backend and not self.stock.is_gloo:
                shutdown = getattr(backend, "shutdown", None) or backend._shutdown
                (backend.abort if self._alarm.message else shutdown)()

    def _open(self, store: Any, first: Operation, budget: _native.CacheBudget) -> None:
        # The store can outlive a restart, and still hold the last attempt's keys.
        with self.staging.running(self.staging.mark_inputs()):
            store = dist.PrefixStore(
                str(self.stock.largest(secrets.randbits(52), self._device)), store
            )
        placement = self._meet(store, budget)
        if placement.nodes == 1:
            return
        if not placement.is_even:
            counts = ", ".join(
                str(len(placement.ranks_on(node))) for node in range(placement.nodes)
            )
            self.news = (
                f"the layer is off for a group whose nodes have unequal numbers of ranks ({counts})"
            )
            return
        rail, node = self._connect(store, placement), placement.node_of(self._rank)

        def engine_for(stages: StageSet, cache: _native.CacheBudget) -> _native.Engine:
            width = _WIDTHS[self._options.mode] if stages.codes_gradients else None
            return _native.Engine(
                rail,
                node,
                placement.nodes,
                stages.codes_weights,
                stages.codes_gradients,
                width,
                cache,
            )

        def runner_for(stages: StageSet) -> Callable[[Call], None]:
            engine = engine_for(stages, _native.CacheBudget(1 << 40))
            return lambda call: self._run_on(engine, call)

        stages: StageSet | None = EVERY_STAGE
        link = ""
        if self._options.stages == "auto":
            trial = Trial(self.stock, self._device, first)
            with self.staging.running(self.staging.mark_inputs()):
                stages = trial.choose(runner_for)
            self.link_rate = trial.link_bytes_per_second
            link = f", whose link delivers {self.link_rate * 8e-9:.3g} Gbit/s"
        where = f"{placement.nodes} nodes x {self._node.rails} ranks{link}"
        if stages is None:
            self.news = f"the layer steps aside: stock is as fast on {where}"
            return self.close()
        self.engine = engine_for(stages, budget)
        gradients = (
            self._options.mode if stages.codes_gradients else "raw, since coding them does not pay"
        )
        weights = "lossless differences" if stages.codes_weights else "cached"
        self.news = f"the layer is on for {where}; weights: {weights}; gradients: {gradients}"

    def _meet(self, store: Any, budget: _native.CacheBudget) -> _native.Placement:
        settings = [_native.version, self._options.mode, self._options.verify, self._options.stages]
        store.set(f"member/{self._rank}", json.dumps([node_identity(), settings, budget.limit]))
        members = [
            json.loads(store.get(f"member/{rank}")) for rank in range(len(self._global_ranks))
        ]
        for rank, (_, theirs, _) in zip(self._global_ranks, members, strict=True):
            if theirs != settings:
                raise ValueError(
                    f"rank {rank} has the release and options {theirs}, and this one {settings}"
                )
        # A rank keeps whatever its peers choose to, so the smallest limit holds for all.
        budget.limit = min(limit for *_, limit in members)
        return _native.Placement([identity for identity, *_ in members])

    def _connect(self, store: Any, placement: _native.Placement) -> GlooRail:
        node, place = placement.node_of(self._rank), placement.place_on_node(self._rank)
        rails = len(placement.ranks_on(node))
        timeout = getattr(
            getattr(self.stock.backend, "options", None), "_timeout", dist.default_pg_timeout
        )
        self._peers = [self._global_ranks[rank] for rank in placement.rail_of(self._rank)]
        make = gloo_backend if self.stock.is_gloo else nccl_backend
        inside = (
            make(dist.PrefixStore(f"node{node}", store), place, rails, timeout)
            if rails > 1
            else None
        )
        self._node = Node(
            choose_way(inside, self._device),
            placement.ranks_by_rail(),
            rails,
            self.staging,
            Scratch(self._device),
        )
        self._rail = GlooRail(
            gloo_backend(dist.PrefixStore(f"rail{place}", store), node, placement.nodes, timeout)
        )
        return self._rail

    def _run_on(self, engine: _native.Engine, call: Call) -> None:
        leg, element = NodeLeg(self._node, call), ELEMENTS[call.dtype]
        try:
            if call.operation == "all_gather":
                engine.all_gather(leg, element, leg.count)
            else:
                reduce = engine.hold if call.is_held else getattr(engine, call.operation)
                reduce(leg, element, leg.count, leg.divisor, call.unit)
        except BaseException:
            _failed_engines.append(engine)
            raise
        leg.finish()

    def _guarded(self, operation: str, action: Callable[[], None]) -> None:
        suspects: list[int] = []
        try:
            if self._alarm.message is None:
                return action()
            symptom = "another rank has failed"
        except _native.BadFrame as error:
            symptom = f"from rank {self._peers[error.args[0]]}, {error.args[1]}"
        except PeerLostError as error:
            symptom = f"rank {self._peers[error.args[0]]} does not answer ({error.args[1][:200]})"
            suspects = self._global_ranks
        except RuntimeError as error:  # from a backend or the store
            symptom, suspects = str(error).partition("\n")[0][:300], self._global_ranks
        except Exception as error:
            symptom = str(error) or repr(error)
        message = self._alarm.sound(operation, symptom, suspects)
        self.close()
        raise LayerError(message)
