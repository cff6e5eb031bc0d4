"""Carries out `run`'s options in a process, if and when it imports PyTorch."""

from shardwise.launch.options import RunOptions, exported_options
from shardwise.launch.patching import when_imported
from shardwise.layer import compress


def _attach_to_torch(options: RunOptions) -> None:
    if options.record:
        from shardwise.record.hooks import attach_recorder

        attach_recorder(options)
    if options.layer:
        compress(**options.layer)


def attach() -> None:
    options = exported_options()
    when_imported("torch", lambda _: _attach_to_torch(options))
