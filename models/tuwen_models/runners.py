"""The fastest way to run a backbone that gives, on this machine, what fp32 gives."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from filelock import FileLock
from huggingface_hub import constants
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from tuwen_models import compiled
from tuwen_models.disk import content_hash, write_array
from tuwen_models.errors import TuwenError
from tuwen_models.runtime import agreement, best_device, checked_network
from tuwen_models.samples import Samples
from tuwen_models.scheduling import Batched, in_turn

MIN_INT8_COSINE = 0.985
# Raise it when a network, its samples or the way to quantise them changes.
CONVERSION = 4
GPU_BATCH = 64
_COMPARED = 4096  # values of each of a function's outputs

log = logging.getLogger(__name__)


class Runner(Protocol):
    """A frozen network that takes and gives fp32 on the CPU, whatever it computes in."""

    @property
    def precision(self) -> str: ...

    @property
    def batch_size(self) -> int: ...

    def __call__(self, inputs: list[Tensor]) -> list[NDArray[np.float32]]: ...


class Function(Protocol):
    """A frozen network of several tensors of any size. Its outputs stay where they were made."""

    @property
    def precision(self) -> str: ...

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]: ...


@dataclass(frozen=True)
class _InTorch:
    network: nn.Module
    dtype: torch.dtype = torch.float32

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def _placed(self, given: Tensor) -> Tensor:
        return given.to(best_device(), self.dtype if given.is_floating_point() else None)


@dataclass(frozen=True)
class TorchRunner(_InTorch):
    cpu_batch: int = 4

    @property
    def batch_size(self) -> int:
        return GPU_BATCH if best_device().type == "cuda" else self.cpu_batch

    @torch.inference_mode()
    def __call__(self, inputs: list[Tensor]) -> list[NDArray[np.float32]]:
        try:
            batch = pad_sequence([self._placed(each) for each in inputs], batch_first=True)
            return list(self.network(batch).float().cpu().numpy())
        except torch.OutOfMemoryError:
            if len(inputs) == 1:
                raise
        half = len(inputs) // 2  # Past the handler, whose traceback holds the GPU's memory.
        return self(inputs[:half]) + self(inputs[half:])


class TorchFunction(_InTorch):
    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        return list(self.network(*map(self._placed, inputs)))


def fastest_runner(name: str, build: Callable[[], nn.Module], samples: Samples[Tensor]) -> Runner:
    """`name` stands for the weights and the preprocessing. All precisions share a fingerprint."""

    def convert(network: nn.Module, limit: int, path: Path) -> None:
        compiled.convert(network, list(samples.calibration), limit, path)

    def probe(runner: Runner) -> NDArray[np.float32]:
        return np.stack(Batched(runner, size=1)(samples.check))

    in_int8: Callable[[Path], Runner] = compiled.CompiledRunner
    return _fastest(name, build, probe, convert, in_int8, TorchRunner)


def fastest_function(
    name: str, build: Callable[[], nn.Module], example: Sequence[Tensor]
) -> Function:
    """The `example` starts with a row for each token."""

    def convert(network: nn.Module, _limit: int, path: Path) -> None:
        compiled.convert_weights(network, example, path)

    def probe(function: Function) -> NDArray[np.float32]:
        outputs = in_turn(partial(function, *example))
        parts = (each.flatten()[:: each.numel() // _COMPARED | 1].float() for each in outputs)
        return torch.cat([F.normalize(part, dim=0) for part in parts]).cpu().numpy()

    in_int8: Callable[[Path], Function] = partial(compiled.CompiledFunction, len(example[0]))
    return _fastest(name, build, probe, convert, in_int8, TorchFunction)


def _fastest[R](
    name: str,
    build: Callable[[], nn.Module],
    probe: Callable[[R], NDArray[np.float32]],
    convert: Callable[[nn.Module, int, Path], None],
    in_int8: Callable[[Path], R],
    in_torch: Callable[[nn.Module, torch.dtype], R],
) -> R:
    if best_device().type == "cpu" and (limit := compiled.weight_limit()):
        key = content_hash(f"{name} {CONVERSION} {limit} {compiled.runtime_version()}")[:16]
        folder = Path(constants.HF_ASSETS_CACHE, "tuwen", key)

        def fill(new: Path) -> None:
            log.warning("Converting a network to int8. This takes up to a minute, once.")
            network = build().eval()
            write_array(new / "expected.npy", probe(in_torch(network, torch.float32)))
            convert(network, limit, new / "network.xml")

        try:
            _once(folder, fill)
            fast = in_int8(folder / "network.xml")
            cosine = agreement(probe(fast), np.load(folder / "expected.npy"))
            if cosine >= MIN_INT8_COSINE:
                return fast
            cause = f"it gave a cosine of {cosine:.3f} to fp32"
        except TuwenError:
            raise
        except Exception as error:  # The disk, the converter and the runtime share no base class.
            cause = str(error)
        log.warning("int8 is not used (%s). To convert anew, delete %s.", cause, folder)
    return in_torch(*checked_network(build, lambda own, dtype: probe(in_torch(own, dtype))))


def _once(folder: Path, fill: Callable[[Path], None]) -> None:
    if folder.exists():  # It may be read-only.
        return
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            fill(folder.with_suffix(".partial"))
            folder.with_suffix(".partial").rename(folder)
