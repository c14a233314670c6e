"""What this machine does quickly."""

import re
from typing import Literal

import torch

from fibonet.errors import FibonetError


def pick_device(accelerator: str = "auto") -> torch.device:
    """For auto, cpu, gpu, mps, cuda or one GPU such as cuda:1. Only `auto` falls back on the CPU."""
    name = accelerator.casefold()
    kind, _, index = name.partition(":")
    if not re.fullmatch(r"auto|cpu|gpu|mps(:0)?|cuda(:\d+)?", name):
        raise FibonetError(
            f"The accelerator {accelerator!r} is unknown. Choose auto, cpu, gpu, cuda:N or mps."
        )
    if kind in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        if not index:
            return torch.device("cuda")
        if int(index) < torch.cuda.device_count():
            return torch.device("cuda", int(index))
    if kind in ("auto", "gpu", "mps") and torch.backends.mps.is_available():
        return torch.device("mps")
    if kind not in ("auto", "cpu"):
        raise FibonetError(f"This machine has no accelerator {accelerator!r}. Choose auto or cpu.")
    return torch.device("cpu")


def has_native_bf16(device: torch.device) -> bool:
    """Emulated, bf16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fastest_precision(device: torch.device) -> Literal["bf16-mixed", "32-true"]:
    return "bf16-mixed" if has_native_bf16(device) else "32-true"
