"""An example for any schema of the API, put together from one for each field's name."""

from typing import Any

Schema = dict[str, Any]

_HASH = "5d41c0a7e6b2f9834c1d7a0e9b8f6352a4d3c2b1e0f9a8b7c6d5e4f3a2b1c0d9"
_LINK = f"http://127.0.0.1:8000/v1/photos/{_HASH}/%s.jpg?expires=1798768800&signature=8c1f0b6e"
_CAPTION = "A dog runs along the beach."
_MODEL = "retrieval-adapt-3f9a1c2e"

# A name with its schema's name in front goes first.
_FIELDS: dict[str, Any] = {
    "q": "a dog on a beach",
    "image": "(a photo's file)",
    "archive": "(a zip file)",
    "name": "dog.jpg",
    "external_id": "photo-0412",
    "text": _CAPTION,
    "captions": [_CAPTION],
    "question": "What is the dog doing?",
    "answer": "running",
    "labels": ["pets"],
    "metadata": {"year": 2026},
    "content_hash": _HASH,
    "url": _LINK % "display",
    "thumbnail_url": _LINK % "thumbnail",
    "width": 4032,
    "height": 3024,
    "score": 0.14,
    "confidence": 0.82,
    "attention": [[[0.1, 0.6], [0.1, 0.2]]],
    "warnings": [],
    "has_more": False,
    "next_cursor": None,
    "id": "pretrained",  # Where an id is a text, it is a model's.
    "model": "pretrained",
    "Answers.model": "pretrained-vqa",
    "status": "ok",
    "LabelCount.name": "pets",
    "code": "Jq3vT8xWm1ZkR5cYb7NnHd0sLgP2uEa9",
    "key": "tuwen_(43 more characters)",
    "OwnKey.id": 1,
    "NewKey.name": "website",
    "KeyView.name": "website",
    "CreatedKey.name": "website",
    "expires_at": None,
    "revoked_at": None,
    "ModelView.id": _MODEL,
    "task": "retrieval",
    "recipe": "adapt",
    "metrics": {"map": 0.78},
    "hyperparameters": {"epochs": 40},
    "RecipeView.hyperparameters": {"properties": {"seed": {"type": "integer", "default": 0}}},
    "reason": "The candidate is better than pretrained on 100 held-out photos.",
    "live_model": "pretrained",
    "photos": 100,
    "main_figure": "mrr",
    "figures": {"mrr": {"live": 0.81, "candidate": 0.9, "low": 0.05, "high": 0.13}},
    "state": "running",
    "request": {"task": "retrieval", "recipe": "adapt", "activate": "if_better"},
    "progress": 0.4,
    "stage": {"title": "Training", "done": 320, "total": 640},
    "log": ["Training: 640 of 640 to do."],
    "result": None,
    "error": None,
    "ended_at": None,
}
_FIELDS["NewImages.image"] = [_FIELDS["image"]]
_BY_TYPE = {"integer": 1, "boolean": True, "object": {}, "date-time": "2027-01-01T12:00:00Z"}
_TYPES = {"integer": int, "number": float, "string": str, "array": list, "object": dict}


def example_of(schema: Schema, schemas: Schema, name: str = "", owner: str = "") -> Any:
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    for key in (f"{owner}.{name}", name):
        if key in _FIELDS and isinstance(_FIELDS[key], _TYPES.get(schema.get("type", ""), object)):
            return _FIELDS[key]
    if "anyOf" in schema:
        return example_of(schema["anyOf"][0], schemas)
    if "properties" in schema:
        return {
            field: example_of(inner, schemas, field, schema["title"])
            for field, inner in schema["properties"].items()
            if field in schema.get("required", []) or _worth_showing(field, inner)
        }
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "array":
        return [example_of(schema["items"], schemas)]
    return _BY_TYPE[schema.get("format", schema["type"])]


def _worth_showing(field: str, schema: Schema) -> bool:
    """Of the optional ones. A form's `metadata` is a text, and `model` is for admins."""
    return field in _FIELDS and field != "model" and "contentMediaType" not in str(schema)
