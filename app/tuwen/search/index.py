"""An exact inner-product index that threads can share."""

import threading
from collections.abc import Sequence

import faiss
import numpy as np

from tuwen_models.encoders import Vectors

Hit = tuple[int, float]  # id, score


class VectorIndex:
    def __init__(self, width: int) -> None:
        self._index = faiss.IndexIDMap2(faiss.IndexFlatIP(width))
        self._ids: set[int] = set()
        # FAISS aborts the process if a write overlaps a search.
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._ids)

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

    def search(self, query: Vectors, count: int, among: Sequence[int] | None = None) -> list[Hit]:
        """The best `count`, or all that there are. Ties go to the lower id, so pages agree."""
        selector = None if among is None else faiss.IDSelectorBatch(np.array(among, np.int64))
        parameters = faiss.SearchParameters(sel=selector)  # type: ignore[call-arg]
        fetch = count + 1
        while True:
            with self._lock:
                limit = min(fetch, len(self._ids) + 1)
                scores, ids = self._index.search(query[None], limit, params=parameters)
            # Rounding hides the last bits, in which one text can differ from batch to batch.
            rounded = scores[0].astype(float).clip(-1, 1).round(6)
            hits = [
                hit for hit in zip(ids[0].tolist(), rounded.tolist(), strict=True) if hit[0] >= 0
            ]
            # FAISS cuts a tie anywhere, so look on until it has ended.
            if len(hits) < fetch or hits[-1][1] < hits[count - 1][1]:
                return sorted(hits, key=lambda hit: (-hit[1], hit[0]))[:count]
            fetch *= 4
