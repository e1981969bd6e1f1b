"""An exact inner-product index that threads can share."""

import threading
from collections.abc import Sequence

import faiss
import numpy as np

from tuwen_models.encoders import Vectors
from tuwen_models.scoring import Probe

Hit = tuple[int, float]  # id, score


class VectorIndex:
    def __init__(self, width: int) -> None:
        self._index = faiss.IndexIDMap2(faiss.IndexFlatIP(width))
        self._ids: set[int] = set()
        self.left_out: set[int] = set()  # items that have no vector
        # FAISS aborts the process if a write overlaps a search.
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def accounted_for(self) -> set[int]:
        """The items that FAISS itself holds, and those that are known to be left out."""
        with self._lock:
            return self.left_out.union(faiss.vector_to_array(self._index.id_map).tolist())

    def replace(self, stale: Sequence[int], ids: Sequence[int], vectors: Vectors) -> None:
        """In one step, drop `stale` and put in `ids`. A NaN vector is left out."""
        usable = np.isfinite(vectors).all(axis=1)
        added = np.array(ids, np.int64)[usable]
        with self._lock:
            # Removal reads the whole index, so skip it for items that are simply new.
            if present := self._ids.intersection([*stale, *ids]):
                self._index.remove_ids(faiss.IDSelectorBatch(np.array(list(present), np.int64)))
                self._ids -= present
            self._index.add_with_ids(vectors[usable], added)
            self._ids.update(added.tolist())
            self.left_out.difference_update(stale, ids)
            self.left_out.update(np.array(ids, np.int64)[~usable].tolist())

    def search(
        self, probes: Sequence[Probe], count: int, among: Sequence[int] | None = None
    ) -> list[Hit]:
        """One query's best `count`, at most. Ties go to the lower id, so that pages agree."""
        selector = None if among is None else faiss.IDSelectorBatch(np.array(among, np.int64))
        parameters = faiss.SearchParameters(sel=selector)  # type: ignore[call-arg]
        vectors = np.concatenate([probe.vectors for probe in probes])
        fetch = count + 1
        while True:
            with self._lock:
                limit = min(fetch, len(self._ids) + 1)
                products, ids = self._index.search(vectors, limit, params=parameters)
            best: dict[int, float] = {}
            unseen = -np.inf  # the most that an item which was not fetched could score
            for probe, own, found in zip(probes, products, ids, strict=True):
                offers = own.astype(float) + probe.offsets[0]
                valid = (found >= 0) & (offers >= probe.floor)
                # Rounding hides the last bits, in which one text can differ from batch to batch.
                scores = offers.clip(-1, 1).round(6)
                for item, score in zip(found[valid].tolist(), scores[valid].tolist(), strict=True):
                    best[item] = max(score, best.get(item, -1))
                unseen = max(unseen, scores[-1]) if valid[-1] else unseen
            hits = sorted(best.items(), key=lambda hit: (-hit[1], hit[0]))[:count]
            # FAISS cuts a tie anywhere, so look on until it has ended.
            if not hits or unseen < hits[-1][1]:
                return hits
            fetch *= 4
