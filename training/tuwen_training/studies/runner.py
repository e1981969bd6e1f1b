"""Tunes each arm, runs it on fresh seeds, and keeps every run so that none is done twice."""

import json
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from tuwen_models.disk import content_hash, write_atomically
from tuwen_models.errors import InputError
from tuwen_training.progress import Reporter
from tuwen_training.studies.plan import Arm, Outcome, Settings, Study

TUNING_SEED = 1_000_000  # Not among the compared ones, where the choice would flatter a run.


class Record(Outcome):
    settings: Settings
    seconds: float


class ArmResult(BaseModel):
    name: str
    chosen: Settings
    tuning: list[Record]
    runs: list[Record]


class ComparisonResult(BaseModel):
    title: str
    figure: str
    arms: list[ArmResult]


class Runner:
    """Several processes may share one folder, and then share the runs between them."""

    def __init__(self, study: Study, folder: Path, reporter: Reporter) -> None:
        self._study, self._folder, self._reporter = study, folder / "runs", reporter
        self._folder.mkdir(parents=True, exist_ok=True)

    def results(self, seeds: int) -> list[ComparisonResult]:
        comparisons = self._study.comparisons()
        arms = [arm for comparison in comparisons for arm in comparison.arms]
        self._take_free("Tuning", [each for arm in arms for each in _tuning(arm)])
        self._take_free("Run", [each for arm in arms for each in self._compared(arm, seeds)])
        return [
            ComparisonResult(
                title=each.title,
                figure=each.figure,
                arms=[self._result(arm, seeds) for arm in each.arms],
            )
            for each in comparisons
        ]

    def _result(self, arm: Arm, seeds: int) -> ArmResult:
        return ArmResult(
            name=arm.name,
            chosen=self._chosen(arm),
            tuning=[self._record(each) for each in _tuning(arm)],
            runs=[self._record(each) for each in self._compared(arm, seeds)],
        )

    def _chosen(self, arm: Arm) -> Settings:
        scores = [self._record(each).validation or 0 for each in _tuning(arm)]
        return arm.candidates[scores.index(max(scores))] if scores else {}

    def _compared(self, arm: Arm, seeds: int) -> list[Settings]:
        return [arm.settings | self._chosen(arm) | {"seed": seed} for seed in range(seeds)]

    def _take_free(self, title: str, runs: Iterable[Settings]) -> None:
        distinct = {self._path(each): each for each in runs}
        for number, (path, settings) in enumerate(distinct.items(), start=1):
            if not path.exists():
                with suppress(Timeout):
                    record = self._record(settings, wait=False)
                    self._reporter.note(
                        f"{title} {number} of {len(distinct)}, {record.seconds:.0f} s: {settings}"
                    )

    def _record(self, settings: Settings, wait: bool = True) -> Record:
        path = self._path(settings)
        with FileLock(path.with_suffix(".lock"), blocking=wait):
            if not path.exists():
                (scratch := path.with_suffix("")).mkdir(exist_ok=True)
                # A bundle means that the run was stopped while it was being scored.
                shutil.rmtree(scratch / "bundle", ignore_errors=True)
                began = time.monotonic()
                try:
                    outcome = self._study.run(settings, scratch)
                except InputError as error:
                    if error.code != "diverged":
                        raise
                    outcome = Outcome()
                seconds = time.monotonic() - began
                record = Record(**outcome.model_dump(), settings=settings, seconds=seconds)
                write_atomically(path, record.model_dump_json().encode())
                shutil.rmtree(scratch)
        return Record.model_validate_json(path.read_bytes())

    def _path(self, settings: Settings) -> Path:
        key = content_hash(json.dumps([self._study.data_hash, settings], sort_keys=True))
        return self._folder / f"{key[:16]}.json"


def _tuning(arm: Arm) -> list[Settings]:
    return [arm.settings | each | {"seed": TUNING_SEED} for each in arm.candidates]
