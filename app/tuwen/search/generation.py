"""One model's indexes over the catalogue."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image
from sqlalchemy import Executable, func, select
from sqlalchemy.orm import Session

from tuwen.catalogue.features import FeatureStore, save_features
from tuwen.catalogue.files import PhotoFiles
from tuwen.database import Database
from tuwen.schema import Change, Item, Kind, State
from tuwen.search.matches import FilterMatches, item_ids, joined, parsed_ids
from tuwen.search.query_vectors import QueryVectors
from tuwen.search.snapshots import VERSION, restored
from tuwen.search.store import MARK_DIGITS, Ids, Rows, marks_of
from tuwen_models.encoders import Encoder, Features, fingerprint
from tuwen_models.errors import ConflictError
from tuwen_models.spaces import SharedSpace

CHANGES_AT_ONCE = 256
KINDS = (Kind.IMAGE, Kind.CAPTION)
_LAST_CHANGE = select(State.last_change)

T = TypeVar("T")
log = logging.getLogger(__name__)


class Generation:
    """It starts from a snapshot, or empty. `follow` completes it and keeps it current."""

    def __init__(
        self,
        space: SharedSpace,
        database: Database,
        files: PhotoFiles,
        features: FeatureStore,
        snapshots: Path,
    ) -> None:
        self.space, self.queries = space, QueryVectors(space)
        self.matches = FilterMatches()
        self._database, self._files, self._features = database, files, features
        made_by = f"{space.id} {space.images.identity} {space.texts.identity} {VERSION}"
        self.snapshots = {kind: snapshots / f"{fingerprint(made_by)}-{kind}s.zip" for kind in KINDS}
        self.indexes = {kind: restored(path, space.width) for kind, path in self.snapshots.items()}
        with database.read() as session:
            self._followed = session.get_one(State, 1).last_change
            self._missing = np.concatenate([self._reconcile(session, kind) for kind in KINDS])
        self._lock = threading.Lock()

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

    def catch_up(self) -> None:
        """Include every write that has been acknowledged, by any process."""
        with self._database.read() as session:
            self.catch_up_with(session)

    def catch_up_with(self, session: Session) -> None:
        for _ in self.follow(session.connection().scalar(_LAST_CHANGE) or 0):
            pass

    def check_counts(self) -> None:
        """Raise unless it accounts for exactly the catalogue's items, later writes aside."""
        with self._lock, self._database.read() as session:
            later = item_ids(session, Change.item_id, Change.number > self._followed)
            for kind, index in self.indexes.items():
                stored = np.setdiff1d(item_ids(session, Item.id, Item.kind == kind), later)
                indexed = np.setdiff1d(index.accounted_for(), later)
                if not np.array_equal(indexed, stored):
                    lacking, extra = np.setdiff1d(stored, indexed), np.setdiff1d(indexed, stored)
                    raise ConflictError(
                        "index_incomplete",
                        f"The index for {self.space.id} lacks {len(lacking)} of {len(stored)} "
                        f"{kind}s and has {len(extra)} too many, so it is not used. Restore the "
                        "database from a backup.",
                    )

    def photo_features(self, keys: list[str]) -> Features:
        return self._stored(self.space.images, keys, self._pixels)

    def _reconcile(self, session: Session, kind: Kind) -> Ids:
        """Drop what the catalogue no longer holds, and return the items that the index lacks."""
        digits = func.aggregate_strings(func.substr(Item.content_hash, 1, MARK_DIGITS), "")
        listed = session.execute(select(joined(Item.id), digits).filter_by(kind=kind)).one()
        ids, index = parsed_ids(listed[0]), self.indexes[kind]
        current = index.holds(ids, marks_of(listed[1] or ""))
        index.replace(np.setdiff1d(index.ids(), ids[current]), Rows.empty(index.width))
        return ids[~current]

    def _step(self) -> int:
        missing = self._missing[:CHANGES_AT_ONCE]
        content = (Item.content_hash, Item.text)
        query: Executable
        if len(missing):
            wanted = Item.id.in_(missing.tolist())
            query = select(Item.id.label("item_id"), Item.kind, *content).where(wanted)
        else:
            query = (
                select(Change.item_id, Change.kind, *content, Change.number)
                .outerjoin(Item, Item.id == Change.item_id)
                .where(Change.number > self._followed)
                .order_by(Change.number)
                .limit(CHANGES_AT_ONCE)
            )
        with self._database.read() as session:
            rows = session.execute(query).all()
        for kind in KINDS:
            self._apply(kind, [row for row in rows if row.kind == kind])
        if len(missing):
            self._missing = self._missing[len(missing) :]
        elif rows:
            self._followed = rows[-1].number
        return len(rows)

    def _apply(self, kind: Kind, rows: Sequence[Any]) -> None:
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

    def _stored(self, encoder: Encoder[T], keys: list[str], read: Callable[[str], T]) -> Features:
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
