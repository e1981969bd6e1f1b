"""Photos' region features on disk, mapped into memory only while a batch reads them."""

import math
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tuwen_models.disk import write_array
from tuwen_models.encoders import RegionEncoder, Regions
from tuwen_models.errors import InputError, UnavailableError
from tuwen_training.features import Sample, array_path
from tuwen_training.progress import Reporter


@dataclass(frozen=True)
class RegionCache:
    """One file for each fingerprint and content hash. Deleting it only costs time."""

    folder: Path
    limit_bytes: float = math.inf

    def fill(
        self, encoder: RegionEncoder, samples: Sequence[Sample], reporter: Reporter
    ) -> list[Sample]:
        """Store what is missing, and return the samples whose photos could be read."""
        paths = {sample.hash: self._path(encoder, sample.hash) for sample in samples}
        missing = {}
        for sample in samples:
            try:
                os.utime(paths[sample.hash])  # Marks it as used.
            except FileNotFoundError:
                missing[sample.hash] = sample.entry
        if missing:
            size = encoder.regions(encoder.samples().check[0]).nbytes  # A download has its own bar.
            self._make_room(size * len(missing), keep=set(paths.values()))

        def failed(key: str, error: Exception) -> None:
            reporter.note(f"Left out {missing[key].where}: {error}")
            del paths[key]

        encoded = encoder.encode_each(
            list(missing), lambda key: encoder.decode(missing[key].read()), failed
        )
        with reporter.bar("Encoding photos", len(samples), len(samples) - len(missing)) as advance:
            for key, regions in encoded:
                write_array(paths[key], regions.astype(np.float16))
                advance(1, "")
        return [sample for sample in samples if sample.hash in paths]

    def read(self, encoder: RegionEncoder, key: str) -> Regions:
        try:
            regions: Regions = np.load(self._path(encoder, key), mmap_mode="r")
        except FileNotFoundError:
            raise UnavailableError(
                "cache_cleared",
                f"Something removed this run's regions from {self.folder}. Run it again, to go on. "
                "For two runs at once, raise TUWEN_REGION_CACHE_BYTES.",
            ) from None
        return regions

    def stack(self, encoder: RegionEncoder, keys: Iterable[str]) -> Tensor:
        return torch.from_numpy(np.stack([self.read(encoder, key) for key in keys]))

    def _make_room(self, needed: int, keep: set[Path]) -> None:
        """Drop the files that were used longest ago. A run's own stay, whatever the limit."""
        self.folder.mkdir(parents=True, exist_ok=True)
        stored = {path: path.stat() for path in self.folder.glob("*/*/*.npy")}
        excess = needed + sum(stat.st_size for stat in stored.values()) - self.limit_bytes
        for path in sorted(stored.keys() - keep, key=lambda path: stored[path].st_mtime):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= stored[path].st_size
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                "disk_full",
                f"The photos' regions need {needed / 2**30:.1f} GiB in {self.folder}, which has "
                f"{free / 2**30:.1f} GiB free. Make room, or set TUWEN_CACHE_DIR to another disk.",
            )

    def _path(self, encoder: RegionEncoder, key: str) -> Path:
        return array_path(self.folder, encoder.fingerprint, key)
