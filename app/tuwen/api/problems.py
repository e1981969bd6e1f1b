"""Errors as RFC 9457 problem details."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from tuwen_models import errors

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable: programs can act on it.")
    detail: str = Field(description="The cause and the fix, for people.")


class UnauthorizedError(errors.TuwenError):
    """The request has no valid key."""


class ForbiddenError(errors.TuwenError):
    """The key or signature does not allow this."""


_STATUSES = {
    UnauthorizedError: 401,
    ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.InputError: 422,
    errors.UnavailableError: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}
# For what the framework refuses by itself.
_CODES = {404: "not_found", 405: "method_not_allowed", 413: "too_large"}

DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": f"A refusal, as {MEDIA_TYPE}."}
}


def _problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None) -> Response:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    # json.dumps escapes whatever a detail quotes, even half of a surrogate pair.
    return Response(json.dumps(dict(problem)), status, headers, MEDIA_TYPE)


async def _known(_request: Request, error: errors.TuwenError) -> Response:
    status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    return _problem(status, error.code, str(error), _HEADERS.get(status))


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    causes = error.errors()[:10]
    detail = f"{errors.describe(causes)}."
    for name, example in (("image", "photo.jpg"), ("archive", "photos.zip")):
        if any(cause["loc"][:2] == ("body", name) for cause in causes):
            detail += f" Send it as a file in a multipart form, as in `curl -F {name}=@{example}`."
    if isinstance(error.body, bytes) and "json" not in request.headers.get("content-type", ""):
        detail = "The body must be JSON, sent with `Content-Type: application/json`."
    return _problem(422, "invalid_request", detail, None)


async def _refused(_request: Request, error: HTTPException) -> Response:
    status, detail = error.status_code, error.detail
    if status in (404, 405):
        detail = f"{detail}. /docs lists the routes."
    return _problem(status, _CODES.get(status, "bad_request"), detail, error.headers)


async def _unexpected(_request: Request, _error: Exception) -> Response:
    return _problem(500, "internal_error", "The request failed. The server's log says why.", None)


HANDLERS: dict[Any, Any] = {
    errors.TuwenError: _known,
    RequestValidationError: _invalid,
    HTTPException: _refused,
    Exception: _unexpected,
}
