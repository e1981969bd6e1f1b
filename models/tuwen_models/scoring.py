"""How a query's vector scores the stored ones, in a form that any inner-product index serves."""

from dataclasses import dataclass

import numpy as np

from tuwen_models.encoders import Vectors


@dataclass(frozen=True)
class Probe:
    """For each query, it offers an item `vector·item + offset`, if that reaches `floor`.

    An item's score is its best offer. So the best items overall are among each probe's best.
    """

    vectors: Vectors
    offsets: Vectors
    floor: float = -np.inf


class Scoring:
    """The cosine."""

    def normalised(self, vectors: Vectors) -> Vectors:
        """A head's output, or the mean of several vectors, as it is stored and queried."""
        return unit_length(vectors)

    def probes(self, queries: Vectors, same_kind: bool = False) -> list[Probe]:
        """The last has no floor. `same_kind` is for photos that look for photos."""
        return [Probe(queries, np.zeros(len(queries), np.float32))]

    def scores(self, queries: Vectors, gallery: Vectors, same_kind: bool = False) -> Vectors:
        *floored, last = self.probes(queries, same_kind)
        best = last.vectors @ gallery.T + last.offsets[:, None]
        for probe in floored:
            offers = probe.vectors @ gallery.T + probe.offsets[:, None]
            np.maximum(best, offers, out=best, where=offers >= probe.floor)
        return best


COSINE = Scoring()


@dataclass(frozen=True)
class LabelAware(Scoring):
    """The cosine, less a penalty where query and item seem to have different labels.

    A vector is a unit vector for the cosine, a unit vector in the labels' common space, and a
    confidence from 0 to 1. The penalty is weight · the query's confidence · (1 - cosine in the
    common space). A `strong` cosine marks a likely exact pair, which is never penalised.
    """

    width: int  # of the first part
    weight: float
    strong: float

    def normalised(self, vectors: Vectors) -> Vectors:
        exact, common, confidence = np.split(vectors, [self.width, -1], axis=1)
        return np.hstack([unit_length(exact), unit_length(common), confidence])

    def probes(self, queries: Vectors, same_kind: bool = False) -> list[Probe]:
        exact, common, confidence = np.split(queries, [self.width, -1], axis=1)
        weights, nothing = np.float32(self.weight) * confidence, np.zeros_like(confidence)
        penalised = Probe(np.hstack([exact, weights * common, nothing]), -weights[:, 0])
        if same_kind:  # Any two photos have a cosine that would count as strong.
            return [penalised]
        plain = np.hstack([exact, np.zeros_like(common), nothing])
        return [Probe(plain, nothing[:, 0], self.strong), penalised]


def unit_length(vectors: Vectors) -> Vectors:
    """A vector of length 0 has no direction, and becomes NaN."""
    with np.errstate(invalid="ignore"):
        unit: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit
