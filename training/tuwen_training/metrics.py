"""Retrieval metrics. Equal scores rank in gallery order, as they do when served."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from tuwen_models.encoders import Vectors
from tuwen_models.scoring import COSINE, Scoring

# Which gallery items are right for a slice of the queries: [query, gallery item].
Relevance = Callable[[slice], NDArray[np.bool_]]
PerQuery = NDArray[np.float64]

_SCORES_AT_ONCE = 2**21


def average_precisions(
    queries: Vectors,
    gallery: Vectors,
    relevant: Relevance,
    scoring: Scoring = COSINE,
    with_sway: bool = False,
) -> tuple[PerQuery, NDArray[np.float64]]:
    """Over the whole gallery. A query that finds nothing scores 0.

    Also each gallery item's sway: the derivative of the queries' mean by the number of its copies.
    It is left at 0 unless `with_sway`, since validation runs this after every epoch.
    """
    precisions, sway, ranks = [], np.zeros(len(gallery)), np.arange(1, len(gallery) + 1)
    for hits, wanted, order in _ranked_hits(queries, gallery, relevant, scoring):
        total = np.maximum(wanted, 1)[:, None]
        at_hits = hits * hits.cumsum(1) / ranks
        average = at_hits.sum(1, keepdims=True) / total
        precisions.append(average[:, 0])
        if with_sway:
            # A copy dilutes every hit from its rank on and, if it is right, is one more hit.
            effect = hits * (at_hits - average + _onwards(hits / ranks)) - _onwards(at_hits / ranks)
            sway += np.bincount(order.ravel(), (effect / total).ravel(), len(gallery))
    return np.concatenate(precisions), sway / len(queries)


def _onwards(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[:, ::-1].cumsum(1)[:, ::-1]


def first_ranks(
    queries: Vectors, gallery: Vectors, relevant: Relevance, scoring: Scoring = COSINE
) -> PerQuery:
    """The rank of the first right item, from 1. It is infinite where there is none."""
    return np.concatenate(
        [
            np.where(hits.any(1), hits.argmax(1) + 1, np.inf)
            for hits, *_ in _ranked_hits(queries, gallery, relevant, scoring)
        ]
    )


def _ranked_hits(
    queries: Vectors, gallery: Vectors, relevant: Relevance, scoring: Scoring
) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64]]]:
    """For some queries at a time: right and wrong by rank, the number right, and the ranking.

    A NaN vector, which stands for a text that the model cannot read, neither finds nor is found.
    """
    step = max(1, _SCORES_AT_ONCE // len(gallery))
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        scores, right = scoring.scores(queries[rows], gallery), relevant(rows)
        order = np.argsort(-scores, axis=1, kind="stable")
        yield np.take_along_axis(right & ~np.isnan(scores), order, axis=1), right.sum(1), order
