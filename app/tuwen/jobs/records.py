"""Jobs as the database holds them. It is the truth, from which a worker fills its queue."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session, defer

from tuwen.database import Database
from tuwen.schema import Job, JobKind, JobPart, JobState, now
from tuwen.storage import Storage
from tuwen_models.errors import ConflictError, NotFoundError

UPLOADS = "uploads"
MAX_IN_LANE = 20
ABANDONED_SECONDS = 3600
UNFINISHED = (JobState.QUEUED, JobState.RUNNING)


class Jobs:
    def __init__(self, database: Database, storage: Storage, folder: Path) -> None:
        self._database, self._storage, self._folder = database, storage, folder

    def folder(self, job_id: int) -> Path:
        """On this machine, for a job's checkpoints and other files. It goes when the job ends."""
        return self._folder / str(job_id)

    def clear(self, job_id: int) -> None:
        shutil.rmtree(self.folder(job_id), ignore_errors=True)
        if upload := self._database.scalar(select(Job.upload).filter_by(id=job_id)):
            self._storage.remove_folder(upload)

    def clear_abandoned(self) -> None:
        """What a killed process left: an upload without a job, or an ended job's folder."""
        uploads = self._storage.listed(UPLOADS)
        wanted = {job.upload for job in self.unfinished()}
        for key, written in uploads.items():
            upload = key.rpartition("/")[0]
            if upload not in wanted and time.time() - written > ABANDONED_SECONDS:
                self._storage.remove_folder(upload)
        for path in self._folder.glob("[0-9]*"):
            if path.name.isdigit() and self.has_ended(int(path.name)):
                self.clear(int(path.name))

    def submit(
        self, kind: JobKind, request: dict[str, Any], task: str = "", upload: str | None = None
    ) -> Job:
        """Jobs of one kind and task run in turn. `upload` becomes the job's own, or is removed."""
        job = Job(kind=kind, lane=f"{kind} {task}".strip(), request=request, upload=upload)
        ahead = select(func.count()).where(Job.lane == job.lane, Job.state.in_(UNFINISHED))
        with self._database.write() as session:
            if session.scalars(ahead).one() >= MAX_IN_LANE:
                if upload:
                    self._storage.remove_folder(upload)
                raise ConflictError(
                    "too_many_jobs",
                    f"{MAX_IN_LANE} such jobs have not ended yet. Wait, or cancel some. If none of "
                    "them is running, start `tuwen worker`.",
                )
            session.add(job)
            session.flush()
            # A database from a backup gives out old ids again.
            shutil.rmtree(self.folder(job.id), ignore_errors=True)
            return job

    def get(self, job_id: int, kind: JobKind | None = None) -> Job:
        with self._database.read() as session:
            return _get(session, job_id, kind)

    def has_ended(self, job_id: int) -> bool:
        with self._database.read() as session:
            return session.scalar(select(Job.state).filter_by(id=job_id)) not in UNFINISHED

    def page(self, before_id: int, limit: int) -> tuple[list[Job], int]:
        """The newest first, without their logs and curves, and how many there are in all."""
        query = _brief().where(Job.id < before_id).order_by(Job.id.desc()).limit(limit)
        with self._database.read() as session:
            return list(session.scalars(query)), session.scalars(select(func.count(Job.id))).one()

    def unfinished(self) -> list[Job]:
        with self._database.read() as session:
            return list(session.scalars(_brief().where(Job.state.in_(UNFINISHED)).order_by(Job.id)))

    @contextmanager
    def changing(self, job_id: int, kind: JobKind | None = None) -> Iterator[tuple[Session, Job]]:
        """A transaction in which the job has not ended. So a cancelled job commits nothing."""
        with self._database.write() as session:
            job = _get(session, job_id, kind)
            if job.state not in UNFINISHED:
                raise ConflictError(
                    "job_ended",
                    f"Job {job_id} is past cancelling. If it has activated a model, activate the "
                    "previous one to go back.",
                )
            yield session, job
            if job.state not in UNFINISHED:
                job.ended_at, job.stage = now(), None
                session.execute(delete(JobPart).filter_by(job_id=job_id))

    def start(self, job_id: int) -> Job:
        with self.changing(job_id) as (_, job):
            if job.state == JobState.RUNNING:
                job.log = [*job.log[-999:], "The job was interrupted, and goes on."]
            job.state, job.started_at = JobState.RUNNING, job.started_at or now()
            return job

    def report(self, job_id: int, fields: dict[str, Any]) -> None:
        with self.changing(job_id) as (_, job):
            for name, value in fields.items():
                setattr(job, name, value)

    def fail(self, job_id: int, code: str, detail: str) -> None:
        with self.changing(job_id) as (_, job):
            job.state, job.error = JobState.FAILED, {"code": code, "detail": detail}

    def cancel(self, job_id: int, kind: JobKind | None = None) -> Job:
        """The worker stops a running job, and then clears its folder."""
        with self.changing(job_id, kind) as (_, job):
            job.state = JobState.CANCELLED
        if job.started_at is None:
            self.clear(job_id)
        return job


def _brief() -> Any:
    return select(Job).options(defer(Job.log), defer(Job.curves))


def _get(session: Session, job_id: int, kind: JobKind | None) -> Job:
    job = session.get(Job, job_id)
    if job is None or kind not in (None, job.kind):
        raise NotFoundError("not_found", f"There is no {kind or 'job'} with the id {job_id}.")
    return job
