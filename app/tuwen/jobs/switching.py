"""Making a model the active one, by a job or a command."""

from collections.abc import Callable

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from tuwen.jobs.reporting import JobReporter
from tuwen.schema import Job
from tuwen.service import Service
from tuwen_models.errors import InputError
from tuwen_training.progress import Reporter


class Coverage(BaseModel):
    indexed: int
    left_out: int = Field(description="Photos without a file, or captions with no known word.")


class Switched(BaseModel):
    model: str
    previous: str = Field(description="The model that was active before. Activate it to go back.")
    activated: bool
    index: dict[str, Coverage] = Field({}, description="For search: `images` and `captions`.")


def prepare(service: Service, model_id: str, reporter: Reporter) -> dict[str, Coverage]:
    """See that a model loads and, for search, that it indexes the whole catalogue.

    That stores every feature, so a server builds the same generation without encoding.
    """
    versions = service.versions
    if versions.task_of(model_id) == "vqa":
        versions.answerer(model_id).load()
        return {}
    generation = service.new_generation(model_id)
    generation.space.images.fetch()  # Loading it would take seconds.
    with reporter.bar("Indexing", generation.backlog()) as advance:
        for applied in generation.follow_all():
            advance(applied, "")
    generation.check_counts()
    coverage = {
        f"{kind}s": Coverage(indexed=len(index), left_out=index.count_left_out())
        for kind, index in generation.indexes.items()
    }
    if (photos := coverage["images"]).left_out > photos.indexed:
        raise InputError(
            "index_incomplete",
            f"{model_id} could index only {photos.indexed} of {photos.indexed + photos.left_out} "
            "photos, so it is not used. Either their files are lost, or its training diverged.",
        )
    return coverage


def activate(service: Service, model_id: str, reporter: Reporter) -> dict[str, Coverage]:
    index = prepare(service, model_id, reporter)
    with service.database.write() as session:
        service.versions.set_active(session, model_id)
    return index


def run_switch(service: Service, job: Job, reporter: JobReporter) -> Callable[[Session], BaseModel]:
    model_id = job.request["model"]
    reporter.phase(until=0.95)
    index = prepare(service, model_id, reporter)

    def conclude(session: Session) -> Switched:
        previous = service.versions.set_active(session, model_id, job.id)
        return Switched(model=model_id, previous=previous, activated=True, index=index)

    return conclude
