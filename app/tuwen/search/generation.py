"""One model's indexes over the catalogue."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from PIL import Image
from sqlalchemy import func, select

from tuwen.catalogue.features import FeatureStore, save_features
from tuwen.catalogue.files import PhotoFiles
from tuwen.database import Database
from tuwen.schema import Change, Item, Kind
from tuwen.search.index import VectorIndex
from tuwen_models.encoders import Encoder, Features, Vectors
from tuwen_models.errors import ConflictError
from tuwen_models.images import decode
from tuwen_models.spaces import SharedSpace

CHANGES_AT_ONCE = 256

T = TypeVar("T")
log = logging.getLogger(__name__)


class Generation:
    """It starts empty. Following the change log both builds it and keeps it current."""

    def __init__(
        self, space: SharedSpace, database: Database, files: PhotoFiles, features: FeatureStore
    ) -> None:
        self.space = space
        self.indexes = {kind: VectorIndex(space.width) for kind in (Kind.IMAGE, Kind.CAPTION)}
        self._database, self._files, self._features = database, files, features
        self._followed = 0
        self._lock = threading.Lock()

    def backlog(self) -> int:
        with self._database.read() as session:
            return session.scalars(select(func.count()).where(Change.number > self._followed)).one()

    def follow(self, until: int) -> Iterator[int]:
        """Apply the log up to the change `until`, yielding the number of entries in each step."""
        while self._followed < until:
            with self._lock:
                applied = self._step()
            yield applied

    def catch_up(self) -> None:
        """Include every write that has been acknowledged, by any process."""
        for _ in self.follow(self._database.state().last_change):
            pass

    def check_counts(self) -> None:
        """Raise unless it accounts for exactly the catalogue's items, later writes aside."""
        with self._lock, self._database.read() as session:
            later = set(
                session.scalars(select(Change.item_id).where(Change.number > self._followed))
            )
            for kind, index in self.indexes.items():
                stored = set(session.scalars(select(Item.id).filter_by(kind=kind))) - later
                if (indexed := index.accounted_for() - later) != stored:
                    raise ConflictError(
                        "index_incomplete",
                        f"The index for {self.space.id} lacks {len(stored - indexed)} of "
                        f"{len(stored)} {kind}s and has {len(indexed - stored)} too many, so it "
                        "is not used. Restore the database from a backup.",
                    )

    def photo_features(self, keys: list[str]) -> Features:
        return self._stored(self.space.images, keys, self._pixels)

    def _step(self) -> int:
        with self._database.read() as session:
            rows = session.execute(
                select(Change.number, Change.kind, Change.item_id, Item.content_hash, Item.text)
                .outerjoin(Item, Item.id == Change.item_id)
                .where(Change.number > self._followed)
                .order_by(Change.number)
                .limit(CHANGES_AT_ONCE)
            ).all()
        photos = [row for row in rows if row.kind == Kind.IMAGE]
        features = self.photo_features([row.content_hash for row in photos if row.content_hash])
        self._apply(Kind.IMAGE, photos, features, self.space.embed_images)

        captions = [row for row in rows if row.kind == Kind.CAPTION]
        texts = {row.content_hash: row.text for row in captions if row.content_hash}
        features = self._stored(self.space.texts, list(texts), texts.__getitem__)
        self._apply(Kind.CAPTION, captions, features, self.space.embed_texts)
        if rows:
            self._followed = rows[-1].number
        return len(rows)

    def _apply(
        self,
        kind: Kind,
        rows: Sequence[Any],
        features: Features,
        embed: Callable[[Vectors], Vectors],
    ) -> None:
        present = [row for row in rows if row.content_hash]
        vectors = np.full((len(present), self.space.width), np.nan, np.float32)
        if known := [n for n, row in enumerate(present) if row.content_hash in features]:
            vectors[known] = embed(np.array([features[present[n].content_hash] for n in known]))
        stale, ids = [row.item_id for row in rows], [row.item_id for row in present]
        self.indexes[kind].replace(stale, ids, vectors)

    def _stored(self, encoder: Encoder[T], keys: list[str], read: Callable[[str], T]) -> Features:
        """Features are missing only for items that were written under another backbone."""
        features, unsaved = self._features.find(encoder, keys, read, _log_failure)
        if unsaved:
            with self._database.write() as session:
                save_features(session, unsaved)
        return features

    def _pixels(self, key: str) -> Image.Image:
        return decode(self._files.original(key)).pixels


def _log_failure(key: str, error: Exception) -> None:
    log.warning("The photo with the content hash %s is left out of the index: %s", key, error)
