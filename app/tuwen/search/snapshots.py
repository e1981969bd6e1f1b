"""A large index in one file, which spares a restart the reading of features and the training.

It is a zip of arrays, whose checksums show damage. Each vector is stored with its item's id and
mark, so the file can be reconciled with any state of the catalogue.
"""

import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from tuwen.search.index import VectorIndex
from tuwen.search.partition import Partition
from tuwen.search.store import Ids, Rows

# Part of a file's name: raise it when the arrays or the form of the partition change.
VERSION = 1

log = logging.getLogger(__name__)


class SnapshotWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._parts = archive, 0

    def add_rows(self, rows: Rows) -> None:
        for column in fields(Rows):
            self._write(f"{column.name}-{self._parts}", getattr(rows, column.name))
        self._parts += 1

    def finish(self, partition: Partition | None) -> None:
        self._write("parts", np.array(self._parts))
        for name, array in (partition.arrays() if partition else {}).items():
            self._write(name, array)

    def _write(self, name: str, array: NDArray[Any]) -> None:
        with self._archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.save(member, array)


@contextmanager
def writing(path: Path) -> Iterator[SnapshotWriter]:
    """`path` changes only if the block ends well."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    partial = path.with_name(".partial")
    with FileLock(path.with_name(".lock")):
        try:
            with zipfile.ZipFile(partial, "w") as archive:
                yield SnapshotWriter(archive)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def restored(path: Path, width: int) -> VectorIndex:
    """The index as it was saved, or else an empty one."""
    try:
        return _read(path, width)
    except FileNotFoundError:
        pass
    except Exception as error:  # On a damaged file, a reader may raise anything.
        log.warning("The snapshot %s is damaged (%s), so the index is built anew.", path, error)
    return VectorIndex(width)


def _read(path: Path, width: int) -> VectorIndex:
    index, nothing = VectorIndex(width), np.zeros(0, np.int64)
    with np.load(path) as arrays:
        ids: list[Ids] = []
        marks = []
        for part in range(int(arrays["parts"])):
            rows = Rows(*(arrays[f"{column.name}-{part}"] for column in fields(Rows)))
            index.replace(nothing, rows)
            ids.append(rows.ids)
            marks.append(rows.marks)
        partition = Partition.restored(arrays, np.concatenate(ids)) if "codes" in arrays else None
    index.settle(partition, np.concatenate(ids), np.concatenate(marks))
    return index
