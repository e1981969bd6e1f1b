"""What FastAPI cannot infer for the OpenAPI document: errors, headers and examples."""

from typing import Any

from tuwen.api.examples import Schema, example_of
from tuwen.api.problems import CODES, MEDIA_TYPE, REQUEST_ID, Problem

INTRODUCTION = f"""\
Send a key as `Authorization: Bearer KEY`. Each route names the scope that it needs: `search`,
`write` or `admin`, each of which includes those before it.

Errors are RFC 9457 problem details, with a stable `code` and a `detail` that names the cause and
the fix. Every response has an `{REQUEST_ID}`: your own if you sent one.
"""

_HEADERS = {
    "202": {"Location": "The path at which to follow the job."},
    "429": {"Retry-After": "Seconds to wait."},
    "503": {"Retry-After": "Seconds to wait."},
}


def completed(document: Schema) -> Schema:
    """In place."""
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema(mode="serialization")
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _complete(path, method, operation, schemas)
    return document


def _complete(path: str, method: str, operation: Schema, schemas: Schema) -> None:
    responses = operation["responses"]
    responses.pop("422", None)
    if "200" in responses and "201" in responses:
        responses["200"]["content"] = responses["201"]["content"]

    for parameter in operation.get("parameters", []):
        if parameter["required"]:  # The docs page would send an optional one's example too.
            parameter["example"] = example_of(parameter["schema"], schemas, parameter["name"])
    for message in (operation.get("requestBody", {}), *responses.values()):
        for kind, content in message.get("content", {}).items():
            if kind in ("application/json", "multipart/form-data"):
                content["example"] = example_of(content["schema"], schemas)

    for status in _refusals(path, method, operation):
        responses[str(status)] = _refusal(status)
    for status, response in responses.items():
        headers = {REQUEST_ID: "Names this request in the server's log."} | _HEADERS.get(status, {})
        response["headers"] = {
            name: {"description": text, "schema": {"type": "string"}}
            for name, text in headers.items()
        }
    if scope := operation.get("security", [{}])[0].get("key"):
        needs = f"Needs a key with the scope `{scope[0]}`."
        operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()


def _refusals(path: str, method: str, operation: Schema) -> list[int]:
    guarded, body = "security" in operation, "requestBody" in operation
    asks = body or "parameters" in operation
    public = path.startswith(("/v1/search", "/v1/answers", "/v1/renditions"))
    possible = {
        400: body,
        401: guarded or body,
        403: guarded or asks,
        404: asks,
        408: body,
        409: guarded and method in ("post", "patch") and not public,
        413: body,
        422: asks,
        429: operation.get("security") == [{"key": ["search"]}],
        500: True,
        503: path != "/healthz",
        507: method != "get",
    }
    return [status for status, can in possible.items() if can]


def _refusal(status: int) -> dict[str, Any]:
    codes = CODES[status]
    first, meaning = next(iter(codes.items()))
    content = {
        "schema": {"$ref": "#/components/schemas/Problem"},
        "example": dict(Problem.of(status, first, meaning, "9b2f6c1e0d8a4f37b5c4e3a2918d7f60")),
    }
    listed = "\n".join(f"- `{code}`: {text}" for code, text in codes.items())
    return {"description": listed, "content": {MEDIA_TYPE: content}}
