"""Find out why multi-node PyTorch training is slow. Importing this does not import PyTorch."""

from shardwise._commands import InputWarning, UsageError, compare, diagnose, plan
from shardwise.layer import LayerError, accumulate, compress

__all__ = [
    "InputWarning",
    "LayerError",
    "UsageError",
    "accumulate",
    "compare",
    "compress",
    "diagnose",
    "plan",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        from shardwise import _native

        return _native.version
    raise AttributeError(f"module 'shardwise' has no attribute {name!r}")
