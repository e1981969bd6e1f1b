"""Questions about a photo, put to the active model."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from tuwen.catalogue.files import PhotoFiles, Upload
from tuwen.catalogue.reading import get_item
from tuwen.database import Database
from tuwen.schema import Kind
from tuwen.versions import Versions
from tuwen_models.answering import AnyAnswerer, Reply
from tuwen_models.encoders import Regions
from tuwen_models.errors import TuwenError, UnavailableError

# With BLIP, a photo's regions take 0.9 MB, and the rest of its shared work 21 to 43 MB.
PHOTOS_ENCODED = 256
PHOTOS_SEEN = 4
# A waiting question holds a request thread, and searches need those too.
MAX_WAITING = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answered:
    reply: Reply
    model: str
    warnings: list[str]


class Answers:
    """The first question loads the model. Questions take turns, as one fills the cores."""

    def __init__(self, database: Database, files: PhotoFiles, versions: Versions) -> None:
        self._database, self._files, self._versions = database, files, versions
        self._model: AnyAnswerer | None = None
        self._regions: LRUCache[tuple[str, str], Regions] = LRUCache(PHOTOS_ENCODED)
        self._seen: LRUCache[tuple[str, str], Any] = LRUCache(PHOTOS_SEEN)
        self._turn, self._waiting = threading.Lock(), threading.Semaphore(MAX_WAITING)

    def about_upload(self, data: bytes, question: str) -> Answered:
        upload = Upload(data)
        return self._answer(upload.hash, lambda: upload, question)

    def about_stored_photo(self, image_id: int, question: str) -> Answered:
        with self._database.read() as session:
            key = get_item(session, Kind.IMAGE, image_id).content_hash
        return self._answer(key, lambda: Upload(self._files.original(key)), question)

    def _answer(self, key: str, read: Callable[[], Upload], question: str) -> Answered:
        if not self._waiting.acquire(blocking=False):
            raise UnavailableError(
                "busy", f"{MAX_WAITING} questions are waiting already. Try again in a few seconds."
            )
        try:
            with self._turn:
                model = self._active()
                warnings = model.review(question)
                reply = model.ask(self._look(model, key, read), [question])[0]
                return Answered(reply, model.id, warnings)
        finally:
            self._waiting.release()

    def _active(self) -> AnyAnswerer:
        model_id = self._database.state().question_model
        if self._model is None or self._model.id != model_id:
            try:
                self._model = self._versions.answerer(model_id)
            except TuwenError as error:
                log.error("%s", error)  # It names a path, which a `search` key must not see.
                raise UnavailableError(
                    "not_ready", "The model for questions did not load. See the log."
                ) from None
        return self._model

    def _look(self, model: AnyAnswerer, key: str, read: Callable[[], Upload]) -> Any:
        encoded, seen = (model.images.fingerprint, key), (model.id, key)
        if seen not in self._seen:
            if encoded not in self._regions:
                self._regions[encoded] = model.images.regions(read().photo.pixels)
            self._seen[seen] = model.look(self._regions[encoded])
        return self._seen[seen]
