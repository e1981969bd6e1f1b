"""A generation in this process's memory."""

from pathlib import Path

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from tuwen.catalogue.features import FeatureStore
from tuwen.catalogue.files import PhotoFiles
from tuwen.database import Database
from tuwen.schema import Change, Item, Kind, State
from tuwen.search.generation import CHANGES_AT_ONCE, KINDS, Generation
from tuwen.search.index import VectorIndex
from tuwen.search.matches import item_ids, joined, parsed_ids
from tuwen.search.snapshots import VERSION, restored
from tuwen.search.store import MARK_DIGITS, Ids, Rows, marks_of
from tuwen_models.encoders import fingerprint
from tuwen_models.spaces import SharedSpace


class LocalGeneration(Generation):
    """It starts from a snapshot, or empty, and first adds the items that it lacks."""

    indexes: dict[Kind, VectorIndex]

    def __init__(
        self,
        space: SharedSpace,
        database: Database,
        files: PhotoFiles,
        features: FeatureStore,
        snapshots: Path,
    ) -> None:
        super().__init__(space, database, files, features)
        name = fingerprint(f"{self.made_by} {VERSION}")
        self.snapshots = {kind: snapshots / f"{name}-{kind}s.zip" for kind in KINDS}
        self.indexes = {kind: restored(path, space.width) for kind, path in self.snapshots.items()}
        with database.read() as session:
            self._followed = session.get_one(State, 1).last_change
            self._missing = np.concatenate([self._reconcile(session, kind) for kind in KINDS])

    def check_counts(self) -> None:
        with self._lock, self._database.read() as session:
            later = item_ids(session, Change.item_id, Change.number > self._followed)
            for kind, index in self.indexes.items():
                stored = np.setdiff1d(item_ids(session, Item.id, Item.kind == kind), later)
                indexed = np.setdiff1d(index.accounted_for(), later)
                if not np.array_equal(indexed, stored):
                    lacking, extra = np.setdiff1d(stored, indexed), np.setdiff1d(indexed, stored)
                    raise self._incomplete(kind, len(stored), len(lacking), len(extra))

    def _reconcile(self, session: Session, kind: Kind) -> Ids:
        """Drop what the catalogue no longer holds, and return the items that the index lacks."""
        digits = func.aggregate_strings(func.substr(Item.content_hash, 1, MARK_DIGITS), "")
        listed = session.execute(select(joined(Item.id), digits).filter_by(kind=kind)).one()
        ids, index = parsed_ids(listed[0]), self.indexes[kind]
        current = index.holds(ids, marks_of(listed[1] or ""))
        index.replace(np.setdiff1d(index.ids(), ids[current]), Rows.empty(index.width))
        return ids[~current]

    def _step(self) -> int:
        if not len(missing := self._missing[:CHANGES_AT_ONCE]):
            applied, self._followed = self._apply_changes()
            return applied
        columns = (Item.id.label("item_id"), Item.kind, Item.content_hash, Item.text)
        rows = self._apply(select(*columns).where(Item.id.in_(missing.tolist())))
        self._missing = self._missing[len(missing) :]
        return len(rows)
