"""The `shardwise` command. What needs PyTorch starts here; the rest is the C++ program."""

import os
import signal
import sys

from shardwise.launch.placement import launched_place


def run_native(arguments: list[str]) -> int:
    from shardwise import _native

    # Python would only note these signals, and act on them once the C++ had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_in_terminal([os.fsencode(argument) for argument in arguments])


def main() -> int:
    arguments = sys.argv[1:]
    # DeepSpeed's launcher and torch.distributed.launch put this first. It is meant for the script.
    has_local_rank = bool(arguments) and arguments[0].startswith(("--local_rank=", "--local-rank="))
    for_script = [arguments.pop(0)] if has_local_rank else []
    if arguments[:1] == ["run"]:
        from shardwise.launch.run import run

        run(arguments[1:], for_script)
    place = launched_place()
    if (
        arguments[:1] == ["probe"]
        and place
        and place.world_size > 1
        and not {"-h", "--help"} & {*arguments}
    ):
        from shardwise.probe.command import probe

        return probe(arguments[1:], place, run_native)
    return run_native(arguments)


if __name__ == "__main__":
    sys.exit(main())
