"""Stored backbone features, so that no photo or text passes through a backbone twice."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from tuwen.catalogue.reading import unused_hashes
from tuwen.database import Database, in_chunks
from tuwen.schema import Feature, Item
from tuwen_models.encoders import Encoder, Features
from tuwen_training.features import FeatureCache

# Features that the database does not hold yet, by fingerprint.
Unsaved = dict[str, Features]


def reraise(_key: str, error: Exception) -> None:
    raise error


class FeatureStore(FeatureCache):
    """The database holds the features of items, and the training cache all others."""

    def __init__(
        self, database: Database, training_cache: Path, private: Collection[str] = ()
    ) -> None:
        """The hashes in `private` stay out of the cache, even once their items are deleted."""
        super().__init__(training_cache)
        self._database, self._private = database, private

    def get(self, fingerprint: str, keys: Iterable[str]) -> Features:
        wanted = list(keys)
        stored = self._stored(fingerprint, wanted)
        return stored | super().get(fingerprint, (key for key in wanted if key not in stored))

    def put(self, fingerprint: str, features: Features) -> None:
        with self._database.read() as session:
            others = unused_hashes(session, list(features))
        super().put(fingerprint, {key: features[key] for key in others if key not in self._private})
        if len(others) < len(features):
            with self._database.write() as session:
                save_features(session, {fingerprint: features})

    def find[T](
        self,
        encoder: Encoder[T],
        keys: Iterable[str],
        read: Callable[[str], T],
        failed: Callable[[str, Exception], None] = reraise,
    ) -> tuple[Features, Unsaved]:
        """The features of `keys`: stored, left by a training run, or else encoded now."""
        wanted = list(dict.fromkeys(keys))
        stored = self._stored(encoder.fingerprint, wanted)
        missing = [key for key in wanted if key not in stored]
        new = super().get(encoder.fingerprint, missing)
        new.update(encoder.encode_each([key for key in missing if key not in new], read, failed))
        return stored | new, {encoder.fingerprint: new} if new else {}

    def _stored(self, fingerprint: str, keys: list[str]) -> Features:
        stored: Features = {}
        with self._database.read() as session:
            for chunk in in_chunks(keys):
                rows = session.execute(
                    select(Feature.content_hash, Feature.vector).where(
                        Feature.fingerprint == fingerprint, Feature.content_hash.in_(chunk)
                    )
                )
                stored |= {key: np.frombuffer(vector, "<f4") for key, vector in rows}
        return stored


def save_features(session: Session, unsaved: Unsaved) -> None:
    """Store those whose content is in the catalogue, which may have changed during encoding."""
    for fingerprint, features in unsaved.items():
        for chunk in in_chunks(list(features)):
            stored = select(Feature.content_hash).where(
                Feature.fingerprint == fingerprint, Feature.content_hash.in_(chunk)
            )
            needed = select(Item.content_hash).where(Item.content_hash.in_(chunk)).except_(stored)
            session.add_all(
                Feature(
                    content_hash=key,
                    fingerprint=fingerprint,
                    vector=features[key].astype("<f4").tobytes(),
                )
                for key in session.scalars(needed).all()
            )
