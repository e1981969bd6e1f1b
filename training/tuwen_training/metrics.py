"""Retrieval metrics. Equal scores rank in gallery order, as they do when served."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tuwen_models.encoders import Vectors

# Which gallery items are right for a slice of the queries: [query, gallery item].
Relevance = Callable[[slice], NDArray[np.bool_]]

_SCORES_AT_ONCE = 2**23


def mean_average_precision(queries: Vectors, gallery: Vectors, relevant: Relevance) -> float:
    """Over the whole gallery. A query that finds nothing scores 0."""
    precisions = []
    for hits, wanted in _ranked_hits(queries, gallery, relevant):
        at_rank = hits.cumsum(1) / np.arange(1, len(gallery) + 1)
        precisions.append((at_rank * hits).sum(1) / np.maximum(wanted, 1))
    return float(np.concatenate(precisions).mean())


def recall_at(
    ks: Sequence[int], queries: Vectors, gallery: Vectors, relevant: Relevance
) -> dict[int, float]:
    """For each k, the share of queries with a right item among the first k."""
    found = dict.fromkeys(ks, 0)
    for hits, _ in _ranked_hits(queries, gallery, relevant):
        for k in ks:
            found[k] += int(hits[:, :k].any(1).sum())
    return {k: count / len(queries) for k, count in found.items()}


def _ranked_hits(
    queries: Vectors, gallery: Vectors, relevant: Relevance
) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.int64]]]:
    """Right and wrong in rank order, and the number of right items, for some queries at a time.

    A NaN vector, which stands for a text that the model cannot read, neither finds nor is found.
    """
    step = max(1, _SCORES_AT_ONCE // len(gallery))
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        scores, right = queries[rows] @ gallery.T, relevant(rows)
        order = np.argsort(-scores, axis=1, kind="stable")
        yield np.take_along_axis(right & ~np.isnan(scores), order, axis=1), right.sum(1)
