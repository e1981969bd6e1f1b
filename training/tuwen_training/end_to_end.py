"""Photos for a VGG that is trained too. Each batch is decoded and passed through it anew."""

import os

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tuwen_models.errors import InputError
from tuwen_models.runtime import best_device
from tuwen_models.scheduling import ahead
from tuwen_models.vgg import VggPlain, VggPlainImages
from tuwen_training.features import Sample
from tuwen_training.progress import Reporter

# A photo's activations take 100 MB. In a larger share they are computed again on the way back.
AT_ONCE = {"cpu": 16, "cuda": 64}
DECODERS = min(os.cpu_count() or 1, 16)


class LivePhotos:
    """Stands in for a tensor of frozen features."""

    def __init__(self, encoder: VggPlainImages, network: VggPlain, samples: list[Sample]) -> None:
        self._samples, self._encoder, self._network = samples, encoder, network

    def __getitem__(self, numbers: Tensor) -> Tensor:
        parts = numbers.split(AT_ONCE[best_device().type])
        if len(parts) > 1 and torch.is_grad_enabled():
            return torch.cat(
                [checkpoint(self._network, self._pixels(p), use_reentrant=False) for p in parts]
            )
        return torch.cat([self._network(self._pixels(part)) for part in parts])

    def _pixels(self, numbers: Tensor) -> Tensor:
        def prepared(number: int) -> Tensor:
            return self._encoder.prepare(self._encoder.decode(self._samples[number].entry.read()))

        return torch.stack(list(ahead(prepared, numbers.tolist(), DECODERS))).to(best_device())


def decodable(samples: list[Sample], encoder: VggPlainImages, reporter: Reporter) -> list[Sample]:
    def decodes(sample: Sample) -> bool:
        try:
            encoder.decode(sample.entry.read())
        except InputError as error:
            reporter.note(f"Left out {sample.entry.where}: {error}")
            return False
        return True

    return [s for s, kept in zip(samples, ahead(decodes, samples, DECODERS), strict=True) if kept]
