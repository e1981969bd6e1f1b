"""Errors as RFC 9457 problem details."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from asgi_correlation_id import correlation_id
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from tuwen_models import errors

MEDIA_TYPE = "application/problem+json"
REQUEST_ID = "X-Request-ID"

CODES = {
    400: {"bad_request": "The body cannot be parsed."},
    401: {
        "missing_key": "Send a key as `Authorization: Bearer KEY`.",
        "invalid_key": "The key is unknown, revoked or expired.",
        "invalid_code": "The sign-in code has been used or has expired.",
    },
    403: {
        "insufficient_scope": "This needs a key with a wider scope.",
        "private_metadata": "A `search` key cannot filter on that field.",
        "bad_signature": "The photo's link is altered or has expired.",
    },
    404: {"not_found": "The request names something that does not exist."},
    405: {"method_not_allowed": "The path does not take that method."},
    408: {"too_slow": "The body stopped arriving."},
    409: {
        "external_id_taken": "Another item has that `external_id`.",
        "job_ended": "The job is past cancelling.",
        "too_many_jobs": "Too many such jobs have not ended yet.",
    },
    413: {
        "too_large": "The body is past the limit.",
        "too_many_pixels": "The photo has too many pixels.",
    },
    422: {
        "invalid_request": "A field is missing, unknown or out of range.",
        "unreadable_image": "The file is damaged, or is not a photo.",
        "bad_filter": "The filter is not valid.",
        "no_known_words": "The active `paper` model knows no word of the text.",
        "unreadable_question": "The model cannot read the question's language.",
        "too_little_data": "The catalogue holds too little to train on.",
        "bad_archive": "The zip file is damaged, or past a limit.",
    },
    429: {"rate_limited": "This client has sent too many requests with a `search` key."},
    500: {"internal_error": "The server's log says why, under the request's id."},
    503: {
        "not_ready": "The model is loading, or did not load.",
        "model_download_failed": "The model could not be downloaded.",
        "indexing": "The version that `model` names is still being indexed.",
        "busy": "Too many requests are waiting.",
        "database_unavailable": "PostgreSQL cannot be reached.",
        "storage_unavailable": "The bucket cannot be reached.",
        "storage_refused": "The bucket is missing, or does not allow this.",
        "index_unavailable": "Milvus cannot be used.",
    },
    507: {"disk_full": "The server's disk is full. Nothing was changed."},
}

log = logging.getLogger(__name__)


class Problem(BaseModel):
    type: str
    title: str
    status: int
    code: str = Field(description="Stable: programs can act on it.")
    detail: str = Field(description="The cause and the fix, for people.")
    request_id: str

    @classmethod
    def of(cls, status: int, code: str, detail: str, request_id: str) -> Problem:
        named = {"title": HTTPStatus(status).phrase, "code": code, "detail": detail}
        return cls(type="about:blank", status=status, request_id=request_id, **named)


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
    errors.StorageError: 507,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


def _problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None) -> Response:
    problem = Problem.of(status, code, detail, correlation_id.get() or "")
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


async def _refused(request: Request, error: HTTPException) -> Response:
    if full := errors.storage_error(error.__cause__):  # An upload passes through a temporary file.
        return await _known(request, full)
    status, detail = error.status_code, error.detail
    if status in (404, 405):
        detail = f"{detail}. /docs lists the routes."
    # What the framework refuses by itself takes its status's first code.
    return _problem(status, next(iter(CODES.get(status, CODES[400]))), detail, error.headers)


async def _of_the_system(request: Request, error: OSError) -> Response:
    if full := errors.storage_error(error):
        return await _known(request, full)
    raise error


async def _unexpected(_request: Request, error: Exception) -> Response:
    log.error("The request %s failed: %r", correlation_id.get(), error)  # uvicorn adds the trace.
    return _problem(500, "internal_error", "The request failed. The server's log says why.", None)


HANDLERS: dict[Any, Any] = {
    errors.TuwenError: _known,
    RequestValidationError: _invalid,
    HTTPException: _refused,
    OSError: _of_the_system,
    Exception: _unexpected,
}
