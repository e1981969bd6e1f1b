"""The generation that answers, and the thread that keeps it on the active model."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tuwen.database import Database
from tuwen.search.generation import Generation
from tuwen.search.local import LocalGeneration
from tuwen.search.upkeep import keep_up, yield_to_searches
from tuwen_models.errors import OUTAGES, TuwenError, UnavailableError

POLL_SECONDS = 0.25
RETRY_SECONDS, OUTAGE_SECONDS = 15, 1
UPKEEP_SECONDS, UPKEEP_RETRY_SECONDS = 1, 600
REPAIR_SECONDS = 10
BUSY_SECONDS = 1  # after a search

log = logging.getLogger(__name__)


class _UnwantedError(Exception):
    """Another generation has gone live, or the server is stopping."""


class LiveIndex:
    """A new generation is built beside the live one and replaces it in one assignment. A request
    takes `current` once, so no response mixes two models."""

    def __init__(self, database: Database, new_generation: Callable[[str], Generation]) -> None:
        self._database, self._new_generation = database, new_generation
        self.generation: Generation | None = None
        self.ready = threading.Event()
        self.problem: str | None = None  # why the last refresh failed
        self.cut_off = False  # from the database
        self._busy_until = 0.0
        self._stopping = threading.Event()
        # Daemons, because a download cannot be interrupted and must not hold up Ctrl-C.
        self._threads = [
            threading.Thread(target=target, name="index", daemon=True)
            for target in (self._run, self._keep_up)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(timeout=2)

    def current(self) -> Generation:
        if self.generation is None:
            why = self.problem or "The model is loading. Try again in a few seconds."
            raise UnavailableError("not_ready", why)
        self._busy_until = time.monotonic() + BUSY_SECONDS
        return self.generation

    def refresh(self) -> None:
        """Catch up on writes, and switch if another model has been activated."""
        state = self._database.state()
        generation = self.generation
        if generation is None or generation.space.id != state.search_model:
            generation = self._new_generation(state.search_model)
            generation.space.load()
        began = time.monotonic()
        for _ in generation.follow(state.last_change):
            # Beside a live generation that is in use, a build rests for as long as it works.
            yielding = generation is not self.generation and began < self._busy_until
            rest = (time.monotonic() - began) * yielding
            if self._stopping.wait(rest) or self._outdated(generation):
                return
            began = time.monotonic()
        if generation is not self.generation:
            generation.catch_up()  # On what was written during the build, or a search would.
            if self.generation:
                generation.check_counts()
            if self._outdated(generation):
                return
            self.generation = generation
            log.info("Searching with the model %s", generation.space.id)
            self.ready.set()

    def _outdated(self, generation: Generation) -> bool:
        """Another model was activated during the build, perhaps to undo this one."""
        return self._database.state().search_model != generation.space.id

    def _keep_up(self) -> None:
        yield_to_searches()
        while not self._stopping.wait(UPKEEP_SECONDS):
            try:
                self._keep_up_once()
            except _UnwantedError:
                pass
            except Exception:
                log.exception("An index could not be partitioned. Search goes on as before.")
                self._stopping.wait(UPKEEP_RETRY_SECONDS)

    def _keep_up_once(self) -> None:
        def check_wanted() -> None:
            if self._stopping.is_set() or generation is not self.generation:
                raise _UnwantedError

        generation = self.generation
        if isinstance(generation, LocalGeneration):
            keep_up(generation, check_wanted)
        elif generation:
            with suppress(UnavailableError):
                generation.repair()
            self._stopping.wait(REPAIR_SECONDS)

    def _run(self) -> None:
        delay = 0.0
        while not self._stopping.wait(delay):
            delay = RETRY_SECONDS
            try:
                self.refresh()
                delay, self.problem, self.cut_off = POLL_SECONDS, None, False
            except TuwenError as error:
                # Anyone can read this on /readyz, and a bundle's error names a path.
                public = isinstance(error, UnavailableError)
                self.cut_off = error.code == "database_unavailable"
                delay = OUTAGE_SECONDS if error.code in OUTAGES else delay
                self.problem = str(error) if public else "The model did not load. See the log."
                log.error("%s Trying again in %d s.", error, delay)
            except Exception:
                self.problem = "The index could not be built. See the log."
                log.exception("The index could not be updated. Trying again in %d s.", delay)
