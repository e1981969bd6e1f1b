"""A generation in Milvus, which all processes share. None of them holds its vectors or ids."""

from sqlalchemy import delete, func, select, update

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
        # Two copies of a catalogue share a secret, but not a database.
        url, secret = database.engine.url, database.state().url_secret
        self._name = f"tuwen_{fingerprint(f'{secret} {url.database} {self.made_by}')}"
        self._position = select(SharedIndex.followed).filter_by(name=self._name)
        self.indexes = _indexes(milvus, self._name, space.width)
        self.repair()

    def repair(self) -> None:
        with self._lock, self._database.lock("milvus"):
            known = self._database.scalar(self._position) is not None
            if not (known and all(index.exists() for index in self.indexes.values())):
                with self._database.write() as session:
                    session.execute(delete(SharedIndex).filter_by(name=self._name))
                for index in self.indexes.values():
                    index.drop()
                    index.create()
                with self._database.write() as session:
                    session.add(SharedIndex(name=self._name, model_id=self.space.id, followed=0))
            for index in self.indexes.values():
                index.load()
            self._followed = self._database.scalar(self._position) or 0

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
                raise UnavailableError("index_unavailable", "The index is being built anew.")
            if position != self._followed:  # Another process has been at it.
                self._followed = position
                return 0
            applied, position = self._apply_changes()
            with self._database.write() as session:
                check_lock()
                own = update(SharedIndex).filter_by(name=self._name, followed=self._followed)
                session.execute(own.values(followed=position))
            self._followed = position
            return applied


def drop_unused(database: Database, milvus: Milvus) -> None:
    """The collections of models that are no longer kept."""
    kept = SharedIndex.model_id.in_(select(ModelVersion.id)) | SharedIndex.model_id.in_(BUILT_IN)
    with database.read() as session:
        names = session.scalars(select(SharedIndex.name).where(~kept)).all()
    for name in names:
        for index in _indexes(milvus, name, 0).values():
            index.drop()
        with database.write() as session:
            session.execute(delete(SharedIndex).filter_by(name=name))


def _indexes(milvus: Milvus, name: str, width: int) -> dict[Kind, MilvusIndex]:
    return {kind: MilvusIndex(milvus, f"{name}_{kind}s", width) for kind in KINDS}
