"""Bulk import of an uploaded zip file."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from tuwen.catalogue.importing import import_dataset, remarks
from tuwen.jobs.reporting import JobReporter
from tuwen.schema import Job, JobKind
from tuwen.service import Service
from tuwen_models.disk import write_atomically
from tuwen_training.readers.archives import check_archive, read_archive

ARCHIVE = "upload.zip"
UNPACKED_TO_PACKED = 2  # Photos hardly compress, so this leaves much room for tables.
NAMED_FAILURES = 1000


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
    settings = service.settings
    check_archive(archive, table, UNPACKED_TO_PACKED * settings.max_import_bytes)
    archive.seek(0)
    settings.jobs_dir.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=settings.jobs_dir, prefix=".partial-") as scratch:
        files = Path(scratch, "files")
        write_atomically(files / ARCHIVE, archive)
        return service.jobs.submit(JobKind.IMPORT, {"table": table}, files=files)


def run_import(service: Service, job: Job, reporter: JobReporter) -> Callable[[Session], BaseModel]:
    folder = service.jobs.folder(job.id)
    shutil.rmtree(folder / "unpacked", ignore_errors=True)
    dataset = read_archive(folder / ARCHIVE, job.request["table"], folder / "unpacked")
    warnings = remarks(dataset)
    summary = import_dataset(service.catalogue, dataset, reporter)
    # A `write` key reads these, and must not learn where the data folder is.
    failures = [each.replace(f"{folder / 'unpacked'}/", "") for each in summary.failures]
    result = Imported(
        photos=Counts.model_validate(summary.photos),
        loose_captions=Counts.model_validate(summary.loose_captions),
        failed=len(failures),
        failures=failures[:NAMED_FAILURES],
        warnings=warnings,
    )
    return lambda _: result
