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
    build: Callable[[], nn.Module],
    probe: Callable[[Runner], Tensor],
    device: torch.device,
    dtype: torch.dtype,
) -> Runner:
    """Run in `dtype` only if `probe` then gives what it does in fp32: both share a fingerprint."""
    exact = Runner(build().eval().to(device), device, torch.float32)
    if dtype == torch.float32:
        return exact
    expected = probe(exact)
    fast = Runner(exact.network.to(dtype), device, dtype)
    if device.type == "cpu" and dtype == fastest_dtype(device):
        _pack_linear_layers(fast.network)
    # The median, because a ViT uses a few cells as scratch space, and any rounding moves those.
    cosine = torch.cosine_similarity(probe(fast), expected, dim=-1).median().item()
    if cosine >= MIN_COSINE_TO_FP32:
        return fast
    log.warning("%s gave a cosine of %.3f to fp32 on this machine; using fp32", dtype, cosine)
    return checked_runner(build, probe, device, torch.float32)


class _PackedLinear(nn.Module):
    """Holds its weights in the layout that oneDNN would otherwise make anew for every product.

    These are the two operators that torch.compile uses for frozen weights.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise
        outputs: Tensor = product(inputs.contiguous(), self.packed, self.bias, "none", [], "")
        return outputs


def _pack_linear_layers(network: nn.Module) -> None:
    for name, child in network.named_children():
        if type(child) is nn.Linear:
            setattr(network, name, _PackedLinear(child))
        else:
            _pack_linear_layers(child)
