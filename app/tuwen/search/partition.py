"""Vectors as short codes in clusters, which shortlist a large index's best in milliseconds."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from tuwen.search.store import Ids, Rows
from tuwen_models.encoders import Vectors

DIMENSIONS = 384  # Each two get 4 bits.
SAMPLES_PER_CLUSTER, LEAST_SAMPLES = 50, 20_000
# The share of the clusters that a query reads, and the length of its shortlist.
LADDER = ((0.15, 500), (0.3, 1000), (0.5, 1500), (0.7, 2000), (0.85, 2000), (1, 2000), (1, 6000))
LEAST_READ = 50_000  # codes. Fewer would save no time worth having.


@dataclass(frozen=True)
class Effort:
    clusters: int
    shortlist: int


class Partition:
    """Its owner does the locking. Removing a vector only hides its code, until the next build."""

    def __init__(self, codes: Any, bases: Vectors, ids: Ids, effort: Effort) -> None:
        self._codes, self._bases, self.effort = codes, bases, effort
        codes.implem = 15  # The scan that spreads one query's clusters over the cores.
        self._ids = ids  # of each code, or -1
        self._shown: NDArray[np.uint8] | None = None

    @classmethod
    def trained(cls, sample: Callable[[int], Vectors], size: int) -> Partition:
        clusters = max(1, math.isqrt(size))
        vectors = sample(max(SAMPLES_PER_CLUSTER * clusters, LEAST_SAMPLES))
        bases = _bases(vectors[:LEAST_SAMPLES])
        reduced, width = vectors @ bases[0], bases.shape[2]
        try:  # Any centroids serve, and the recall check follows, so a GPU may find them.
            centroids = _centroids(reduced, clusters, gpu=True)
        except RuntimeError:  # The networks have taken its memory.
            centroids = _centroids(reduced, clusters, gpu=False)
        form = f"IVF{clusters},PQ{width // 2}x4fsr"
        codes: Any = faiss.index_factory(width, form, faiss.METRIC_INNER_PRODUCT)
        codes.quantizer.add(centroids)
        codes.train(reduced)
        return cls(codes, bases, np.zeros(0, np.int64), Effort(clusters, LADDER[-1][1]))

    @classmethod
    def restored(cls, arrays: Mapping[str, NDArray[Any]], ids: Ids) -> Partition:
        codes = faiss.deserialize_index(arrays["codes"])
        return cls(codes, arrays["bases"], ids, Effort(*arrays["effort"].tolist()))

    def arrays(self) -> dict[str, NDArray[Any]]:
        codes, effort = faiss.serialize_index(self._codes), np.array(astuple(self.effort))
        return {"codes": codes, "bases": self._bases, "effort": effort}

    def efforts(self) -> Iterator[Effort]:
        """From the least to the most."""
        for share, shortlist in LADDER:
            read = min(1, max(share, LEAST_READ / len(self._ids)))
            yield Effort(math.ceil(read * self._codes.nlist), shortlist)

    def add(self, rows: Rows) -> None:
        if len(rows.ids):
            self._codes.add(rows.vectors.astype(np.float32) @ self._bases[0])
            self._ids, self._shown = np.concatenate([self._ids, rows.ids]), None

    def remove(self, ids: Ids) -> None:
        if len(ids):
            self._ids[np.isin(self._ids, ids)], self._shown = -1, None

    def shortlist(self, query: Vectors) -> Ids:
        if self._shown is None:
            self._shown = np.packbits(self._ids >= 0, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(self._shown), faiss.swig_ptr(self._shown))
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe, parameters.sel = self.effort.clusters, selector
        reduced = query @ self._bases[1]
        (scores,), (found,) = self._codes.search(reduced, self.effort.shortlist, params=parameters)
        # Codes often score alike, and which of the last tie get in depends on the threads' timing.
        # Without that tie, or the padding in its place, a query always gets the same list.
        ids: Ids = self._ids[found[scores > scores[-1]]]
        return ids


def _centroids(vectors: Vectors, count: int, gpu: bool) -> Any:
    means = faiss.Kmeans(vectors.shape[1], count, niter=10, min_points_per_centroid=1, gpu=gpu)
    means.train(vectors)
    return means.centroids


def _bases(vectors: Vectors) -> Vectors:
    """A map for stored vectors and one for queries, which together keep their products.

    A text points in directions in which photos hardly differ, so codes that suit the photos alone
    lose what a text asks for. Halfway to white, with the queries stretched the other way, the
    error is least for a query from any direction.
    """
    variances, directions = np.linalg.eigh(np.cov(vectors.T))
    kept = min(DIMENSIONS, len(variances) // 2 * 2)
    variances = variances[-kept:].clip(min=1e-6 * variances[-1] + 1e-12)
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((kept, kept)))[0]
    both = [directions[:, -kept:] * variances**power @ rotation for power in (-0.25, 0.25)]
    return np.array(both, np.float32)
