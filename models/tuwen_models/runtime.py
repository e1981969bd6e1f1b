"""Where a PyTorch network runs, and in what precision."""

import logging
import os
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

MIN_HALF_COSINE = 0.995

log = logging.getLogger(__name__)


def best_device() -> torch.device:
    """Under torchrun, each process on a machine takes another GPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())


def _has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    flags = torch.cpu.get_capabilities()
    return bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))


def mixed_precision(wanted: bool = True) -> torch.autocast:
    """For training: products in bf16 where that is faster, with the weights kept in fp32."""
    device = best_device()
    fast = wanted and _has_bf16(device)
    return torch.autocast(device.type, torch.bfloat16 if fast else None, enabled=fast)


def checked_network[N: nn.Module](
    build: Callable[[], N], probe: Callable[[N, torch.dtype], NDArray[np.float32]]
) -> tuple[N, torch.dtype]:
    """In half precision, if that is faster and `probe` then gives what it does in fp32."""
    device = best_device()
    network = build().eval().to(device)
    # fp16 is the more exact, and bf16 has room for larger values.
    halves = [torch.float16] * (device.type == "cuda") + [torch.bfloat16] * _has_bf16(device)
    expected = probe(network, torch.float32) if halves else np.empty(0, np.float32)
    for dtype in halves:
        network.to(dtype)
        if (cosine := agreement(probe(network, dtype), expected)) >= MIN_HALF_COSINE:
            return network, dtype
        log.warning("%s gave a cosine of %.3f to fp32 here, so it is not used", dtype, cosine)
        network = build().eval().to(device)
    return network, torch.float32


def agreement(given: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    """The median cosine: a ViT uses a few cells as scratch space, and any rounding moves those."""
    cosines = torch.cosine_similarity(torch.from_numpy(given), torch.from_numpy(expected), dim=-1)
    return cosines.median().item()
