"""One job, from its record to its result. The worker runs this as a process."""

import logging
import os
import sys
from contextlib import suppress

from tuwen.jobs.importing import help_import, run_import
from tuwen.jobs.processes import TRY_LATER, end_with_parent
from tuwen.jobs.reporting import JobReporter
from tuwen.jobs.retraining import run_retrain
from tuwen.jobs.switching import run_switch
from tuwen.logs import start_logging
from tuwen.schema import JobKind, JobState
from tuwen.service import Service
from tuwen.settings import read_settings
from tuwen_models.errors import OUTAGES, ConflictError, TuwenError, UnavailableError, storage_error

# Each does its work, and returns its last step, which commits together with the job's success.
RUNNERS = {JobKind.RETRAIN: run_retrain, JobKind.ACTIVATE: run_switch, JobKind.IMPORT: run_import}

log = logging.getLogger("tuwen.job")


def run_job(service: Service, job_id: int) -> None:
    """Any point of a job may be reached twice, because an interrupted one starts over."""
    jobs = service.jobs
    with suppress(ConflictError):  # It was cancelled.
        job = jobs.start(job_id)
        reporter = JobReporter(jobs, job)
        try:
            with reporter.saving():
                conclude = RUNNERS[job.kind](service, job, reporter)
            with jobs.changing(job_id) as (session, job):
                job.result = conclude(session).model_dump(mode="json")
                job.state, job.progress = JobState.SUCCEEDED, 1
        except TuwenError as error:
            if error.code in (*OUTAGES, "busy"):
                reporter.note(f"The job waits. {error}")
                reporter.save()
                raise
            jobs.fail(job_id, error.code, str(error))
        except Exception as error:
            if full := storage_error(error):
                jobs.clear(job_id)  # That may leave room to record it.
                jobs.fail(job_id, full.code, str(full))
                return
            log.exception("Job %d failed.", job_id)
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            jobs.fail(job_id, "internal_error", f"{cause}. The worker's log says more.")


def main(role: str, job_id: int) -> None:
    end_with_parent()
    start_logging(settings := read_settings())
    try:
        service = Service(settings)
        if role == "run":
            run_job(service, job_id)
        else:
            with suppress(TuwenError):  # The job's own process meets it too, and reports it.
                help_import(service, service.jobs.get(job_id))
    except UnavailableError as error:
        log.error("Job %d will be tried again. %s", job_id, error)
        os._exit(TRY_LATER)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
