"""Removing the files and cached copies of content that no item uses.

A delete lists them in its own transaction, so a crash cannot leave them behind. Files are never
removed merely because the database lacks them: it might be the wrong database.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import delete, select

from tuwen.catalogue.files import PhotoFiles
from tuwen.catalogue.reading import unused_hashes
from tuwen.database import Database, in_chunks
from tuwen.schema import Discard, Job, JobKind, JobState
from tuwen.settings import Settings
from tuwen_models.errors import TuwenError, UnavailableError
from tuwen_training.features import forget

SWEEP_SECONDS = 10
_RETRAINING = select(Job.id).filter_by(kind=JobKind.RETRAIN, state=JobState.RUNNING).limit(1)

log = logging.getLogger(__name__)


class Discards:
    def __init__(
        self,
        database: Database,
        files: PhotoFiles,
        settings: Settings,
        forget_in_memory: Callable[[set[str]], None],
    ) -> None:
        self._database, self._files, self._forget_in_memory = database, files, forget_in_memory
        self._caches = settings.feature_cache, settings.region_cache

    def sweep(self, keys: Sequence[str]) -> None:
        """A running retrain reads the caches, so their turn comes after it."""
        try:
            for chunk in in_chunks(keys):
                self._files.has_original(chunk[0])  # If storage hangs, no writer waits for it.
                # Under the write lock, where no new item can take up a file that is about to go.
                with self._database.write() as session:
                    unused = unused_hashes(session, list(chunk))
                    self._forget_in_memory(set(unused))
                    for key in unused:
                        self._files.remove(key)
                    if not session.scalar(_RETRAINING):
                        for key in unused:
                            for cache in self._caches:
                                forget(cache, key)
                        session.execute(delete(Discard).where(Discard.content_hash.in_(chunk)))
        except (TuwenError, OSError) as error:  # The delete itself has succeeded.
            log.error("Deleted items' files are still there, and will be tried again: %s", error)

    @contextmanager
    def on_failure(self, keys: list[str]) -> Iterator[None]:
        """Remove the new files of a write that fails."""
        try:
            yield
        except Exception:
            if written := [key for key in keys if self._files.has_original(key)]:
                self.sweep(written)
            raise

    @contextmanager
    def sweeping(self) -> Iterator[None]:
        """Meanwhile a thread takes up what a crash or a retrain has left."""
        left = threading.Event()

        def run() -> None:
            while not left.is_set():
                try:
                    self.sweep_listed()
                except UnavailableError:
                    pass  # It is in the log.
                except Exception:
                    log.exception("Deleted items' files could not be listed.")
                left.wait(SWEEP_SECONDS)

        threading.Thread(target=run, name="discards", daemon=True).start()
        try:
            yield
        finally:
            left.set()

    def sweep_listed(self) -> None:
        with self._database.read() as session:
            listed = session.scalars(select(Discard.content_hash)).all()
            if session.scalar(_RETRAINING):
                listed = [key for key in listed if self._files.has_original(key)]
        self.sweep(listed)
