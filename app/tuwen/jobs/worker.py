"""The worker: a DBOS queue that gives each job a process of its own.

It never imports torch. A job's memory is freed when it ends, a job can be stopped at any point,
and two jobs share no random state.
"""

import logging
import os
import subprocess
import time
import uuid
from contextlib import suppress
from typing import NoReturn

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID
from filelock import FileLock, Timeout
from sqlalchemy import URL

from tuwen.database import Database
from tuwen.jobs.processes import end_with_parent, spawn, start_logging
from tuwen.jobs.records import Jobs
from tuwen.settings import Settings, read_settings
from tuwen_models.errors import ConflictError

NICENESS = 10
POLL_SECONDS = 0.25
POLLS_BETWEEN_SWEEPS = 8
ATTEMPTS = 3  # for a job whose process is killed, perhaps for want of memory
QUEUE = "jobs"

log = logging.getLogger("tuwen.worker")


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._id = settings, uuid.uuid4().hex
        self._jobs = Jobs(Database(settings), settings.jobs_dir)
        self._folder = settings.jobs_dir / "queue"

        @DBOS.workflow(name="job")
        def workflow(job_id: int) -> None:
            self._see_through(job_id)

        self._workflow = workflow

    def run(self) -> NoReturn:
        os.nice(NICENESS)
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._lock(self._id):
            self._jobs.clear_abandoned()
            self._launch()
            log.info("Worker %d is waiting for jobs.", os.getpid())
            queued: set[int] = set()
            while True:
                self._take_over()
                for _ in range(POLLS_BETWEEN_SWEEPS):
                    queued = self._enqueue(queued)
                    time.sleep(POLL_SECONDS)

    def _launch(self) -> None:
        url = URL.create("sqlite", database=str(self._folder / "queue.db"))
        DBOS(
            config={
                "name": "tuwen",
                "system_database_url": url.render_as_string(),
                "executor_id": self._id,
                "application_version": "1",  # So that a later release takes up this one's jobs.
                "serializer": DBOSPortableJSONSerializer(),  # The default is pickle.
                "log_level": "WARNING",
            }
        )
        DBOS.launch()
        DBOS.register_queue(QUEUE, partition_concurrency=1, polling_interval_sec=POLL_SECONDS)

    def _enqueue(self, queued: set[int]) -> set[int]:
        """A workflow id is accepted once, so every worker may offer every job."""
        jobs = self._jobs.unfinished()
        for job in jobs:
            if job.id not in queued:
                name = f"{job.id} {job.created_at}"
                with SetWorkflowID(name), SetEnqueueOptions(queue_partition_key=job.lane):
                    DBOS.enqueue_workflow(QUEUE, self._workflow, job.id)
        return {job.id for job in jobs}

    def _take_over(self) -> None:
        """Queue a dead worker's jobs again. DBOS cannot tell that it is dead; its lock can."""
        owners = {each.executor_id for each in DBOS.list_workflows(status="PENDING")}
        owners |= {path.stem for path in self._folder.glob("*.lock")}
        for owner in filter(None, owners - {self._id}):
            with suppress(Timeout), self._lock(owner):
                for orphan in DBOS.list_workflows(status="PENDING", executor_id=owner):
                    DBOS.resume_workflow(orphan.workflow_id)
                (self._folder / f"{owner}.lock").unlink(missing_ok=True)

    def _lock(self, worker_id: str) -> FileLock:
        return FileLock(self._folder / f"{worker_id}.lock", timeout=0)

    def _see_through(self, job_id: int) -> None:
        for _ in range(ATTEMPTS):
            if self._jobs.has_ended(job_id):
                break
            try:
                cause = f"the status {self._attempt(job_id)}"
            except OSError as error:
                cause = f"the error '{error.strerror}'"
        else:
            with suppress(ConflictError):  # The last attempt ended it.
                self._jobs.fail(
                    job_id,
                    "job_died",
                    f"The job's process died {ATTEMPTS} times, last with {cause}. The status -9 "
                    "often means too little memory. The worker's log may say more.",
                )
        self._jobs.clear(job_id)

    def _attempt(self, job_id: int) -> int:
        with spawn(self._settings, "tuwen.jobs.running", str(job_id)) as process:
            log.info("Job %d runs in process %d.", job_id, process.pid)
            while not self._jobs.has_ended(job_id):
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(POLL_SECONDS)
        return process.returncode  # Leaving the block closed its input, which ends it.


if __name__ == "__main__":
    end_with_parent()
    start_logging()
    Worker(read_settings()).run()
