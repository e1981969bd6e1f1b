"""An index in memory that threads can share. It is exact until it is given a partition."""

import threading
from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from tuwen.search.partition import Partition
from tuwen.search.ranking import Hit, order, ranked
from tuwen.search.store import Ids, Marks, Rows, VectorStore
from tuwen_models.encoders import Vectors
from tuwen_models.scoring import Probe

PARTITIONED_DEPTH = 128  # The partition gives this much of a ranking, and a scan the rest.
FEW = 20_000  # given items are scanned about as fast as a shortlist is made


class VectorIndex:
    def __init__(self, width: int) -> None:
        self.width, self._store = width, VectorStore(width)
        self.partition: Partition | None = None
        self.left_out: set[int] = set()  # items that have no vector
        self.unsettled = 0  # vectors that came or went since `settle`
        self.has_removed = False  # whether any went
        # FAISS aborts the process if a write overlaps a search.
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._store.count

    def count_left_out(self) -> int:
        return len(self.left_out)

    def ids(self) -> Ids:
        with self._lock:
            return self._store.ids()

    def accounted_for(self) -> Ids:
        """The items that it holds, and those that are known to be left out."""
        with self._lock:
            return np.concatenate([self._store.ids(), np.fromiter(self.left_out, np.int64)])

    def holds(self, ids: Ids, marks: Marks) -> NDArray[np.bool_]:
        with self._lock:
            return self._store.has(ids, marks)

    def take(self, ids: Ids) -> Rows:
        with self._lock:
            return self._store.take(ids)

    def replace(self, stale: Ids, new: Rows) -> None:
        """In one step, drop `stale` and put in `new`. A NaN vector is left out."""
        usable = np.isfinite(new.vectors).all(axis=1)
        touched, added = np.union1d(stale, new.ids), new[usable]
        with self._lock:
            gone = touched[self._store.has(touched)]
            self._store.remove(gone)
            self._store.add(added)
            if self.partition:
                self.partition.remove(gone)
                self.partition.add(added)
            self.unsettled += len(gone) + len(added.ids)
            self.has_removed |= len(gone) > 0
            self.left_out.difference_update(touched.tolist())
            self.left_out.update(new.ids[~usable].tolist())

    def settle(self, partition: Partition | None, ids: Ids, marks: Marks) -> None:
        """Use `partition`, which was made of these vectors, with all that has changed since."""
        with self._lock:
            current = self._store.has(ids, marks)
            missing = np.setdiff1d(self._store.ids(), ids[current], assume_unique=True)
            if partition:
                partition.remove(ids[~current])
                partition.add(self._store.take(missing))
            self.partition, self.unsettled = partition, int((~current).sum()) + len(missing)
            self.has_removed = not current.all()

    def drop_partition(self) -> None:
        with self._lock:
            self.partition = None

    def search(
        self,
        probes: Sequence[Probe],
        count: int,
        among: Ids | None = None,
        trial: Partition | None = None,
    ) -> list[Hit]:
        """Every score is exact, and so is the ranking `among` FEW items."""
        partition = trial or self.partition
        if partition is None or (among is not None and len(among) <= FEW):
            return self._ranked(probes, count, among, None)
        if among is None and count <= PARTITIONED_DEPTH:
            return self._ranked(probes, count, None, partition)
        head = self._ranked(probes, PARTITIONED_DEPTH, None, partition)
        ranking = head
        if among is not None:
            ranking = list(compress(head, np.isin([item for item, _ in head], among)))
        # What the partition missed stays out, or it would shift a later page onto an earlier one.
        tail: list[Hit] = []
        fetch = 2 * count
        while head and len(ranking) + len(tail) < count:
            exact = self._ranked(probes, fetch, among, None)
            tail = [hit for hit in exact if order(hit) > order(head[-1])]
            if len(exact) < fetch:
                break
            fetch *= 4
        return (ranking + tail)[:count]

    def _ranked(
        self, probes: Sequence[Probe], count: int, among: Ids | None, partition: Partition | None
    ) -> list[Hit]:
        def best(probe: Probe, fetch: int) -> tuple[Vectors, Ids]:
            with self._lock:
                candidates = among
                if partition:
                    shortlist = partition.shortlist(probe.vectors)
                    candidates = shortlist if len(shortlist) >= fetch else None
                return self._store.best(probe.vectors[0], min(fetch, len(self) + 1), candidates)

        return ranked(best, probes, count)
