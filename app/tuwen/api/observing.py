"""Each request's time and status, for Prometheus and the log."""

import time
from http import HTTPMethod

from fastapi import Response
from prometheus_client import Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuwen import logs, scopes
from tuwen.api.guard import guarded_router
from tuwen_models.stages import BUCKETS

_SECONDS = Histogram(
    "tuwen_request_seconds", "Time to answer", ["method", "route", "status"], buckets=BUCKETS
)
_PROBES = ("/healthz", "/readyz")

router = guarded_router(scopes.Scope.WRITE, "", "status")
ROUTERS = (router,)


class Exposition(Response):
    media_type = "text/plain"


@router.get("/metrics", response_class=Exposition)
def read_metrics() -> Exposition:
    """This server's, in Prometheus' text format."""
    return Exposition(generate_latest(), media_type="text/plain; version=0.0.4")


def observed(app: ASGIApp) -> ASGIApp:
    """Only a route's pattern is kept: a URL holds what users search for, and signatures."""

    async def observing(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def sending(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await app(scope, receive, sending)
        finally:
            seconds = time.perf_counter() - began
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "other")
            _SECONDS.labels(method, route, status).observe(seconds)
            if route not in _PROBES:
                fields = {"method": method, "route": route, "status": status}
                fields["ms"] = round(1000 * seconds, 1)
                logs.requests.info("request", extra={"fields": fields})

    return observing
