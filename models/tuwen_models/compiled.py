"""Networks in int8 on OpenVINO, converted from PyTorch once and kept beside the weights."""

import sys
import warnings
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tuwen_models.quantising import quantise
from tuwen_models.scheduling import Batched


def weight_limit() -> int | None:
    """The largest weight that this processor multiplies without overflow, if int8 pays on it."""
    flags = torch.cpu.get_capabilities()
    if any(flags.get(name) for name in ("avx512_vnni", "avx_vnni", "amx_int8")):
        return 127
    return 63 if flags.get("avx2") else None  # AVX2 adds two products in 16 bits.


def runtime_version() -> str:
    version: str = _openvino().get_version()
    return version


def convert(network: nn.Module, calibration: Sequence[Tensor], limit: int, path: Path) -> None:
    """Write `path` and its `.bin`. It uses up the network."""

    def calibrate() -> None:
        Batched[Tensor, Tensor](lambda one: network(one[0][None]), size=1)(calibration, bulk=True)

    quantise(network, calibrate, limit)
    example = calibration[0][None]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(network.eval(), example, check_trace=False)
        # With a fixed shape the compiler fuses more, so a batch is spread over streams instead.
        model = _openvino().convert_model(traced, example_input=example, input=list(example.shape))
    _openvino().save_model(model, path, compress_to_fp16=False)


class CompiledRunner:
    """A lone input takes all cores. Several take a share each, which wastes less on waiting."""

    precision = "int8"

    def __init__(self, path: Path) -> None:
        self._core = _openvino().Core()
        self._model = self._core.read_model(path)
        self._alone = self._compile(streams=1).create_infer_request()
        self.batch_size = min(torch.cpu.get_capabilities()["num_physical_cores"], 4)

    def __call__(self, inputs: list[Tensor]) -> list[NDArray[np.float32]]:
        arrays = [each[None].numpy() for each in inputs]
        if len(arrays) != self.batch_size or self.batch_size == 1:
            return [self._alone.infer([array])[0][0] for array in arrays]
        for request, array in zip(self._together, arrays, strict=True):
            request.start_async([array])
        for request in self._together:
            request.wait()
        return [request.get_output_tensor().data[0].copy() for request in self._together]

    @cached_property
    def _together(self) -> list[Any]:
        compiled = self._compile(self.batch_size)
        return [compiled.create_infer_request() for _ in range(self.batch_size)]

    def _compile(self, streams: int) -> Any:
        # Pinned threads could not move aside for a request's own work, or for another process.
        options = {"NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
        return self._core.compile_model(self._model, "CPU", options)


@cache
def _openvino() -> Any:
    # Importing OpenVINO reports to Google Analytics, unless this package seems to be missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino
