"""Retraining, switching models and bulk import, and the jobs that they start."""

from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tuwen.api.guard import TheService, guarded_router
from tuwen.api.items import CURSOR, Multipart, OneFile
from tuwen.api.views import Items, Listing, UtcTime
from tuwen.catalogue.drafts import MAX_NAME, Id
from tuwen.jobs.importing import Imported, submit_import
from tuwen.jobs.reporting import Chart, Stage
from tuwen.jobs.retraining import Retrain, Retrained, submit_retrain
from tuwen.jobs.switching import Switched
from tuwen.schema import MAX_ID, Job, JobKind, JobState
from tuwen.scopes import Scope
from tuwen.service import Service
from tuwen_training.recipes import CONFIGS

admin = guarded_router(Scope.ADMIN, "/v1/admin", "admin")
imports = guarded_router(Scope.WRITE, "/v1/imports", "imports", limit="max_import_bytes")
ROUTERS = (admin, imports)


class Failure(BaseModel):
    code: str
    detail: str


class JobSummary(BaseModel, from_attributes=True):
    id: int
    kind: JobKind
    state: JobState
    request: dict[str, Any]
    progress: float = Field(description="An estimate from 0 to 1 that only grows.")
    stage: Stage | None = Field(description="The step under way, with exact counts.")
    result: Retrained | Switched | Imported | None = Field(union_mode="left_to_right")
    error: Failure | None
    created_at: UtcTime
    started_at: UtcTime | None
    ended_at: UtcTime | None


class JobView(JobSummary):
    log: list[str]
    curves: dict[str, Chart] = Field(description="By the stage that draws each.")


class RecipeView(BaseModel):
    task: str
    recipe: str
    hyperparameters: dict[str, Any] = Field(description="A JSON Schema, with the defaults.")


class NewImport(BaseModel, extra="forbid"):
    archive: OneFile = Field(description="A zip file of photos, with or without a table.")
    table: str = Field("", max_length=MAX_NAME, description="Which table, if it holds several.")


@admin.post("/retrain", status_code=202)
def retrain(service: TheService, response: Response, body: Retrain | None = None) -> JobView:
    """Train on the catalogue. By default, the model goes live only if it is clearly better."""
    return _accepted(response, "admin/jobs", submit_retrain(service, body or Retrain()))


@admin.get("/recipes", response_model=Items[RecipeView])
def list_recipes() -> Any:
    views = [
        RecipeView(task=task, recipe=recipe, hyperparameters=config.model_json_schema())
        for (task, recipe), config in CONFIGS.items()
    ]
    return {"items": views}


@admin.post("/models/{id}/activate", status_code=202)
def activate_model(service: TheService, response: Response, id: str) -> JobView:
    """Switch to a model, or back to one. It does not wait for a retrain that is running."""
    job = service.jobs.submit(JobKind.ACTIVATE, {"model": id}, service.versions.task_of(id))
    return _accepted(response, "admin/jobs", job)


@admin.get("/jobs", response_model=Listing[JobSummary])
def list_jobs(
    service: TheService,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    cursor: Annotated[str, Query(pattern=CURSOR)] = "",
) -> Any:
    """Newest first."""
    jobs, total = service.jobs.page(int(cursor or MAX_ID), limit + 1)
    items = [_as_served(service, JobSummary.model_validate(job)) for job in jobs[:limit]]
    next_cursor = str(items[-1].id) if len(jobs) > limit else None
    return {"items": items, "total": total, "next_cursor": next_cursor}


@admin.get("/jobs/{id}", response_model=JobView)
def read_job(service: TheService, id: Id) -> Any:
    return _as_served(service, JobView.model_validate(service.jobs.get(id)))


@admin.post("/jobs/{id}/cancel", response_model=JobView)
def cancel_job(service: TheService, id: Id) -> Any:
    """A cancelled job activates nothing. An import keeps what it has stored."""
    return service.jobs.cancel(id)


@imports.post("", status_code=202)
def create_import(
    service: TheService, response: Response, form: Annotated[NewImport, Multipart]
) -> JobView:
    """Add a zip file's photos, captions and questions, as `tuwen import` would."""
    return _accepted(response, "imports", submit_import(service, form.archive[0].file, form.table))


@imports.get("/{id}", response_model=JobView)
def read_import(service: TheService, id: Id) -> Any:
    return service.jobs.get(id, JobKind.IMPORT)


@imports.post("/{id}/cancel", response_model=JobView)
def cancel_import(service: TheService, id: Id) -> Any:
    return service.jobs.cancel(id, JobKind.IMPORT)


def _accepted(response: Response, collection: str, job: Job) -> JobView:
    response.headers["Location"] = f"/v1/{collection}/{job.id}"
    return JobView.model_validate(job)


def _as_served(service: Service, job: JobSummary) -> JobSummary:
    """A switch has succeeded only once this server searches with the new model."""
    if job.state != JobState.SUCCEEDED:
        return job
    state, generation = service.database.state(), service.live.generation
    if generation and generation.space.id != state.search_model and job.id == state.search_job:
        job.state, job.progress, job.stage = JobState.RUNNING, 0.95, Stage(title="Switching")
        job.result = job.ended_at = None
        if problem := service.live.problem:
            detail = f"{problem} The server keeps trying. To give up, activate the old model."
            job.error = Failure(code="not_ready", detail=detail)
    return job
