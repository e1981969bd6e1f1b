"""The interface of an index, and the ranking that every index makes of its probes' products."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tuwen.search.store import Ids, Marks, Rows
from tuwen_models.encoders import Vectors
from tuwen_models.scoring import Probe

Hit = tuple[int, float]  # id, score
# For a probe and a count: the highest products in order, and their items. -1 pads the ids.
Best = Callable[[Probe, int], tuple[Vectors, Ids]]


class Index(Protocol):
    def __len__(self) -> int: ...

    def count_left_out(self) -> int:
        """The items that have no vector."""

    def holds(self, ids: Ids, marks: Marks) -> NDArray[np.bool_]: ...

    def replace(self, stale: Ids, new: Rows) -> None:
        """Drop `stale` and put in `new`. A NaN vector is left out."""

    def search(self, probes: Sequence[Probe], count: int, among: Ids | None = None) -> list[Hit]:
        """One query's best `count`, at most. Ties go to the lower id, so that pages agree."""


def ranked(best: Best, probes: Sequence[Probe], count: int) -> list[Hit]:
    fetch = count + 1
    while True:
        offered: dict[int, float] = {}
        unseen = -np.inf  # the most that an item which was not fetched could score
        for probe in probes:
            products, found = best(probe, fetch)
            offers = products.astype(float) + probe.offsets[0]
            valid = (found >= 0) & (offers >= probe.floor)
            # Rounding hides the last bits, in which one text can differ from batch to batch.
            scores = offers.clip(-1, 1).round(6)
            for item, score in zip(found[valid].tolist(), scores[valid].tolist(), strict=True):
                offered[item] = max(score, offered.get(item, -1))
            unseen = max(unseen, scores[-1]) if valid[-1] else unseen
        hits = sorted(offered.items(), key=order)[:count]
        # A scan cuts a tie anywhere, so look on until it has ended.
        if not hits or unseen < hits[-1][1]:
            return hits
        fetch *= 4


def order(hit: Hit) -> tuple[float, int]:
    return -hit[1], hit[0]
