"""The FastAPI application around one service."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import metadata
from typing import Any

from asgi_correlation_id import CorrelationIdMiddleware
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from starlette.formparsers import MultiPartParser
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from tuwen.api import answers, images, jobs, keys, observing, page, photos, search, status, texts
from tuwen.api.admission import Admission
from tuwen.api.describing import INTRODUCTION, completed
from tuwen.api.problems import HANDLERS, REQUEST_ID
from tuwen.service import Service

UPLOAD_IN_MEMORY = 8 * 2**20  # bytes of each file, so that a phone's photo skips the disk
_PLAIN_ID = re.compile(r"[\w.:/=+-]{1,128}", re.ASCII)


class _Api(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        # Outside all of FastAPI's own, so that a 500 has these headers too.
        stack = super().build_middleware_stack()
        if origins := self.state.service.settings.cors_origins:
            stack = CORSMiddleware(
                stack,
                allow_origins=origins,
                allow_methods=["GET", "POST", "PATCH", "DELETE"],
                allow_headers=["Authorization", REQUEST_ID],
                expose_headers=["Content-Disposition", "Location", "Retry-After", REQUEST_ID],
            )
        return CorrelationIdMiddleware(
            observing.observed(stack),
            REQUEST_ID,
            validator=lambda given: bool(_PLAIN_ID.fullmatch(given)),
        )

    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or completed(super().openapi())


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        service.live.start()
        with service.discards.sweeping():
            yield
        await run_in_threadpool(service.live.stop)

    MultiPartParser.spool_max_size = UPLOAD_IN_MEMORY
    package = metadata("tuwen")
    app = _Api(
        title="Tuwen",
        summary=package["Summary"],
        description=INTRODUCTION,
        version=package["Version"],
        lifespan=lifespan,
        exception_handlers=HANDLERS,
        generate_unique_id_function=lambda route: route.name,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service, app.state.admission = service, Admission(service.settings)
    for module in (search, answers, images, texts, photos, status, jobs, keys, observing):
        for router in module.ROUTERS:
            app.include_router(router)
    page.add_to(app)
    return app
