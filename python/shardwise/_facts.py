"""What the recorder and the probe both note about a process."""

import json
import os
import platform
import re
import sys
from collections.abc import Mapping
from typing import Any

import torch

from shardwise import _native

_ALLOWED_VARIABLE = re.compile(
    r"(NCCL|RCCL|TORCH_NCCL|FI|OFI_NCCL)_\w+|(CUDA|HIP)_(LAUNCH_BLOCKING|VISIBLE_DEVICES)"
    r"|AMD_SERIALIZE_KERNEL|CUDA_DEVICE_MAX_CONNECTIONS|GLOO_SOCKET_IFNAME|NVIDIA_TF32_OVERRIDE"
    r"|OMP_NUM_THREADS|PL_TORCH_DISTRIBUTED_BACKEND|PYTORCH_(CUDA_)?ALLOC_CONF|UCX_NET_DEVICES"
    r"|TORCH_ALLOW_TF32_CUBLAS_OVERRIDE|TORCH_DISTRIBUTED_DEBUG"
)
_SECRET_VARIABLE = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|_KEY")
_PACKAGES = (
    "torch",
    "transformers",
    "accelerate",
    "deepspeed",
    "lightning",
    "pytorch_lightning",
    "peft",
)


def allowed_variables(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return those that bear on speed. Recordings get posted, so nothing else is kept."""
    return {
        name: value
        for name, value in sorted(environment.items())
        if _ALLOWED_VARIABLE.fullmatch(name) and not _SECRET_VARIABLE.search(name)
    }


def survey_host() -> dict[str, Any]:
    survey: dict[str, Any] = json.loads(_native.survey_host())
    return survey


def uses_gpu() -> bool:
    """Say so without being the one to initialise CUDA, which would break a later fork."""
    return bool(torch.cuda.is_initialized())


def versions() -> dict[str, str]:
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in _PACKAGES}
    found |= {"python": platform.python_version(), "shardwise": _native.version}
    if uses_gpu():
        found["cuda"] = torch.version.cuda
        if torch.distributed.is_nccl_available():
            found["nccl"] = ".".join(map(str, torch.cuda.nccl.version()[:3]))
    return {name: str(version) for name, version in found.items() if version}


def describe_gpu() -> dict[str, Any] | None:
    if not uses_gpu():
        return None
    device = torch.cuda.get_device_properties(torch.cuda.current_device())
    return {"name": device.name, "memory_bytes": device.total_memory, "generation": device.major}
