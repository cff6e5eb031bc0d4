"""PyTorch's profiler, driven one step at a time."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from shardwise._facts import uses_gpu


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Keep the profiler's remarks out of the script's output."""
    is_ours = "KINETO_LOG_LEVEL" not in os.environ
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        if is_ours:
            del os.environ["KINETO_LOG_LEVEL"]


class Profile:
    def __init__(self) -> None:
        activities = [torch.profiler.ProfilerActivity.CPU]
        if uses_gpu():
            activities.append(torch.profiler.ProfilerActivity.CUDA)
        self._step_range: Any = None
        with _quietly():
            self._profiler = torch.profiler.profile(activities=activities, record_shapes=True)
            self._profiler.prepare_trace()

    def begin_step(self, number: int) -> None:
        if self._step_range:
            self._step_range.__exit__(None, None, None)
        else:
            with _quietly():
                self._profiler.start_trace()
        self._step_range = torch.profiler.record_function(f"ProfilerStep#{number}")
        self._step_range.__enter__()

    def stop(self) -> bool:
        """Return whether a step was begun."""
        with _quietly():
            if self._step_range:
                self._step_range.__exit__(None, None, None)
            else:
                self._profiler.start_trace()  # One that is only prepared cannot be stopped.
            self._profiler.stop_trace()
        return self._step_range is not None

    def export(self, path: Path) -> None:
        with _quietly():
            self._profiler.export_chrome_trace(str(path))
