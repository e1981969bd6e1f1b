"""Health, counts and model versions."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tuwen.api.guard import TheService, guarded_router
from tuwen.api.views import Items, UtcTime
from tuwen.catalogue.reading import count_items, count_labels
from tuwen.scopes import Scope
from tuwen_models.errors import UnavailableError
from tuwen_training.gate import Verdict

health = APIRouter(tags=["status"])
catalogue = guarded_router(Scope.WRITE, "/v1", "status")
admin = guarded_router(Scope.ADMIN, "/v1/admin", "admin")
ROUTERS = (health, catalogue, admin)


class Health(BaseModel):
    status: str


class Readiness(Health):
    model: str


class Stats(BaseModel):
    images: int
    captions: int
    questions: int
    labels: int = Field(description="The number of different labels.")
    model: str = Field(description="The active search model.")


class LabelCount(BaseModel):
    name: str
    count: int


class ModelView(BaseModel):
    id: str
    task: str
    recipe: str
    active: bool
    metrics: dict[str, float | int | None] = Field(description="On its validation photos.")
    gate: Verdict | None = Field(description="Against the model that was live when it was made.")
    job_id: int | None = Field(description="Of the retrain that made it.")
    created_at: UtcTime | None


# Both are async, so that they answer even when every worker thread is busy.
@health.get("/healthz")
async def check_health() -> Health:
    return Health(status="ok")


@health.get("/readyz")
async def check_readiness(service: TheService) -> Readiness:
    """503, with the reason, while search cannot answer."""
    if service.live.cut_off:
        raise UnavailableError("database_unavailable", "The database cannot be reached.")
    return Readiness(status="ok", model=service.live.current().space.id)


@catalogue.get("/stats")
def read_stats(service: TheService) -> Stats:
    with service.database.read() as session:
        return Stats(**count_items(session), model=service.versions.active_id())


@catalogue.get("/labels", response_model=Items[LabelCount])
def list_labels(service: TheService) -> Any:
    with service.database.read() as session:
        counts = count_labels(session)
    return {"items": [{"name": name, "count": count} for name, count in counts.items()]}


@admin.get("/models", response_model=Items[ModelView])
def list_models(service: TheService) -> Any:
    active = service.versions.active_ids()
    views = [
        ModelView(
            id=version.id,
            task=version.task,
            recipe=version.recipe,
            active=version.id in active,
            metrics=version.metrics,
            gate=version.gate,
            job_id=version.job_id,
            created_at=version.created_at,
        )
        for version in service.versions.all()
    ]
    return {"items": views}
