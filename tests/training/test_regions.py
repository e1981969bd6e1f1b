import os

import numpy as np
import pytest

from tests.support import shape
from tuwen_models.vgg import VggRegions
from tuwen_training.datasets import Entry
from tuwen_training.features import distinct_samples
from tuwen_training.regions import RegionCache


@pytest.fixture(scope="module")
def vgg():
    return VggRegions()


@pytest.fixture
def samples(tmp_path, quiet):
    for name, data in enumerate([shape("circle"), b"cut", shape("square"), shape("triangle")]):
        (tmp_path / f"{name}.png").write_bytes(data)
    return distinct_samples([Entry("", "", tmp_path / f"{n}.png") for n in range(4)], quiet)


def test_regions_are_stored_once_and_mapped(tmp_path, vgg, samples, quiet):
    cache = RegionCache(tmp_path / "regions")
    assert cache.fill(vgg, samples[:2], quiet) == samples[:1]
    samples[0].entry.path.unlink()
    assert cache.fill(vgg, samples[:1], quiet) == samples[:1]
    regions = cache.read(vgg, samples[0].hash)
    assert (type(regions), regions.shape, regions.dtype) == (np.memmap, (196, 512), np.float16)


def test_a_full_cache_drops_the_oldest_but_never_the_runs_own(tmp_path, vgg, samples, quiet):
    def stored():
        return {path.stem for path in cache.folder.rglob("*.npy")}

    first, _, second, third = samples
    cache = RegionCache(tmp_path / "regions", limit_bytes=500_000)  # two photos
    cache.fill(vgg, [first, second], quiet)
    for path in cache.folder.rglob("*.npy"):
        os.utime(path, (0, 0))
    cache.fill(vgg, [first], quiet)
    cache.fill(vgg, [third], quiet)
    assert stored() == {first.hash, third.hash}
    cache.fill(vgg, [first, second, third], quiet)
    assert len(stored()) == 3
