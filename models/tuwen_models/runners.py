"""The fastest way to run a backbone that gives, on this machine, what fp32 gives."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from filelock import FileLock
from huggingface_hub import constants
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tuwen_models import compiled
from tuwen_models.disk import content_hash, write_array
from tuwen_models.errors import TuwenError
from tuwen_models.runtime import agreement, best_device, checked_network
from tuwen_models.samples import Samples
from tuwen_models.scheduling import Batched

MIN_INT8_COSINE = 0.985
# Raise it when a network, its samples or the way to quantise them changes.
CONVERSION = 1
GPU_BATCH = 64

log = logging.getLogger(__name__)


class Runner(Protocol):
    """A frozen network that takes and gives fp32 on the CPU, whatever it computes in."""

    @property
    def precision(self) -> str: ...

    @property
    def batch_size(self) -> int: ...

    def __call__(self, inputs: list[Tensor]) -> list[NDArray[np.float32]]: ...


@dataclass(frozen=True)
class TorchRunner:
    network: nn.Module
    dtype: torch.dtype = torch.float32
    cpu_batch: int = 4

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def batch_size(self) -> int:
        return GPU_BATCH if best_device().type == "cuda" else self.cpu_batch

    @torch.inference_mode()
    def __call__(self, inputs: list[Tensor]) -> list[NDArray[np.float32]]:
        batch = pad_sequence([each.to(best_device()) for each in inputs], batch_first=True)
        output = self.network(batch.to(self.dtype) if batch.is_floating_point() else batch)
        return list(output.float().cpu().numpy())


def fastest_runner(name: str, build: Callable[[], nn.Module], samples: Samples[Tensor]) -> Runner:
    """`name` stands for the weights and the preprocessing. All precisions share a fingerprint."""
    if best_device().type == "cpu" and (limit := compiled.weight_limit()):
        key = content_hash(f"{name} {CONVERSION} {limit} {compiled.runtime_version()}")[:16]
        folder = Path(constants.HF_ASSETS_CACHE, "tuwen", key)
        try:
            _convert_once(folder, build, samples, limit)
            runner = compiled.CompiledRunner(folder / "network.xml")
            cosine = agreement(_outputs(runner, samples), np.load(folder / "expected.npy"))
            if cosine >= MIN_INT8_COSINE:
                return runner
            cause = f"it gave a cosine of {cosine:.3f} to fp32"
        except TuwenError:
            raise
        except Exception as error:  # The disk, the converter and the runtime share no base class.
            cause = str(error)
        log.warning("int8 is not used (%s). To convert anew, delete %s.", cause, folder)

    def probe(network: nn.Module, dtype: torch.dtype) -> NDArray[np.float32]:
        return _outputs(TorchRunner(network, dtype), samples)

    return TorchRunner(*checked_network(build, probe))


def _outputs(runner: Runner, samples: Samples[Tensor]) -> NDArray[np.float32]:
    return np.stack(Batched(runner, size=1)(samples.check))


def _convert_once(
    folder: Path, build: Callable[[], nn.Module], samples: Samples[Tensor], limit: int
) -> None:
    """The folder holds the network in int8, and what fp32 makes of the samples to check."""
    if folder.exists():  # It may be read-only.
        return
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            network, partial = build().eval(), folder.with_suffix(".partial")
            log.warning("Converting a network to int8. This takes up to a minute, once.")
            write_array(partial / "expected.npy", _outputs(TorchRunner(network), samples))
            compiled.convert(network, list(samples.calibration), limit, partial / "network.xml")
            partial.rename(folder)
