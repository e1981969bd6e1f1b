"""The models that an installation holds, and which one is active for each task."""

import shutil
import threading
from pathlib import Path
from weakref import WeakValueDictionary

from sqlalchemy import select

from tuwen.database import Database
from tuwen.schema import ModelVersion, State
from tuwen_models.answerers import trained_answerer
from tuwen_models.answering import PRETRAINED_VQA, AnyAnswerer
from tuwen_models.blip import pretrained_answerer
from tuwen_models.bundle import Bundle, read_bundle, write_bundle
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
        (trained_answerer if bundle.manifest.task == "vqa" else trained_space)(bundle)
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
        builtin = (
            ModelVersion(id=model_id, task=task, recipe=PRETRAINED, metrics={})
            for model_id, task in ((PRETRAINED, "retrieval"), (PRETRAINED_VQA, "vqa"))
        )
        with self._database.read() as session:
            added = session.scalars(select(ModelVersion).order_by(ModelVersion.created_at))
            return sorted([*builtin, *added], key=lambda version: version.task)

    def task_of(self, model_id: str) -> str:
        for version in self.all():
            if version.id == model_id:
                return version.task
        raise NotFoundError(
            "not_found", f"There is no model {model_id!r}. See `tuwen models list`."
        )

    def active_id(self) -> str:
        """Of the search model."""
        return self._database.state().search_model

    def active_ids(self) -> tuple[str, str]:
        state = self._database.state()
        return state.search_model, state.question_model

    def set_active(self, model_id: str) -> None:
        column = "question_model" if self.task_of(model_id) == "vqa" else "search_model"
        with self._database.write() as session:
            setattr(session.get_one(State, 1), column, model_id)

    def answerer(self, model_id: str) -> AnyAnswerer:
        """Its backbones load on first use."""
        if model_id == PRETRAINED_VQA:
            return pretrained_answerer()
        return trained_answerer(self._bundle(model_id))

    def space(self, model_id: str) -> SharedSpace:
        with self._lock:
            space = self._loaded.get(model_id) or self._open(model_id)
            self._latest = self._loaded[model_id] = space
            return space

    def _open(self, model_id: str) -> SharedSpace:
        if model_id == PRETRAINED:
            return pretrained_space()
        return trained_space(self._bundle(model_id))

    def _bundle(self, model_id: str) -> Bundle:
        self.task_of(model_id)  # Only a known id becomes a path.
        return read_bundle(self._folder / model_id)


def _is_intact(folder: Path) -> bool:
    try:
        read_bundle(folder)
    except InputError:
        return False
    return True
