"""Choosing the device. A choice can be made without importing torch."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from ubt_core.errors import UserError

if TYPE_CHECKING:
    import torch

VARIABLE = "UBT_DEVICE"


def choose_device(name: str) -> str:
    """Set the device of this process, and of those that it starts."""
    os.environ[VARIABLE] = _checked(name)
    return name


def best_device() -> torch.device:
    """The chosen device, or else CUDA if torch finds it. Under torchrun, each has its own GPU."""
    import torch

    name = _checked(os.environ.get(VARIABLE) or "auto")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0) + int(os.environ.get("LOCAL_RANK", 0))
    if index >= (count := torch.cuda.device_count()):
        raise UserError(
            f"There is no GPU cuda:{index}: torch finds {count or 'none'}. Give another --device, "
            "and start at most one process for each GPU."
        )
    return torch.device("cuda", index)


def mixed_precision(wanted: bool = True) -> torch.autocast:
    """bfloat16 on the GPUs that have it. It needs no loss scaling."""
    import torch

    device = best_device()
    able = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and able)


def cpu_mixed_precision(wanted: bool) -> torch.autocast:
    """bfloat16 on the processors that compute in it. On the others it is slower than float32."""
    import torch

    able = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=wanted and able)


def _checked(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UserError(f"There is no device {name!r}. Give auto, cpu, cuda, or one like cuda:1.")
    return name
