"""What every backbone shares: lazy loading, batching, and a fingerprint for its features."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tuwen_models.disk import content_hash
from tuwen_models.errors import InputError
from tuwen_models.hub import Pretrained
from tuwen_models.images import DECODER_VERSION
from tuwen_models.runtime import Runner, best_device, checked_runner, fastest_dtype

Vectors = NDArray[np.float32]
Regions = NDArray[np.float16]  # cells, width. They are large, so they are kept in half precision.
Features = dict[str, Vectors]  # by content hash
T = TypeVar("T")


def fingerprint(identity: str) -> str:
    return content_hash(identity)[:16]


class Encoder(ABC, Generic[T]):
    """A frozen network from a photo or a text to a feature vector. Safe to share among threads."""

    batch_size: int

    def __init__(self, identity: str, dtype: torch.dtype | None = None) -> None:
        """`identity` holds all that a feature depends on: weights' checksum and preprocessing."""
        self.identity, self.fingerprint = identity, fingerprint(identity)
        self._dtype = dtype
        self._runner: Runner | None = None
        # One forward pass already fills the cores, so passes take turns.
        self._lock = threading.RLock()

    @abstractmethod
    def build(self) -> nn.Module:
        """The network with its weights, in fp32."""

    @abstractmethod
    def prepare(self, item: T) -> Tensor:
        """One input, without a batch dimension."""

    @abstractmethod
    def probe(self) -> T:
        """An input on which to compare precisions."""

    def load(self) -> Runner:
        with self._lock:
            if self._runner is None:
                device = best_device()
                dtype = self._dtype or fastest_dtype(device)
                probe = self.prepare(self.probe())[None]
                self._runner = checked_runner(self.build, lambda run: run(probe), device, dtype)
            return self._runner

    def encode(self, items: Sequence[T]) -> Vectors:
        return self._run([self.prepare(item) for item in items])

    def encode_each(
        self,
        keys: Sequence[str],
        read: Callable[[str], T],
        failed: Callable[[str, Exception], None],
    ) -> Iterator[Features]:
        """Features, a batch at a time. Each keeps its key, so a bad item shifts no other."""
        for start in range(0, len(keys), self.batch_size):
            batch = {}
            for key in keys[start : start + self.batch_size]:
                try:
                    batch[key] = self.prepare(read(key))
                except (InputError, OSError) as error:
                    failed(key, error)
            if batch:
                yield dict(zip(batch, self._run(list(batch.values())), strict=True))

    def _run(self, inputs: list[Tensor]) -> Vectors:
        with self._lock:
            return self.load()(pad_sequence(inputs, batch_first=True)).numpy()


class ImageEncoder(Encoder[Image.Image]):
    """Sees the whole photo, squeezed to a square."""

    batch_size = 8
    weights: Pretrained
    side: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    resampling = Image.Resampling.BILINEAR
    view = "whole"  # What the network does with those pixels, if it has a choice.

    def __init__(self) -> None:
        resized = f"{self.resampling.name.lower()} {self.side}"
        preprocessing = f"decoder {DECODER_VERSION} {resized} {self.mean} {self.std}"
        super().__init__(f"{self.weights.sha256} {preprocessing} {self.view}")

    def prepare(self, item: Image.Image) -> Tensor:
        resized = item.resize((self.side, self.side), self.resampling)
        mean, std = np.array([self.mean, self.std], np.float32)
        pixels = (np.asarray(resized, np.float32) / 255 - mean) / std
        return torch.from_numpy(pixels).permute(2, 0, 1)

    def probe(self) -> Image.Image:
        fractal = Image.effect_mandelbrot((256, 256), (-2, -1.5, 1, 1.5), 40)
        return Image.merge("RGB", (fractal, Image.linear_gradient("L"), Image.radial_gradient("L")))


class RegionEncoder(ImageEncoder):
    """Gives a vector for each cell of a square grid over the photo, row by row."""

    def regions(self, photo: Image.Image) -> Regions:
        """One photo fills the cores, and alone its features depend on no other photo."""
        regions: Regions = self.encode([photo])[0].astype(np.float16)
        return regions


class TextEncoder(Encoder[str]):
    """Gives NaN for a text of which it can read nothing, so that it matches nothing."""

    batch_size = 32
    costly = True  # whether features are worth a file each

    @abstractmethod
    def review(self, text: str) -> list[str]:
        """Warnings about what is lost of `text`. Raises InputError if all of it is."""

    def probe(self) -> str:
        return "two children walk a brown dog along the beach at sunset"
