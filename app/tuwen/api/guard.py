"""Routers that check a request's key and size before its body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Message

from tuwen.api.problems import DOCUMENTED, ForbiddenError, UnauthorizedError
from tuwen.scopes import Scope
from tuwen.service import Service
from tuwen.settings import Settings

_bearer = HTTPBearer(scheme_name="key", auto_error=False)


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(service_of)]


def guarded_router(
    needed: Scope, prefix: str, tag: str, limit: str = "max_request_bytes"
) -> APIRouter:
    """`limit` names the setting that bounds a body."""

    # A dependency would be too late: FastAPI reads the body before it resolves them.
    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                service = await service_of(request)
                request.state.scope = await _authorize(request, service, needed)
                return await handle(_limited(request, service.settings, limit))

            return guarded

    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=GuardedRoute,
        dependencies=[Depends(_bearer)],  # Puts the scheme into the API schema.
        responses=DOCUMENTED,
    )


async def _authorize(request: Request, service: Service, needed: Scope) -> Scope:
    given = await _bearer(request)
    if given is None:
        raise UnauthorizedError("missing_key", "Send a key as `Authorization: Bearer KEY`.")
    scope = await run_in_threadpool(service.keys.scope_of, given.credentials)
    if scope is None:
        raise UnauthorizedError(
            "invalid_key",
            "The key is unknown or revoked. Run `tuwen keys create` with TUWEN_DATA_DIR set to "
            "the data folder that this server printed when it started.",
        )
    if not scope.covers(needed):
        raise ForbiddenError(
            "insufficient_scope", f"This needs a key with the scope `{needed}`, not `{scope}`."
        )
    return scope


def _limited(request: Request, settings: Settings, setting: str) -> Request:
    """Refuse a body by its declared length or, if it is chunked, as it arrives."""
    limit = getattr(settings, setting)
    # While it reads a body, FastAPI turns any other kind of exception into a 400.
    too_large = HTTPException(
        413, f"The request is over {limit:,} bytes. Send less, or raise TUWEN_{setting.upper()}."
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise too_large
        return message

    return Request(request.scope, receive)
