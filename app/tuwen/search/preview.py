"""A generation of a model that is not live, for an admin to try before activating it."""

import logging
import threading
from collections.abc import Callable

from tuwen.search.generation import Generation
from tuwen_models.errors import TuwenError, UnavailableError

WAIT_SECONDS = 10  # of a request, for the build
IDLE_SECONDS = 600

log = logging.getLogger(__name__)


class _Trial:
    def __init__(self, model_id: str) -> None:
        self.model_id = model_id
        self.generation: Generation | None = None
        self.done, self.total = 0, 0
        self.ended, self.asked = threading.Event(), threading.Event()


class Preview:
    """It holds one at a time, and only while it is in use: each takes as much as the live one."""

    def __init__(self, new_generation: Callable[[str], Generation]) -> None:
        self._new_generation = new_generation
        self._trial: _Trial | None = None
        self._choosing = threading.Lock()

    def of(self, model_id: str) -> Generation:
        with self._choosing:
            trial = former = self._trial
            if trial is None or trial.model_id != model_id:
                trial = self._trial = _Trial(model_id)
                threading.Thread(target=self._hold, args=[trial], daemon=True).start()
            if former:
                former.asked.set()  # Its thread wakes, and keeps it or lets it go.
        if trial.ended.wait(WAIT_SECONDS) and trial.generation:
            return trial.generation
        cause = (
            "could not be indexed. See the log"
            if trial.ended.is_set()
            else f"has indexed {trial.done:,} of {trial.total:,} items. Try again in a few seconds"
        )
        raise UnavailableError(
            "not_ready" if trial.ended.is_set() else "indexing", f"The model {model_id} {cause}."
        )

    def _hold(self, trial: _Trial) -> None:
        try:
            trial.generation = self._build(trial)
        except Exception as error:
            unforeseen = not isinstance(error, TuwenError)
            log.error("%s cannot be tried: %s", trial.model_id, error, exc_info=unforeseen)
        trial.ended.set()
        while trial.generation and self._trial is trial and trial.asked.wait(IDLE_SECONDS):
            trial.asked.clear()
        with self._choosing:
            if self._trial is trial:
                self._trial = None

    def _build(self, trial: _Trial) -> Generation | None:
        generation = self._new_generation(trial.model_id)
        trial.total = generation.backlog()
        for applied in generation.follow_all():
            trial.done += applied
            if self._trial is not trial:
                return None
        return generation
