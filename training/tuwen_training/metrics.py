"""Retrieval metrics. Equal scores rank in gallery order, as they do when served."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from tuwen_models.encoders import Vectors
from tuwen_models.scoring import COSINE, Scoring

# Which gallery items are right for a slice of the queries: [query, gallery item].
Relevance = Callable[[slice], NDArray[np.bool_]]
PerQuery = NDArray[np.float64]

_SCORES_AT_ONCE = 2**23


def average_precisions(
    queries: Vectors, gallery: Vectors, relevant: Relevance, scoring: Scoring = COSINE
) -> PerQuery:
    """Over the whole gallery. A query that finds nothing scores 0."""
    precisions = []
    for hits, wanted in _ranked_hits(queries, gallery, relevant, scoring):
        at_rank = hits.cumsum(1) / np.arange(1, len(gallery) + 1)
        precisions.append((at_rank * hits).sum(1) / np.maximum(wanted, 1))
    return np.concatenate(precisions)


def first_ranks(
    queries: Vectors, gallery: Vectors, relevant: Relevance, scoring: Scoring = COSINE
) -> PerQuery:
    """The rank of the first right item, from 1. It is infinite where there is none."""
    return np.concatenate(
        [
            np.where(hits.any(1), hits.argmax(1) + 1, np.inf)
            for hits, _ in _ranked_hits(queries, gallery, relevant, scoring)
        ]
    )


def _ranked_hits(
    queries: Vectors, gallery: Vectors, relevant: Relevance, scoring: Scoring
) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.int64]]]:
    """Right and wrong in rank order, and the number of right items, for some queries at a time.

    A NaN vector, which stands for a text that the model cannot read, neither finds nor is found.
    """
    step = max(1, _SCORES_AT_ONCE // len(gallery))
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        scores, right = scoring.scores(queries[rows], gallery), relevant(rows)
        order = np.argsort(-scores, axis=1, kind="stable")
        yield np.take_along_axis(right & ~np.isnan(scores), order, axis=1), right.sum(1)
