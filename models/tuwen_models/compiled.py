"""Networks in int8 on OpenVINO, converted from PyTorch once and kept beside the weights."""

import sys
import threading
import warnings
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tuwen_models.quantising import quantise, quantise_weights
from tuwen_models.scheduling import Batched

MANY_TOKENS = 200
_exporting = threading.Lock()  # PyTorch can trace only one network at a time.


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
    # With a fixed shape the compiler fuses more, so a batch is spread over streams instead.
    _save(network, (calibration[0][None],), path, fixed=True)


def convert_weights(network: nn.Module, example: Sequence[Tensor], path: Path) -> None:
    """As `convert`, for few tokens at a time, where reading the weights is most of the work."""
    quantise_weights(network)
    _save(network, tuple(map(_plain, example)), path, fixed=False)


def _save(network: nn.Module, example: tuple[Tensor, ...], path: Path, fixed: bool) -> None:
    sizes = torch.export.ShapesCollection()
    for each in () if fixed else example:
        sizes[each] = {n: torch.export.Dim.AUTO for n, size in enumerate(each.shape) if size > 1}
    with _exporting, warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.export.export(network.eval(), example, dynamic_shapes=sizes)
        shapes = {"input": [list(each.shape) for each in example]} if fixed else {}
        model = _openvino().convert_model(program, **shapes)
    _openvino().save_model(model, path, compress_to_fp16=False)


class CompiledRunner:
    """A lone input takes all cores. Several take a share each, which wastes less on waiting."""

    precision = "int8"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._alone = _compile(path).create_infer_request()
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
        compiled = _compile(self._path, NUM_STREAMS=self.batch_size)
        return [compiled.create_infer_request() for _ in range(self.batch_size)]


class CompiledFunction:
    precision = "int8"

    def __init__(self, tokens: int, path: Path) -> None:
        """`tokens` is how many it usually takes at once."""
        # In fp32 it rounds the values and multiplies in int8. In bf16 it widens the weights, which
        # pays only where matrix units then have much to do.
        widen = tokens >= MANY_TOKENS and torch.cpu.get_capabilities().get("amx_bf16")
        self._compiled = _compile(path, INFERENCE_PRECISION_HINT="bf16" if widen else "f32")

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        request = self._compiled.create_infer_request()  # Its outputs are then ours to keep.
        arrays = [_plain(each).numpy() for each in inputs]
        outputs = request.infer(arrays, share_inputs=True, share_outputs=True)
        return [torch.from_numpy(array) for array in outputs.values()]


def _plain(given: Tensor) -> Tensor:
    return (given.float() if given.is_floating_point() else given).contiguous()


def _compile(path: Path, **options: Any) -> Any:
    # Pinned threads could not move aside for a request's own work, or for another process.
    usual = {"NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}
    core = _openvino().Core()
    return core.compile_model(core.read_model(path), "CPU", usual | options)


@cache
def _openvino() -> Any:
    # Importing OpenVINO reports to Google Analytics, unless this package seems to be missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino
