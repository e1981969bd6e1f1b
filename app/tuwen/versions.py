"""The search models that an installation holds, and which one is active."""

import shutil
import threading
from pathlib import Path
from weakref import WeakValueDictionary

from sqlalchemy import select

from tuwen.database import Database
from tuwen.schema import ModelVersion, State
from tuwen_models.bundle import read_bundle, write_bundle
from tuwen_models.errors import InputError, NotFoundError
from tuwen_models.spaces import PRETRAINED, SharedSpace, pretrained_space, trained_space


class Versions:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder
        # A model stays in memory while a generation uses it or it was the last one asked for.
        self._loaded: WeakValueDictionary[str, SharedSpace] = WeakValueDictionary()
        self._latest: SharedSpace | None = None
        self._lock = threading.Lock()

    def add(self, source: Path) -> str:
        """Check a bundle and keep a copy. Adding it again repairs the copy."""
        bundle = read_bundle(source)
        trained_space(bundle)
        manifest, copy = bundle.manifest, self._folder / bundle.id
        with self._database.write() as session:
            if not _is_intact(copy):
                shutil.rmtree(copy, ignore_errors=True)
                write_bundle(copy, manifest, bundle.weights)
            version = ModelVersion(
                id=bundle.id, task=manifest.task, recipe=manifest.recipe, metrics=manifest.metrics
            )
            session.merge(version)
        return bundle.id

    def all(self) -> list[ModelVersion]:
        builtin = ModelVersion(id=PRETRAINED, task="retrieval", recipe=PRETRAINED, metrics={})
        with self._database.read() as session:
            added = session.scalars(select(ModelVersion).order_by(ModelVersion.created_at))
            return [builtin, *added]

    def active_id(self) -> str:
        return self._database.state().search_model

    def set_active(self, model_id: str) -> None:
        with self._database.write() as session:
            session.get_one(State, 1).search_model = model_id

    def space(self, model_id: str) -> SharedSpace:
        with self._lock:
            space = self._loaded.get(model_id) or self._open(model_id)
            self._latest = self._loaded[model_id] = space
            return space

    def _open(self, model_id: str) -> SharedSpace:
        if model_id == PRETRAINED:
            return pretrained_space()
        if model_id not in [version.id for version in self.all()]:
            raise NotFoundError(
                "not_found", f"There is no model {model_id!r}. See `tuwen models list`."
            )
        return trained_space(read_bundle(self._folder / model_id))


def _is_intact(folder: Path) -> bool:
    try:
        read_bundle(folder)
    except InputError:
        return False
    return True
