"""Bulk import of an uploaded zip file, in parts that several workers can share."""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, Field, TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from tuwen.catalogue.importing import Summary, import_dataset, remarks
from tuwen.database import in_chunks
from tuwen.engines import TakenError
from tuwen.jobs.records import UPLOADS
from tuwen.jobs.reporting import JobReporter
from tuwen.schema import Job, JobKind, JobPart
from tuwen.service import Service
from tuwen_models.errors import NotFoundError
from tuwen_training.datasets import Dataset
from tuwen_training.progress import Advance, Reporter
from tuwen_training.readers.archives import check_archive, read_archive

ARCHIVE = "upload.zip"
UNPACKED_TO_PACKED = 2  # Photos hardly compress, so this leaves much room for tables.
NAMED_FAILURES = 1000
PART = 128  # items

_SUMMARY = TypeAdapter(Summary)


class Counts(BaseModel):
    added: int = 0
    updated: int = 0
    unchanged: int = 0


class Imported(BaseModel):
    photos: Counts
    loose_captions: Counts = Field(description="Captions without a photo.")
    failed: int
    failures: list[str] = Field(description=f"The first {NAMED_FAILURES:,}, each with its cause.")
    warnings: list[str]


def submit_import(service: Service, archive: BinaryIO, table: str) -> Job:
    check_archive(archive, table, UNPACKED_TO_PACKED * service.settings.max_import_bytes)
    archive.seek(0)
    upload = f"{UPLOADS}/{uuid.uuid4().hex}"
    service.storage.write(f"{upload}/{ARCHIVE}", archive)
    return service.jobs.submit(JobKind.IMPORT, {"table": table}, upload=upload)


def run_import(service: Service, job: Job, reporter: JobReporter) -> Callable[[Session], BaseModel]:
    with _unpacked(service, job) as work:
        dataset = work.dataset
        with reporter.bar(
            "Importing", len(dataset.photos) + len(dataset.loose_captions)
        ) as advance:
            work.do_parts(advance, wait=False)
            work.do_parts(advance, wait=True)  # Those of a helper that has died, too.
    whole = Summary(failures=work.shown(dataset.problems))
    query = select(JobPart.result).filter_by(job_id=job.id).order_by(JobPart.number)
    with service.database.read() as session:
        for part in map(_SUMMARY.validate_python, session.scalars(query)):
            whole.photos += part.photos
            whole.loose_captions += part.loose_captions
            whole.failures += part.failures
    result = Imported(
        photos=Counts.model_validate(whole.photos),
        loose_captions=Counts.model_validate(whole.loose_captions),
        failed=len(whole.failures),
        failures=whole.failures[:NAMED_FAILURES],
        warnings=remarks(dataset),
    )
    return lambda _: result


def help_import(service: Service, job: Job) -> None:
    with _unpacked(service, job) as work:
        work.do_parts(lambda *_: None, wait=False)


class _Passing(Reporter):
    """Gives a part's progress to the whole job's bar."""

    def __init__(self, advance: Advance) -> None:
        super().__init__(quiet=True)
        self._advance = advance

    @contextmanager
    def bar(self, title: str, total: int, done: int = 0) -> Iterator[Advance]:
        yield self._advance


class _Work:
    def __init__(self, service: Service, job_id: int, dataset: Dataset, folder: Path) -> None:
        self._service, self._job_id, self.dataset, self._folder = service, job_id, dataset, folder
        photos, captions = dataset.photos, dataset.loose_captions
        parts = [Dataset(list(some)) for some in in_chunks(photos, PART)]
        parts += [Dataset([], list(some)) for some in in_chunks(captions, PART)]
        if dataset.is_export:  # Its look-alikes must know of one another.
            parts = [Dataset(photos, captions, is_export=True)]
        self._left = dict(enumerate(parts))

    def do_parts(self, advance: Advance, wait: bool) -> None:
        database, job_id = self._service.database, self._job_id
        for number, part in list(self._left.items()):
            # Locks are files on SQLite, so their names are few.
            with suppress(TakenError), database.lock(f"import-{number % 1000}", wait):
                if database.scalar(select(JobPart.job_id).filter_by(job_id=job_id, number=number)):
                    advance(len(part.photos) + len(part.loose_captions), "")
                else:
                    summary = import_dataset(self._service.catalogue, part, _Passing(advance))
                    summary.failures = self.shown(summary.failures)
                    result = _SUMMARY.dump_python(summary, mode="json")
                    with self._service.jobs.changing(job_id) as (session, _):
                        session.merge(JobPart(job_id=job_id, number=number, result=result))
                del self._left[number]

    def shown(self, failures: list[str]) -> list[str]:
        """A `write` key reads these, and must not learn where the data folder is."""
        return [each.replace(f"{self._folder}/", "") for each in failures]


@contextmanager
def _unpacked(service: Service, job: Job) -> Iterator[_Work]:
    (own := service.jobs.folder(job.id)).mkdir(parents=True, exist_ok=True)
    key = f"{job.upload}/{ARCHIVE}"
    if not service.storage.exists(key):
        raise NotFoundError("not_found", "The zip file is no longer stored. Send it again.")
    with tempfile.TemporaryDirectory(dir=own, ignore_cleanup_errors=True) as scratch:
        archive, folder = service.storage.local(key, Path(scratch, ARCHIVE)), Path(scratch, "files")
        yield _Work(service, job.id, read_archive(archive, job.request["table"], folder), folder)
