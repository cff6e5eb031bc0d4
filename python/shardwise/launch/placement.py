"""Where this process stands in its job, as its launcher says."""

import contextlib
import os
import re
import socket
from typing import NamedTuple


class Place(NamedTuple):
    rank: int
    world_size: int
    local_rank: int | None


def integer_variable(*names: str) -> int | None:
    """Return the first of the variables that holds a whole number."""
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def launched_place() -> Place | None:
    # SLURM_NTASKS is also set in a batch script, which no srun has started.
    for rank_name, size_name in (
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
        ("SLURM_PROCID", "SLURM_NTASKS" if "SLURM_STEP_ID" in os.environ else ""),
    ):
        rank, size = integer_variable(rank_name), integer_variable(size_name)
        if rank is not None and size is not None:
            local = integer_variable("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")
            return Place(rank, size, local)
    return None


def first_slurm_host(node_list: str) -> str:
    """Return "gpu-a03" for "gpu-a[03-05,9],login1"."""
    first = re.split(r",(?![^\[]*\])", node_list)[0]
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", first)


def meeting_point() -> tuple[str, int] | None:
    """Return the address and port of rank 0's store."""
    nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_JOB_NODELIST") or ""
    address = os.environ.get("MASTER_ADDR") or first_slurm_host(nodes)
    job = integer_variable("SLURM_JOB_ID")
    port = integer_variable("MASTER_PORT") or (29500 if job is None else 20000 + job % 9000)
    return (address, port) if address else None


def node_identity() -> str:
    """Return a text that two ranks share if they reach each other without the network.

    Containers on different machines can have one host name, so more than that goes in.
    """
    if given := os.environ.get("SHARDWISE_NODE"):
        return given
    parts = [socket.gethostname(), str(integer_variable("GROUP_RANK", "NODE_RANK"))]
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        parts += [boot.read().strip(), os.readlink("/proc/self/ns/net")]
    return " ".join(parts)
