"""Photos with their texts, as both recipes for retrieval draw them."""

import numpy as np
import torch
from torch import Tensor

from tuwen_models.encoders import Features
from tuwen_models.runtime import best_device
from tuwen_training.features import Sample


def photo_rows(samples: list[Sample], features: Features) -> Tensor:
    rows = np.array([features[sample.hash] for sample in samples])
    return torch.from_numpy(rows).to(best_device())


class Pairs[P]:
    """A row for each photo and for each of its texts, on the training device."""

    def __init__(self, samples: list[Sample], photos: P, texts: Tensor) -> None:
        self.samples, self.photos, self.texts = samples, photos, texts.to(best_device())
        self._counts = torch.tensor([len(sample.texts) for sample in samples])
        self._starts = self._counts.cumsum(0) - self._counts

    def draw_texts(self, photos: Tensor, each: int) -> Tensor:
        """For every photo, `each` of its texts in a row from a random one on."""
        counts = self._counts[photos, None]
        drawn = (torch.randint(2**31, counts.shape) + torch.arange(each)) % counts
        return self.texts[(self._starts[photos, None] + drawn).flatten()]
