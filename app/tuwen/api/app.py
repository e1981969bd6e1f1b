"""The FastAPI application around one service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import metadata

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from starlette.formparsers import MultiPartParser

from tuwen.api import answers, images, jobs, photos, search, status, texts
from tuwen.api.problems import HANDLERS
from tuwen.service import Service

UPLOAD_IN_MEMORY = 8 * 2**20  # bytes of each file, so that a phone's photo skips the disk


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        service.live.start()
        yield
        await run_in_threadpool(service.live.stop)

    MultiPartParser.spool_max_size = UPLOAD_IN_MEMORY
    package = metadata("tuwen")
    app = FastAPI(
        title="Tuwen",
        summary=package["Summary"],
        version=package["Version"],
        lifespan=lifespan,
        exception_handlers=HANDLERS,
        generate_unique_id_function=lambda route: route.name,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    for module in (search, answers, images, texts, photos, status, jobs):
        for router in module.ROUTERS:
            app.include_router(router)
    return app
