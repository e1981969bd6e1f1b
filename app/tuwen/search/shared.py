"""A generation in Milvus, which all processes share. None of them holds its vectors or ids."""

import uuid

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from tuwen.catalogue.features import FeatureStore
from tuwen.catalogue.files import PhotoFiles
from tuwen.database import Database
from tuwen.schema import Item, Kind, ModelVersion, SharedIndex, State
from tuwen.search.generation import KINDS, Generation
from tuwen.search.milvus import Milvus, MilvusIndex
from tuwen.versions import BUILT_IN
from tuwen_models.encoders import fingerprint
from tuwen_models.errors import UnavailableError
from tuwen_models.spaces import SharedSpace

MOST_BEHIND = 50_000  # changes that a search waits for


class SharedGeneration(Generation):
    """The change log has an entry for every item, so following it from its start fills an index.

    Processes take turns at that, and the database records how far they have got.
    """

    indexes: dict[Kind, MilvusIndex]

    def __init__(
        self,
        space: SharedSpace,
        database: Database,
        files: PhotoFiles,
        features: FeatureStore,
        milvus: Milvus,
    ) -> None:
        super().__init__(space, database, files, features)
        self._milvus, self._name = milvus, fingerprint(self.made_by)
        self._position = select(SharedIndex.followed).filter_by(name=self._name)
        self.repair()

    def repair(self) -> None:
        with self._database.lock(self._name):
            with self._database.read() as session:
                own = session.get(SharedIndex, self._name)
            # At random, because copies of a catalogue may share a Milvus.
            prefix = own.prefix if own else f"tuwen_{uuid.uuid4().hex}"
            indexes = _indexes(self._milvus, prefix, self.space.width)
            if lost := [index for index in indexes.values() if not index.exists()]:
                with self._database.write() as session:
                    session.merge(
                        SharedIndex(
                            name=self._name, prefix=prefix, model_id=self.space.id, followed=0
                        )
                    )
            for index in indexes.values():
                if index in lost:
                    index.create()
                index.load()
            self.indexes, self._followed = indexes, self._database.scalar(self._position) or 0

    def catch_up_with(self, session: Session) -> None:
        """Another process may have started them over."""
        position = session.scalar(self._position) or 0
        if session.get_one(State, 1).last_change - position > MOST_BEHIND:
            raise _filling()
        self._followed = min(self._followed, position)
        super().catch_up_with(session)

    def check_counts(self) -> None:
        """By numbers alone, and only if no write has come since it caught up."""
        with self._database.lock(self._name), self._database.read() as session:
            if session.scalar(self._position) == session.get_one(State, 1).last_change:
                for kind, index in self.indexes.items():
                    stored = session.scalars(select(func.count()).where(Item.kind == kind)).one()
                    if gap := stored - len(index) - index.count_left_out():
                        raise self._incomplete(kind, stored, max(gap, 0), max(-gap, 0))

    def _step(self) -> int:
        with self._database.lock(self._name) as check_lock:
            position = self._database.scalar(self._position)
            if position is None:
                raise _filling()
            if position != self._followed:  # Another process has been at it.
                self._followed = position
                return 0
            applied, reached = self._apply_changes()
            with self._database.engines.writer.begin() as connection:  # Not in the writers' line.
                check_lock()
                own = update(SharedIndex).filter_by(name=self._name, followed=position)
                connection.execute(own.values(followed=reached))
            self._followed = reached
            return applied


def _filling() -> UnavailableError:
    return UnavailableError("index_unavailable", "The index in Milvus is being filled. Try again.")


def drop_unused(database: Database, milvus: Milvus) -> None:
    """The collections of models that are no longer kept."""
    kept = SharedIndex.model_id.in_(select(ModelVersion.id)) | SharedIndex.model_id.in_(BUILT_IN)
    with database.read() as session:
        prefixes = session.scalars(select(SharedIndex.prefix).where(~kept)).all()
    for prefix in prefixes:
        for index in _indexes(milvus, prefix, 0).values():
            index.drop()
        with database.write() as session:
            session.execute(delete(SharedIndex).filter_by(prefix=prefix))


def _indexes(milvus: Milvus, prefix: str, width: int) -> dict[Kind, MilvusIndex]:
    return {kind: MilvusIndex(milvus, f"{prefix}_{kind}s", width) for kind in KINDS}
