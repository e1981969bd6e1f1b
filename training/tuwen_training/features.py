"""Backbone features of a data set, computed once and kept on disk."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL.Image import Image

from tuwen_models.disk import content_hash, write_array
from tuwen_models.encoders import Encoder, Features, ImageEncoder, TextEncoder, Vectors
from tuwen_models.errors import InputError
from tuwen_training import team
from tuwen_training.datasets import Entry, Question, Split
from tuwen_training.progress import Reporter

STORED_AT_ONCE = 8


@dataclass
class Sample:
    """One distinct photo. Entries with the same bytes are one sample, so none spans two splits."""

    hash: str
    entry: Entry
    split: Split | None
    labels: list[str]
    captions: list[str]
    questions: list[Question] = field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        """What should find the photo. Without captions, that is the names of its labels."""
        return self.captions or self.labels


def texts_of(samples: list[Sample]) -> list[str]:
    return [text for sample in samples for text in sample.texts]


def distinct_samples(entries: Iterable[Entry], reporter: Reporter) -> list[Sample]:
    """A photo that is listed in several splits counts in the most held-out one."""
    samples: dict[str, Sample] = {}
    for entry in entries:
        try:
            key = entry.hash or content_hash(entry.read())
        except InputError as error:
            reporter.note(f"Left out {entry.where}: {error}")
            continue
        sample = samples.setdefault(key, Sample(key, entry, None, [], []))
        sample.split = max(sample.split, entry.split, key=[None, "train", "val", "test"].index)
        sample.labels += [label for label in entry.labels if label not in sample.labels]
        sample.captions += [caption.text for caption in entry.captions]
        sample.questions += entry.questions
    return list(samples.values())


class FeatureCache:
    """One file for each fingerprint and content hash. Deleting it only costs time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, fingerprint: str, keys: Iterable[str]) -> Features:
        paths = {key: array_path(self._folder, fingerprint, key) for key in keys}
        return {key: np.load(path) for key, path in paths.items() if path.exists()}

    def has(self, fingerprint: str, key: str) -> bool:
        return array_path(self._folder, fingerprint, key).exists()

    def put(self, fingerprint: str, features: Features) -> None:
        for key, vector in features.items():
            write_array(array_path(self._folder, fingerprint, key), vector)

    def of_photos(
        self, encoder: ImageEncoder, samples: list[Sample], reporter: Reporter
    ) -> tuple[list[Sample], Features]:
        """The samples whose photos could be read, and their features."""
        by_hash = {sample.hash: sample for sample in samples}

        def read(key: str) -> Image:
            return encoder.decode(by_hash[key].entry.read())

        def name(key: str) -> str:
            return by_hash[key].entry.where

        fill = partial(self._fill, encoder, read, name, reporter, "Encoding photos")
        found = team.cached_together(fill, list(by_hash))
        return [sample for sample in samples if sample.hash in found], found

    def of_texts(self, encoder: TextEncoder, texts: list[str], reporter: Reporter) -> Vectors:
        if not encoder.costly:
            return encoder.encode(texts)
        by_hash = {content_hash(text): text for text in texts}
        read = by_hash.__getitem__
        fill = partial(self._fill, encoder, read, read, reporter, "Encoding captions")
        found = team.cached_together(fill, list(by_hash))
        return np.array([found[content_hash(text)] for text in texts])

    def _fill[T](
        self,
        encoder: Encoder[T],
        read: Callable[[str], T],
        name: Callable[[str], str],
        reporter: Reporter,
        title: str,
        keys: list[str],
    ) -> Features:
        found = self.get(encoder.fingerprint, keys)
        missing = [key for key in keys if key not in found]
        if not missing:
            return found

        def failed(key: str, error: Exception) -> None:
            reporter.note(f"Left out {name(key)}: {error}")

        encoder.load()  # A download has its own bar.
        with reporter.bar(title, len(keys), done=len(found)) as advance:
            encoded = encoder.encode_each(missing, read, failed)
            while batch := dict(islice(encoded, STORED_AT_ONCE)):
                self.put(encoder.fingerprint, batch)
                found |= batch
                advance(len(batch), "")
        return found


def forget(folder: Path, key: str) -> None:
    """Remove a cache's files for one content hash, under every fingerprint."""
    for path in folder.glob(f"*/{key[:2]}/{key}*.npy"):
        path.unlink(missing_ok=True)


def array_path(folder: Path, fingerprint: str, key: str) -> Path:
    """A key starts with the content hash of what it was made from."""
    return folder / fingerprint / key[:2] / f"{key}.npy"
