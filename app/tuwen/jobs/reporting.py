"""A running job's progress, log and curves, on their way into its record."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel, Field

from tuwen.jobs.records import Jobs
from tuwen.schema import Job
from tuwen_models.bundle import Curves
from tuwen_models.errors import TuwenError
from tuwen_training.progress import Advance, Reporter

SAVE_SECONDS = 0.5
MAX_LOG_LINES = 1000
MAX_LINE = 2000
MAX_POINTS = 500


class Stage(BaseModel):
    title: str
    done: int = 0
    total: int = 0


class Chart(BaseModel):
    """One network's training. A long run is thinned out evenly."""

    batches: list[int] = Field(description="Where `rate` and `loss` were taken, from 0.")
    rate: list[float]
    loss: list[float]
    restarts: list[int] = Field(description="The batches at which the rate restarts.")
    epochs: list[dict[str, float]] = Field(description="`epoch`, each loss term, `validation`.")
    best_epoch: int

    @classmethod
    def of(cls, curves: Curves) -> Chart:
        batches = _thinned(len(curves.loss))
        return cls(
            batches=list(batches),
            rate=[curves.rate[n] for n in batches],
            loss=[curves.loss[n] for n in batches],
            restarts=curves.restarts,
            epochs=[{"epoch": n + 1} | curves.epochs[n] for n in _thinned(len(curves.epochs))],
            best_epoch=curves.best_epoch,
        )


def _thinned(count: int) -> range:
    return range(0, count, math.ceil(count / MAX_POINTS) or 1)


class JobReporter(Reporter):
    def __init__(self, jobs: Jobs, job: Job) -> None:
        super().__init__(quiet=True)
        self._jobs, self._id = jobs, job.id
        self._log, self._charts, self._progress = list(job.log), dict(job.curves), job.progress
        self._curves: dict[str, Curves] = {}
        self._stage: Stage | None = None
        self._reached, self._until, self._share = 0.0, 1.0, 1.0

    def phase(self, until: float, share: float = 1.0) -> None:
        """Each further bar takes `share` of the progress that is left before `until`."""
        self._until, self._share = until, share

    def note(self, text: str) -> None:
        self._log = [*self._log[1 - MAX_LOG_LINES :], text[:MAX_LINE]]

    def watch(self, title: str, curves: Curves) -> None:
        self._curves = self._curves | {title: curves}

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0) -> Iterator[Advance]:
        stage = self._stage = Stage(title=title, done=done, total=total)
        start, span = self._reached, (self._until - self._reached) * self._share
        self.note(f"{title}: {total - done} of {total} to do.")

        def advance(units: int, status: str) -> None:
            stage.done = min(stage.done + units, total)
            self._progress = max(self._progress, start + span * stage.done / max(total, 1))

        yield advance
        self._reached = start + span

    def save(self) -> bool:
        with suppress(TuwenError):  # The job was cancelled, or the database is busy or full.
            self._jobs.report(self._id, self._fields())
            return True
        return False

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Keep the job's record current, from a thread, so that work never waits for it."""
        left = threading.Event()

        def save_changes() -> None:
            saved, last = None, False
            while not last:
                last = left.wait(SAVE_SECONDS)
                if (fields := self._fields()) != saved and self.save():
                    saved = fields

        thread = threading.Thread(target=save_changes, daemon=True)
        thread.start()
        try:
            yield
        finally:
            left.set()
            thread.join()

    def _fields(self) -> dict[str, Any]:
        charts = {title: Chart.of(each).model_dump() for title, each in self._curves.items()}
        return {
            "progress": self._progress,
            "stage": self._stage.model_dump() if self._stage else None,
            "log": self._log,
            "curves": self._charts | charts,
        }
