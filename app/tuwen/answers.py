"""Questions about a photo, put to the active model."""

import logging
import threading
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache, cached

from tuwen.catalogue.files import PhotoFiles
from tuwen.catalogue.reading import get_item
from tuwen.database import Database
from tuwen.schema import Kind
from tuwen.search.query_vectors import forget
from tuwen.versions import Versions
from tuwen_models.answering import AnyAnswerer, Reply
from tuwen_models.disk import content_hash
from tuwen_models.encoders import RegionEncoder, Regions
from tuwen_models.errors import TuwenError, UnavailableError

# With BLIP, a photo's regions take 0.9 MB, and the rest of its shared work 21 to 43 MB.
PHOTOS_ENCODED = 256
PHOTOS_SEEN = 8
# A waiting question holds a request thread, and searches need those too.
MAX_WAITING = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answered:
    reply: Reply
    model: str
    warnings: list[str]


class Answers:
    """The first question loads the model."""

    def __init__(self, database: Database, files: PhotoFiles, versions: Versions) -> None:
        self._database, self._files, self._versions = database, files, versions
        self._waiting = threading.Semaphore(MAX_WAITING)
        # The active model, and one that an admin compares it with.
        self._opened = cached(LRUCache(2), condition=threading.Condition())(self._open)

        @cached(
            LRUCache(PHOTOS_ENCODED),
            key=lambda images, key, _: (images.fingerprint, key),
            condition=threading.Condition(),
        )
        def regions(images: RegionEncoder, _key: str, read: Callable[[], bytes]) -> Regions:
            return images.regions(images.decode(read()))

        @cached(
            LRUCache(PHOTOS_SEEN),
            key=lambda model, key, _: (model.id, key),
            condition=threading.Condition(),
        )
        def look(model: AnyAnswerer, key: str, read: Callable[[], bytes]) -> Any:
            return model.look(regions(model.images, key, read))

        self._regions, self._look = regions, look

    def forget(self, keys: Container[str]) -> None:
        for memory in (self._regions, self._look):
            forget(memory, lambda own: own[1] in keys)

    def about(self, photo: bytes | int, question: str, model_id: str | None = None) -> Answered:
        """`photo` is a file, or a stored photo's id. By default, the active model answers."""
        if model_id:
            self._versions.expect(model_id, "vqa")
        model_id = model_id or self._database.state().question_model
        if isinstance(photo, bytes):
            return self._answer(model_id, content_hash(photo), lambda: photo, question)
        with self._database.read() as session:
            key = get_item(session, Kind.IMAGE, photo).content_hash
        return self._answer(model_id, key, lambda: self._files.original(key), question)

    def _answer(
        self, model_id: str, key: str, read: Callable[[], bytes], question: str
    ) -> Answered:
        if not self._waiting.acquire(blocking=False):
            raise UnavailableError(
                "busy", f"{MAX_WAITING} questions are waiting already. Try again in a few seconds."
            )
        try:
            model = self._opened(model_id)
            warnings = model.review(question)
            reply = model.ask(self._look(model, key, read), [question])[0]
            return Answered(reply, model.id, warnings)
        finally:
            self._waiting.release()

    def _open(self, model_id: str) -> AnyAnswerer:
        try:
            return self._versions.answerer(model_id)
        except TuwenError as error:
            log.error("%s", error)  # It names a path, which a `search` key must not see.
            raise UnavailableError(
                "not_ready", "The model for questions did not load. See the log."
            ) from None
