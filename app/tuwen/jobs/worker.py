"""The worker: a DBOS queue that gives each job a process of its own.

It never imports torch. A job's memory is freed when it ends, a job can be stopped at any point,
and two jobs share no random state. On any fault it exits, and its parent starts another.
"""

import logging
import os
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID

from tuwen.database import Database
from tuwen.engines import TakenError
from tuwen.jobs.processes import TRY_LATER, end_with_parent, spawn
from tuwen.jobs.records import Jobs
from tuwen.logs import start_logging
from tuwen.schema import Job, JobKind, JobState
from tuwen.settings import Settings, read_settings
from tuwen.storage import open_storage
from tuwen_models.errors import ConflictError, TuwenError, UnavailableError

NICENESS = 10
POLL_SECONDS = 0.25
POLLS_BETWEEN_SWEEPS = 8
ATTEMPTS = 3  # for a job whose process is killed, perhaps for want of memory
OUTAGE_SECONDS = 5  # between attempts while a shared service is away
HELP_FROM = 256  # items that an import has left. For fewer, a process would start too late.
QUEUE = "jobs"

log = logging.getLogger("tuwen.worker")


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._id = settings, uuid.uuid4().hex
        self._database = Database(settings)
        self._jobs = Jobs(self._database, open_storage(settings), settings.jobs_dir)
        self._taken: set[int] = set()  # the jobs that it has run or helped with

        @DBOS.workflow(name="job")
        def workflow(job_id: int) -> None:
            with _or_exit():  # DBOS would never run a workflow again that has raised.
                self._see_through(job_id)

        self._workflow = workflow

    def run(self) -> NoReturn:
        os.nice(NICENESS)
        with self._database.lock(self._id) as check_lock:
            self._tidy()
            with self._database.lock("queue"):
                self._launch()
            log.info("Worker %d is waiting for jobs.", os.getpid())
            queued: set[int] = set()
            while True:
                self._take_over()
                for _ in range(POLLS_BETWEEN_SWEEPS):
                    check_lock()  # Without it, others take over this worker's jobs.
                    jobs = self._jobs.unfinished()
                    queued = self._enqueue(jobs, queued)
                    self._help(jobs)
                    time.sleep(POLL_SECONDS)

    def _tidy(self) -> None:
        with suppress(UnavailableError):
            self._jobs.clear_abandoned()

    def _launch(self) -> None:
        url = self._database.engines.queue_url
        DBOS(
            config={
                "name": "tuwen",
                "system_database_url": url.render_as_string(hide_password=False),
                "sys_db_pool_size": 5,
                "executor_id": self._id,
                "application_version": "1",  # So that a later release takes up this one's jobs.
                "serializer": DBOSPortableJSONSerializer(),  # The default is pickle.
                "log_level": "WARNING",
            }
        )
        DBOS.launch()
        DBOS.register_queue(QUEUE, partition_concurrency=1, polling_interval_sec=POLL_SECONDS)

    def _enqueue(self, jobs: list[Job], queued: set[int]) -> set[int]:
        """A workflow id is accepted once, so every worker may offer every job."""
        for job in jobs:
            if job.id not in queued:
                name = f"{job.id} {job.created_at}"
                with SetWorkflowID(name), SetEnqueueOptions(queue_partition_key=job.lane):
                    DBOS.enqueue_workflow(QUEUE, self._workflow, job.id)
        return {job.id for job in jobs}

    def _take_over(self) -> None:
        """Queue a dead worker's jobs again. DBOS cannot tell that it is dead; its lock can."""
        owners = {each.executor_id for each in DBOS.list_workflows(status="PENDING")}
        for owner in filter(None, owners - {self._id}):
            with suppress(TakenError), self._database.lock(owner, wait=False):
                for orphan in DBOS.list_workflows(status="PENDING", executor_id=owner):
                    DBOS.resume_workflow(orphan.workflow_id)

    def _help(self, jobs: list[Job]) -> None:
        """With another worker's large import."""

        def help_with(job_id: int) -> None:
            with _or_exit():
                self._attempt(job_id, "help")
                self._tidy()

        for job in jobs:
            importing = (job.kind, job.state) == (JobKind.IMPORT, JobState.RUNNING)
            left = job.stage["total"] - job.stage["done"] if importing and job.stage else 0
            if left >= HELP_FROM and job.id not in self._taken:
                self._taken.add(job.id)
                threading.Thread(target=help_with, args=[job.id], daemon=True).start()

    def _see_through(self, job_id: int) -> None:
        self._taken.add(job_id)
        for _ in range(ATTEMPTS):
            if self._jobs.has_ended(job_id):
                break
            try:
                while (status := self._attempt(job_id)) == TRY_LATER:
                    time.sleep(OUTAGE_SECONDS)
                cause = f"the status {status}"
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
        with suppress(UnavailableError):  # `clear_abandoned` takes up what is left.
            self._jobs.clear(job_id)

    def _attempt(self, job_id: int, role: str = "run") -> int:
        with spawn(self._settings, "tuwen.jobs.running", role, str(job_id)) as process:
            verb = "runs" if role == "run" else "gets help"
            log.info("Job %d %s in process %d.", job_id, verb, process.pid)
            while not self._jobs.has_ended(job_id):
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(POLL_SECONDS)
        return process.returncode  # Leaving the block closed its input, which ends it.


@contextmanager
def _or_exit() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.error("The worker stops: %s", error, exc_info=not isinstance(error, TuwenError))
        os._exit(1)  # Python's own exit would wait for the jobs.


if __name__ == "__main__":
    end_with_parent()
    start_logging(read_settings())
    with _or_exit():
        Worker(read_settings()).run()
