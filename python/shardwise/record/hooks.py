"""Tells the recorder what the script does, through PyTorch calls that every script makes."""

import atexit
import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from shardwise._output import say
from shardwise.launch.options import RunOptions
from shardwise.launch.patching import wrap
from shardwise.record.recorder import Recorder


class _Hooks:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._start_over()

    def _start_over(self) -> None:
        self._recorder = Recorder(self._options)
        self._optimizer_depth = 0

    def install(self) -> None:
        os.register_at_fork(after_in_child=self._start_over)

        atexit.register(lambda: self._recorder.finish_if_idle())
        self._watch_optimizers()
        self._watch_backward()
        if torch.distributed.is_available():
            wrap(torch.distributed.distributed_c10d, "_new_process_group_helper", self._new_group)
        for profiler, enter, leave in (
            (torch.profiler.profile, "start", "stop"),
            (torch.autograd.profiler.profile, "__enter__", "__exit__"),
            (torch.autograd.profiler.emit_nvtx, "__enter__", "__exit__"),
        ):
            wrap(profiler, enter, functools.partial(self._foreign_profiler, 1))
            wrap(profiler, leave, functools.partial(self._foreign_profiler, -1))

    def _watch_optimizers(self) -> None:
        # An optimizer's own hooks run inside its profiler range, where no step may begin or end.
        add_range = torch.optim.Optimizer.profile_hook_step

        def add_range_and_watch(step: Callable[..., Any]) -> Callable[..., Any]:
            ranged = add_range(step)
            stepped = self._stepped
            with contextlib.suppress(Exception):  # A compiled step must call it, not trace it.
                stepped = torch.compiler.disable(stepped)

            @functools.wraps(step)
            def watched(*args: Any, **kwargs: Any) -> Any:
                self._optimizer_depth += 1
                try:
                    result = ranged(*args, **kwargs)
                finally:
                    self._optimizer_depth -= 1
                stepped(args[0])
                return result

            return watched

        torch.optim.Optimizer.profile_hook_step = staticmethod(add_range_and_watch)

    def _stepped(self, optimizer: Any) -> None:
        if self._optimizer_depth == 0 and not _is_in_backward():
            self._recorder.optimizer_stepped(optimizer)

    def _watch_backward(self) -> None:
        def counted(backward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            result = backward(*args, **kwargs)
            self._recorder.backward_passes += not _is_in_backward()
            return result

        wrap(torch.autograd, "backward", torch._disable_dynamo(counted))

    def _new_group(self, create: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not torch.distributed.is_initialized() and len(args) >= 4:
            self._recorder.group_starting(world_size=args[0], rank=args[1], backend=str(args[3]))
        return create(*args, **kwargs)

    def _foreign_profiler(
        self, change: int, call: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        if getattr(args[0], "enabled", True):
            self._recorder.count_foreign_profilers(change)
        return call(*args, **kwargs)


def _is_in_backward() -> bool:
    """Checkpointing nests backward passes, and some optimizers step inside one."""
    return bool(torch._C._current_graph_task_id() != -1)


def attach_recorder(options: RunOptions) -> None:
    try:
        _Hooks(options).install()
    except Exception as error:
        say(f"warning: cannot record on PyTorch {torch.__version__}: {error!r}")
