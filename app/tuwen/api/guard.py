"""Routers that check a request's key, rate and size before its body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param

from tuwen.api.admission import Admission, limited
from tuwen.api.problems import ForbiddenError, UnauthorizedError
from tuwen.scopes import Scope
from tuwen.service import Service

BYTES_WITHOUT_KEY = 4096
BYTES_WITHOUT_FILES = 32 * 2**20  # Such a body is held in memory.

_bearer = HTTPBearer(scheme_name="key", auto_error=False)


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(service_of)]


def guarded_router(
    needed: Scope | None, prefix: str, tag: str, limit: str = "max_request_bytes"
) -> APIRouter:
    """`limit` names the setting that bounds a body. Where no key is `needed`, a body is tiny."""

    # A dependency would be too late: FastAPI reads the body before it resolves them.
    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                admission: Admission = request.app.state.admission
                with admission.place(keyed=needed is not None):
                    if needed is None:
                        return await handle(limited(request, BYTES_WITHOUT_KEY, "Send less."))
                    service = await service_of(request)
                    request.state.scope = await _authorize(request, service, needed)
                    if request.state.scope == Scope.SEARCH:
                        admission.count(request)
                    return await handle(limited(request, *_bound(request, service, limit)))

            return guarded

    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=GuardedRoute,
        dependencies=[Security(_bearer, scopes=[needed])] if needed else [],  # for the API schema
    )


def key_of(request: Request) -> str:
    scheme, key = get_authorization_scheme_param(request.headers.get("authorization"))
    if scheme.lower() != "bearer" or not key:
        raise UnauthorizedError("missing_key", "Send a key as `Authorization: Bearer KEY`.")
    return key


def require(scope: Scope, needed: Scope, what: str = "This") -> None:
    if not scope.covers(needed):
        raise ForbiddenError(
            "insufficient_scope", f"{what} needs a key with the scope `{needed}`, not `{scope}`."
        )


async def _authorize(request: Request, service: Service, needed: Scope) -> Scope:
    scope = await run_in_threadpool(service.keys.scope_of, key_of(request))
    if scope is None:
        raise UnauthorizedError(
            "invalid_key",
            "The key is unknown, revoked or expired. Run `tuwen keys create` with TUWEN_DATA_DIR "
            "set to the data folder that this server printed when it started.",
        )
    require(scope, needed)
    return scope


def _bound(request: Request, service: Service, setting: str) -> tuple[int, str]:
    limit: int = getattr(service.settings, setting)
    has_files = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    if has_files or limit <= BYTES_WITHOUT_FILES:
        return limit, f"Send less, or raise TUWEN_{setting.upper()}."
    return BYTES_WITHOUT_FILES, "Send smaller batches, and files in a multipart form."
