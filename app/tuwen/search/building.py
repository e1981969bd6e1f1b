"""A large index's partition: built beside it, admitted after a recall check, and saved."""

import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

import numpy as np

from tuwen.search.index import VectorIndex
from tuwen.search.partition import Partition
from tuwen.search.snapshots import SnapshotWriter
from tuwen.search.store import Ids
from tuwen_models.encoders import Vectors
from tuwen_models.scoring import Scoring

EXACT_UP_TO = 30_000  # vectors, which take about 3 ms to scan
REBUILD_AFTER = 0.2  # of the vectors have come or gone
PURGE_SECONDS = 3600  # A deleted item's vector is in the snapshot until the next build.
MIN_RECALL, RECALL_DEPTH = 0.99, 20
ROWS_AT_ONCE = 8192
# Equal vectors score alike, up to the rounding of two ways to multiply.
_TIE = 1e-5

log = logging.getLogger(__name__)


def is_due(index: VectorIndex, snapshot_seconds: float) -> bool:
    drifted = index.unsettled > REBUILD_AFTER * len(index)
    return drifted or (index.has_removed and snapshot_seconds > PURGE_SECONDS)


def is_large(index: VectorIndex) -> bool:
    return len(index) > EXACT_UP_TO


def sample_of(index: VectorIndex, count: int) -> Vectors:
    ids = np.random.default_rng(0).permutation(index.ids())[:count]
    return index.take(ids).vectors.astype(np.float32)


def build(
    index: VectorIndex,
    scoring: Scoring,
    queries: Mapping[bool, list[Vectors]],
    snapshot: AbstractContextManager[SnapshotWriter],
    check_wanted: Callable[[], None],
) -> None:
    """`queries` holds groups of them, by whether they are of the index's own kind. Each group must
    reach the recall. `check_wanted` raises to stop the work."""
    partition = Partition.trained(lambda count: sample_of(index, count), len(index))
    groups = [
        _Group(scoring, vectors, same_kind)
        for same_kind, own in queries.items()
        for vectors in own
        if len(vectors)
    ]
    ids, marks, everything = [], [], index.ids()
    with snapshot as writer:
        for start in range(0, len(everything), ROWS_AT_ONCE):
            check_wanted()
            rows = index.take(everything[start : start + ROWS_AT_ONCE])
            writer.add_rows(rows)
            partition.add(rows)
            vectors = rows.vectors.astype(np.float32)
            for group in groups:
                group.compare_with(rows.ids, vectors)
            ids.append(rows.ids)
            marks.append(rows.marks)
        admitted = partition if _tune(partition, index, groups) else None
        writer.finish(admitted)
    index.settle(admitted, np.concatenate(ids), np.concatenate(marks))


class _Group:
    """Queries, with the results that an exact search gives them."""

    def __init__(self, scoring: Scoring, vectors: Vectors, same_kind: bool) -> None:
        self._scoring, self._vectors, self._same_kind = scoring, vectors, same_kind
        self._best = np.full((len(vectors), RECALL_DEPTH), -np.inf, np.float32)
        self._ids = np.zeros(self._best.shape, np.int64)

    def compare_with(self, ids: Ids, gallery: Vectors) -> None:
        scores = self._scoring.scores(self._vectors, gallery, self._same_kind)
        both = np.hstack([self._best, scores])
        named = np.hstack([self._ids, np.broadcast_to(ids, scores.shape)])
        kept = np.argpartition(both, -RECALL_DEPTH)[:, -RECALL_DEPTH:]
        self._best, self._ids = (np.take_along_axis(each, kept, 1) for each in (both, named))

    def recall(self, index: VectorIndex, partition: Partition) -> float:
        """Of the results that have not been deleted since."""
        found = wanted = 0
        for vector, best, ids in zip(self._vectors, self._best, self._ids, strict=True):
            probes = self._scoring.probes(vector[None], self._same_kind)
            hits = index.search(probes, RECALL_DEPTH, trial=partition)
            left, least = len(index.take(ids).ids), min(float(best.min()), 1) - _TIE
            found += sum(score >= least for _, score in hits[:left])
            wanted += left
        return found / max(wanted, 1)


def _tune(partition: Partition, index: VectorIndex, groups: list[_Group]) -> bool:
    """Leave it at the least effort that reaches the recall, if any does."""
    for effort in partition.efforts():
        partition.effort = effort
        if all(group.recall(index, partition) >= MIN_RECALL for group in groups):
            log.info("Partitioned an index of %d vectors: %s.", len(index), effort)
            return True
    log.warning("No partition of %d vectors reached the recall, so search stays exact.", len(index))
    return False
