"""The models that an installation holds, and which one is active for each task."""

import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args
from weakref import WeakValueDictionary

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from tuwen.database import Database
from tuwen.schema import Feature, ModelVersion, State
from tuwen.storage import Storage
from tuwen_models.answering import PRETRAINED_VQA, AnyAnswerer
from tuwen_models.blip import pretrained_answerer
from tuwen_models.bundle import MANIFEST, WEIGHTS, Bundle, read_bundle, read_manifest, write_bundle
from tuwen_models.encoders import fingerprint
from tuwen_models.errors import InputError, NotFoundError
from tuwen_models.spaces import PRETRAINED, SharedSpace, pretrained_space, trained_space
from tuwen_models.trained import Model, trained_answerer, trained_model
from tuwen_models.vgg import VggName, VggPlainImages, trained_identity

BUILT_IN = {PRETRAINED: "retrieval", PRETRAINED_VQA: "vqa"}
# Of the models that retraining made for a task, these stay:
KEPT_ONCE_ACTIVE = 5  # those that were active last
KEPT_NEVER_ACTIVE = 5  # the newest

_COLUMNS = {"retrieval": "search_model", "vqa": "question_model"}


class Versions:
    def __init__(self, database: Database, storage: Storage, folder: Path) -> None:
        """`folder` is the storage's own, or holds this machine's copies of a bucket's bundles."""
        self._database, self._storage, self._folder = database, storage, folder
        # A model stays in memory while a generation uses it or it was the last one asked for.
        self._loaded: WeakValueDictionary[str, SharedSpace] = WeakValueDictionary()
        self._latest: SharedSpace | None = None
        self._lock = threading.Lock()

    def add(
        self, source: Path, job_id: int | None = None, gate: dict[str, Any] | None = None
    ) -> str:
        """Check a bundle and keep a copy. Adding it again repairs the copy."""
        bundle = read_bundle(source)
        trained_model(bundle)
        manifest, copy = bundle.manifest, self._folder / bundle.id
        with self._database.lock("models"):
            if not _is_intact(copy):
                shutil.rmtree(copy, ignore_errors=True)
                write_bundle(copy, manifest, bundle.weights)
            for file in copy.iterdir():
                self._storage.publish(f"models/{bundle.id}/{file.name}", file)
            self._list(bundle, job_id, gate)
        return bundle.id

    def _list(self, bundle: Bundle, job_id: int | None, gate: dict[str, Any] | None) -> None:
        manifest = bundle.manifest
        with self._database.write() as session:
            if version := session.get(ModelVersion, bundle.id):
                version.job_id = version.job_id and job_id  # What a user added stays the user's.
            else:
                version = ModelVersion(id=bundle.id, job_id=job_id, gate=gate)
                version.task, version.recipe = manifest.task, manifest.recipe
                version.metrics = manifest.metrics
                session.add(version)

    def all(self) -> list[ModelVersion]:
        builtin = (
            ModelVersion(id=model_id, task=task, recipe=PRETRAINED, metrics={})
            for model_id, task in BUILT_IN.items()
        )
        with self._database.read() as session:
            added = session.scalars(select(ModelVersion).order_by(ModelVersion.created_at))
            return sorted([*builtin, *added], key=lambda version: version.task)

    def task_of(self, model_id: str) -> str:
        with self._database.read() as session:
            return BUILT_IN.get(model_id) or _version(session, model_id).task

    def expect(self, model_id: str, task: str) -> None:
        if (own := self.task_of(model_id)) != task:
            raise InputError("invalid_request", f"{model_id} is for the task {own}, not {task}.")

    def active_id(self, task: str = "retrieval") -> str:
        with self._database.read() as session:
            return active_in(session, task)

    def active_ids(self) -> set[str]:
        with self._database.read() as session:
            return {active_in(session, task) for task in _COLUMNS}

    def set_active(self, session: Session, model_id: str, job_id: int | None = None) -> str:
        """Returns the model that it replaces."""
        task = BUILT_IN.get(model_id)
        if task is None:
            version = _version(session, model_id)
            latest = session.scalar(select(func.max(ModelVersion.last_activation)))
            task, version.last_activation = version.task, (latest or 0) + 1
        state, previous = session.get_one(State, 1), active_in(session, task)
        setattr(state, _COLUMNS[task], model_id)
        if task == "retrieval":
            state.search_job = job_id
        return previous

    def prune(self, task: str, spare: str) -> None:
        made = select(ModelVersion.id).where(ModelVersion.task == task, ModelVersion.job_id > 0)
        activation = ModelVersion.last_activation
        once = made.where(activation.is_not(None)).order_by(activation.desc())
        never = made.where(activation.is_(None)).order_by(ModelVersion.job_id.desc())
        with self._database.write() as session:
            queries = (once.offset(KEPT_ONCE_ACTIVE), never.offset(KEPT_NEVER_ACTIVE))
            old = {model_id for query in queries for model_id in session.scalars(query)} - {spare}
            papers = made.where(ModelVersion.id.in_(old), ModelVersion.recipe == "paper")
            if own := [each for paper in session.scalars(papers) for each in _own_features(paper)]:
                session.execute(delete(Feature).where(Feature.fingerprint.in_(own)))
            session.execute(delete(ModelVersion).where(ModelVersion.id.in_(old)))
        # Folders go only after the commit, so that every listed model has one.
        with self._database.lock("models"), self._database.read() as session:
            for model_id in old.difference(session.scalars(select(ModelVersion.id))):
                self._storage.remove_folder(f"models/{model_id}")
                shutil.rmtree(self._folder / model_id, ignore_errors=True)

    def seen_by(self, model_id: str) -> set[str]:
        """The content hashes of the photos that a model was trained or validated on."""
        if model_id in BUILT_IN:
            return set()
        manifest = read_manifest(self._path(model_id))
        return {*manifest.trained_on, *manifest.validated_on}

    def model(self, model_id: str) -> Model:
        return (self.answerer if self.task_of(model_id) == "vqa" else self.space)(model_id)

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
        return read_bundle(self._path(model_id))

    def _path(self, model_id: str) -> Path:
        self.task_of(model_id)  # Only a known id becomes a path.
        folder = self._folder / model_id
        for name in (WEIGHTS, MANIFEST):
            if not (folder / name).exists():
                with suppress(FileNotFoundError):  # Reading the bundle says what it lacks.
                    self._storage.local(f"models/{model_id}/{name}", folder / name)
        return folder


def active_in(session: Session, task: str) -> str:
    model_id: str = getattr(session.get_one(State, 1), _COLUMNS[task])
    return model_id


def _version(session: Session, model_id: str) -> ModelVersion:
    if version := session.get(ModelVersion, model_id):
        return version
    raise NotFoundError(
        "not_found",
        f"There is no model {model_id!r}. See `tuwen models list` or GET /v1/admin/models.",
    )


def _is_intact(folder: Path) -> bool:
    try:
        read_bundle(folder)
    except InputError:
        return False
    return True


def _own_features(model_id: str) -> list[str]:
    """A `paper` model is its own text backbone, and may be its own image backbone."""
    starts = (VggPlainImages(name).identity for name in get_args(VggName))
    return [fingerprint(model_id), *(fingerprint(trained_identity(model_id, s)) for s in starts)]
