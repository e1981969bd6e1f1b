"""What every backbone shares: lazy loading, batching, and a fingerprint for its features."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from tuwen_models.disk import content_hash
from tuwen_models.errors import InputError
from tuwen_models.hub import Pretrained
from tuwen_models.images import DECODED_AT_ONCE, DECODER_VERSION, WORKING_SIDE, decode
from tuwen_models.runners import GPU_BATCH, Runner, fastest_runner
from tuwen_models.runtime import best_device
from tuwen_models.samples import Samples, photo_samples, text_samples
from tuwen_models.scheduling import Batched, ahead

CPU_IN_FLIGHT = 8  # inputs being read or encoded, so that the next batch is always ready

Vectors = NDArray[np.float32]
Regions = NDArray[np.float16]  # cells, width. They are large, so they are kept in half precision.
Features = dict[str, Vectors]  # by content hash


def fingerprint(identity: str) -> str:
    return content_hash(identity)[:16]


class Encoder[T](ABC):
    """A frozen network from a photo or a text to a feature vector. Safe to share among threads."""

    def __init__(self, identity: str) -> None:
        """`identity` holds all that a feature depends on: weights' checksum and preprocessing."""
        self.identity, self.fingerprint = identity, fingerprint(identity)
        self._loaded: tuple[Runner, Batched[Tensor, Vectors]] | None = None
        self._loading = threading.Lock()

    @abstractmethod
    def build(self) -> nn.Module:
        """The network with its weights, in fp32."""

    @abstractmethod
    def prepare(self, item: T) -> Tensor:
        """One input, without a batch dimension."""

    @abstractmethod
    def samples(self) -> Samples[T]: ...

    def load(self) -> Runner:
        return self._load()[0]

    def encode(self, items: Sequence[T], bulk: bool = False) -> Vectors:
        """Queries go ahead of `bulk` work, and of `encode_each`."""
        return np.stack(self._load()[1]([self.prepare(item) for item in items], bulk))

    def encode_each(
        self,
        keys: Sequence[str],
        read: Callable[[str], T],
        failed: Callable[[str, Exception], None],
    ) -> Iterator[tuple[str, Vectors]]:
        """Each feature keeps its key, so a bad item shifts no other. Threads call `read`."""
        decoding = threading.Semaphore(DECODED_AT_ONCE)

        def encoded(key: str) -> Vectors | Exception:
            try:
                with decoding:
                    prepared = self.prepare(read(key))
            except (InputError, OSError) as error:
                return error
            return self._load()[1]([prepared], bulk=True)[0]

        in_flight = GPU_BATCH if best_device().type == "cuda" else CPU_IN_FLIGHT
        for key, result in zip(keys, ahead(encoded, keys, in_flight), strict=True):
            if isinstance(result, Exception):
                failed(key, result)
            else:
                yield key, result

    def _runner(self) -> Runner:
        samples = self.samples()
        check = [self.prepare(item) for item in samples.check]
        prepared = Samples(map(self.prepare, samples.calibration), check)
        return fastest_runner(self.identity, self.build, prepared)

    def _load(self) -> tuple[Runner, Batched[Tensor, Vectors]]:
        with self._loading:
            if self._loaded is None:
                runner = self._runner()
                self._loaded = runner, Batched(runner, runner.batch_size)
            return self._loaded


class ImageEncoder(Encoder[Image.Image]):
    """Sees the whole photo, squeezed to a square."""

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

    @property
    def working_side(self) -> int:
        return max(self.side * 3 // 2, WORKING_SIDE)

    def fetch(self) -> None:
        self.weights.file("model.safetensors")

    def decode(self, data: bytes) -> Image.Image:
        """No larger than this network needs."""
        return decode(data, self.working_side).pixels

    def prepare(self, item: Image.Image) -> Tensor:
        resized = np.asarray(item.resize((self.side, self.side), self.resampling))
        mean, std = np.array([self.mean, self.std], np.float32)[..., None, None]
        pixels = resized.transpose(2, 0, 1).astype(np.float32, order="C")
        return torch.from_numpy((pixels - 255 * mean) / (255 * std))

    def samples(self) -> Samples[Image.Image]:
        return photo_samples()


class RegionEncoder(ImageEncoder):
    """Gives a vector for each cell of a square grid over the photo, row by row."""

    def regions(self, photo: Image.Image) -> Regions:
        regions: Regions = self.encode([photo])[0].astype(np.float16)
        return regions


class TextEncoder(Encoder[str]):
    """Gives NaN for a text of which it can read nothing, so that it matches nothing."""

    costly = True  # whether features are worth a file each

    @abstractmethod
    def review(self, text: str) -> list[str]:
        """Warnings about what is lost of `text`. Raises InputError if all of it is."""

    def samples(self) -> Samples[str]:
        return text_samples()
