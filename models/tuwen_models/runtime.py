"""Where a network runs, and in what precision."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

MIN_COSINE_TO_FP32 = 0.995

log = logging.getLogger(__name__)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware computes in it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        flags = torch.cpu.get_capabilities()
        native = bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """For training: products in bf16 where that is faster, with the weights kept in fp32."""
    fast = fastest_dtype(device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16 if fast else None, enabled=fast)


@dataclass(frozen=True)
class Runner:
    """A frozen network that takes and gives fp32 on the CPU, whatever it computes in."""

    network: nn.Module
    device: torch.device
    dtype: torch.dtype

    @torch.inference_mode()
    def __call__(self, batch: Tensor) -> Tensor:
        dtype = self.dtype if batch.is_floating_point() else batch.dtype
        output: Tensor = self.network(batch.to(self.device, dtype))
        return output.float().cpu()


def checked_runner(
    build: Callable[[], nn.Module], probe: Tensor, device: torch.device, dtype: torch.dtype
) -> Runner:
    """Run in `dtype` only if that agrees with fp32 on `probe`, since both share a fingerprint."""
    exact = Runner(build().eval().to(device), device, torch.float32)
    if dtype == torch.float32:
        return exact
    expected = exact(probe)
    fast = Runner(exact.network.to(dtype), device, dtype)
    cosine = torch.cosine_similarity(fast(probe), expected).min().item()
    if cosine >= MIN_COSINE_TO_FP32:
        return fast
    log.warning("%s gave a cosine of %.3f to fp32 on this machine; using fp32", dtype, cosine)
    return checked_runner(build, probe, device, torch.float32)
