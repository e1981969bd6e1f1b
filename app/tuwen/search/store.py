"""Items' vectors in half precision, and the exact scan over them. Its owner does the locking."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from tuwen_models.encoders import Vectors

Ids = NDArray[np.int64]
Marks = NDArray[np.uint64]  # The start of an item's content hash tells whether a vector is current.
MARK_DIGITS = 16
_GATHERED_AT_ONCE = 256  # rows, which then stay in a core's cache


def marks_of(digits: str) -> Marks:
    """From the first MARK_DIGITS of each hash, joined."""
    return np.frombuffer(bytes.fromhex(digits), "<u8")


@dataclass(frozen=True)
class Rows:
    ids: Ids
    marks: Marks
    vectors: NDArray[np.floating]

    @classmethod
    def empty(cls, width: int) -> Rows:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.uint64), np.zeros((0, width), np.float16))

    def __getitem__(self, chosen: NDArray[np.bool_]) -> Rows:
        return Rows(self.ids[chosen], self.marks[chosen], self.vectors[chosen])


class VectorStore:
    """FAISS's own flat index would copy itself to grow, and read all its rows to delete one."""

    def __init__(self, width: int) -> None:
        self.width, self.count = width, 0
        empty = Rows.empty(width)
        self._ids, self._marks, self._vectors = empty.ids, empty.marks, empty.vectors
        self._places = np.zeros(1, np.int32)  # by id: the row plus 1, or 0. The last is always 0.
        half, product = faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        self._codec = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatIP(width), width, 1, half, product, False
        )
        # FAISS never frees a scanner, so there is only one.
        self._scanner: Any = self._codec.get_InvertedListScanner(False, None, None)

    def ids(self) -> Ids:
        return self._ids[: self.count].copy()

    def has(self, ids: Ids, marks: Marks | None = None) -> NDArray[np.bool_]:
        rows = self._rows(ids)
        held: NDArray[np.bool_] = rows >= 0
        if marks is not None:
            held[held] = self._marks[rows[held]] == marks[held]
        return held

    def take(self, ids: Ids) -> Rows:
        """A copy of those that it holds."""
        rows = self._rows(ids[self.has(ids)])
        return Rows(self._ids[rows], self._marks[rows], self._vectors[rows])

    def add(self, new: Rows) -> None:
        start, end = self.count, self.count + len(new.ids)
        for column, values in (
            (self._ids, new.ids),
            (self._marks, new.marks),
            (self._vectors, new.vectors),
        ):
            _grow(column, end)
            column[start:end] = values
        _grow(self._places, int(new.ids.max(initial=0)) + 2)
        self._places[new.ids], self.count = np.arange(start, end) + 1, end

    def remove(self, ids: Ids) -> None:
        """The last rows fill the gaps."""
        ids = np.unique(ids[self.has(ids)])
        gone, end = self._rows(ids), self.count - len(ids)
        gaps, moved = gone[gone < end], np.setdiff1d(np.arange(end, self.count), gone)
        for column in (self._ids, self._marks, self._vectors):
            column[gaps] = column[moved]
        self._places[ids], self._places[self._ids[gaps]], self.count = 0, gaps + 1, end

    def best(self, query: Vectors, count: int, among: Ids | None) -> tuple[Vectors, Ids]:
        """The `count` highest products in order, and their items. -1 pads the ids.

        `among` repeats no id.
        """
        query = np.ascontiguousarray(query, np.float32)
        products, found = np.full(count, -np.inf, np.float32), np.full(count, -1, np.int64)
        self._scanner.set_query(faiss.swig_ptr(query))
        self._scanner.set_list(0, 0.0)
        for ids, vectors in self._parts(among):
            arrays: list[NDArray[Any]] = [vectors.view(np.uint8), ids, products, found]
            self._scanner.scan_codes(len(ids), *map(faiss.swig_ptr, arrays), count)
        order = np.argsort(-products, kind="stable")
        return products[order], found[order]

    def _parts(self, among: Ids | None) -> Iterable[tuple[Ids, NDArray[np.floating]]]:
        if among is None:
            yield self._ids[: self.count], self._vectors[: self.count]
            return
        rows = self._rows(among)
        rows = np.sort(rows[rows >= 0])
        for start in range(0, len(rows), _GATHERED_AT_ONCE):
            part = rows[start : start + _GATHERED_AT_ONCE]
            yield self._ids[part], self._vectors.take(part, 0)

    def _rows(self, ids: Ids) -> NDArray[np.int32]:
        rows: NDArray[np.int32] = self._places.take(ids, mode="clip") - 1
        return rows


def _grow(array: NDArray[Any], length: int) -> None:
    """In place, which the allocator does without a copy. No view may outlive the owner's lock."""
    if len(array) < length:
        array.resize((length + length // 32, *array.shape[1:]), refcheck=False)
