"""What a server does in the background for the live generation's large indexes."""

import os
import sys
import threading
import time
from collections.abc import Callable

import faiss
import numpy as np

from tuwen.schema import Kind
from tuwen.search.building import build, is_due, is_large, sample_of
from tuwen.search.local import LocalGeneration
from tuwen.search.snapshots import writing
from tuwen_models.encoders import Vectors
from tuwen_training.everyday import QUERIES

QUERIES_IN_A_GROUP = 150


def yield_to_searches() -> None:
    """For the calling thread."""
    faiss.omp_set_num_threads(max(1, (os.cpu_count() or 1) // 2))
    if sys.platform == "linux":  # Elsewhere a priority belongs to the whole process.
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)


def keep_up(generation: LocalGeneration, check_wanted: Callable[[], None]) -> None:
    for kind, path in generation.snapshots.items():
        index = generation.indexes[kind]
        for other in set(path.parent.glob(f"*-{kind}s.zip")) - {path}:
            other.unlink(missing_ok=True)
        if not is_due(index, time.time() - (path.stat().st_mtime if path.exists() else 0)):
            continue
        if is_large(index):
            queries = _likely_queries(generation, kind)
            build(index, generation.space.scoring, queries, writing(path), check_wanted)
        else:
            index.drop_partition()
            path.unlink(missing_ok=True)


def _likely_queries(generation: LocalGeneration, kind: Kind) -> dict[bool, list[Vectors]]:
    """Texts lie far from photos, so a partition that suits one may fail the other."""
    space = generation.space
    photos, captions = (
        sample_of(generation.indexes[own], QUERIES_IN_A_GROUP) for own in (Kind.IMAGE, Kind.CAPTION)
    )
    if kind == Kind.CAPTION:
        samples = space.images.encode(list(space.images.samples().calibration), bulk=True)
        return {False: [np.vstack([photos, space.embed_images(samples)])]}
    everyday = space.embed_texts(space.texts.encode(QUERIES, bulk=True))
    readable = everyday[np.isfinite(everyday).all(1)]
    return {False: [readable, captions], True: [photos]}
