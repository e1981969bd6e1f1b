"""One model's indexes over the catalogue."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from PIL import Image
from sqlalchemy import Executable, func, select
from sqlalchemy.orm import Session

from tuwen.catalogue.features import FeatureStore, save_features
from tuwen.catalogue.files import PhotoFiles
from tuwen.database import Database
from tuwen.schema import Change, Item, Kind, State
from tuwen.search.matches import FilterMatches
from tuwen.search.query_vectors import QueryVectors
from tuwen.search.ranking import Index
from tuwen.search.store import MARK_DIGITS, Ids, Rows, marks_of
from tuwen_models.encoders import Encoder, Features
from tuwen_models.errors import ConflictError
from tuwen_models.spaces import SharedSpace

CHANGES_AT_ONCE = 256
KINDS = (Kind.IMAGE, Kind.CAPTION)
_LAST_CHANGE = select(State.last_change)

log = logging.getLogger(__name__)


class Generation(ABC):
    """`follow` completes its indexes, and keeps them current."""

    indexes: Mapping[Kind, Index]

    def __init__(
        self, space: SharedSpace, database: Database, files: PhotoFiles, features: FeatureStore
    ) -> None:
        self.space, self.queries = space, QueryVectors(space)
        self.matches = FilterMatches()
        self.made_by = f"{space.id} {space.images.identity} {space.texts.identity}"
        self._database, self._files, self._features = database, files, features
        self._followed = 0  # the last change that the indexes hold
        self._missing: Ids = np.zeros(0, np.int64)  # earlier items that they lack
        self._lock = threading.Lock()

    def repair(self) -> None:  # noqa: B027
        """Called now and then, to start over if what holds the indexes has lost them."""

    def backlog(self) -> int:
        with self._database.read() as session:
            later = session.scalars(select(func.count()).where(Change.number > self._followed))
            return len(self._missing) + later.one()

    def follow(self, until: int) -> Iterator[int]:
        """Apply the log up to the change `until`, yielding the number of entries in each step."""
        while len(self._missing) or self._followed < until:
            with self._lock:
                applied = self._step()
            yield applied

    def follow_all(self) -> Iterator[int]:
        return self.follow(self._database.state().last_change)

    def catch_up(self) -> None:
        """Include every write that has been acknowledged, by any process."""
        for _ in self.follow_all():
            pass

    def catch_up_with(self, session: Session) -> None:
        for _ in self.follow(session.connection().scalar(_LAST_CHANGE) or 0):
            pass

    @abstractmethod
    def check_counts(self) -> None:
        """Raise unless it accounts for exactly the catalogue's items, later writes aside."""

    def photo_features(self, keys: list[str]) -> Features:
        return self._stored(self.space.images, keys, self._pixels)

    @abstractmethod
    def _step(self) -> int: ...

    def _incomplete(self, kind: Kind, stored: int, lacking: int, extra: int) -> ConflictError:
        return ConflictError(
            "index_incomplete",
            f"The index for {self.space.id} lacks {lacking} of {stored} {kind}s and has {extra} "
            "too many, so it is not used. Restore the database from a backup or, with Milvus, "
            "drop its collections.",
        )

    def _apply_changes(self) -> tuple[int, int]:
        """The next ones. Returns how many they were, and the last one's number."""
        rows = self._apply(
            select(Change.item_id, Change.kind, Item.content_hash, Item.text, Change.number)
            .outerjoin(Item, Item.id == Change.item_id)
            .where(Change.number > self._followed)
            .order_by(Change.number)
            .limit(CHANGES_AT_ONCE)
        )
        return len(rows), rows[-1].number if rows else self._followed

    def _apply(self, query: Executable) -> Sequence[Any]:
        with self._database.read() as session:
            rows = session.execute(query).all()
        for kind in KINDS:
            self._apply_rows(kind, [row for row in rows if row.kind == kind])
        return rows

    def _apply_rows(self, kind: Kind, rows: Sequence[Any]) -> None:
        if not rows:
            return
        index, space = self.indexes[kind], self.space
        deleted = np.array([row.item_id for row in rows if not row.content_hash], np.int64)
        present = [row for row in rows if row.content_hash]
        ids = np.array([row.item_id for row in present], np.int64)
        marks = marks_of("".join(row.content_hash[:MARK_DIGITS] for row in present))
        changed = ~index.holds(ids, marks)  # New labels or metadata leave a vector as it is.
        keys = [row.content_hash for row in compress(present, changed)]
        if kind == Kind.IMAGE:
            features, embed = self.photo_features(keys), space.embed_images
        else:
            texts = {row.content_hash: row.text for row in present}
            features, embed = self._stored(space.texts, keys, texts.__getitem__), space.embed_texts
        vectors = np.full((len(keys), space.width), np.nan, np.float32)
        if known := [n for n, key in enumerate(keys) if key in features]:
            vectors[known] = embed(np.array([features[keys[n]] for n in known]))
        index.replace(deleted, Rows(ids[changed], marks[changed], vectors))

    def _stored[T](
        self, encoder: Encoder[T], keys: list[str], read: Callable[[str], T]
    ) -> Features:
        """Features are missing only for items that were written under another backbone."""
        features, unsaved = self._features.find(encoder, keys, read, _log_failure)
        if unsaved:
            with self._database.write() as session:
                save_features(session, unsaved)
        return features

    def _pixels(self, key: str) -> Image.Image:
        return self.space.images.decode(self._files.original(key))


def _log_failure(key: str, error: Exception) -> None:
    log.warning("The photo with the content hash %s is left out of the index: %s", key, error)
