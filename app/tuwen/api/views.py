"""Items as responses show them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import AfterValidator, BaseModel, Field

from tuwen.api.guard import TheService
from tuwen.api.photos import signed_path
from tuwen.api.problems import ForbiddenError
from tuwen.catalogue.filters import Filter
from tuwen.schema import Item, Kind
from tuwen.scopes import Scope
from tuwen.signing import Signer
from tuwen_training.datasets import Split

UtcTime = Annotated[datetime, AfterValidator(lambda stored: stored.replace(tzinfo=UTC))]


class ItemView(BaseModel):
    id: int
    external_id: str | None
    labels: list[str]
    metadata: dict[str, Any]


class ImageView(ItemView):
    name: str
    url: str = Field(description="A signed, expiring link to a JPEG of at most 2,048 pixels.")
    thumbnail_url: str = Field(description="The same at 400 pixels.")
    width: int
    height: int
    captions: list[str]


class CaptionView(ItemView):
    text: str
    image_id: int | None


class Answered(BaseModel):
    question: str
    answer: str


class Stored(BaseModel):
    created_at: UtcTime


class Image(Stored, ImageView):
    content_hash: str = Field(description="The SHA-256 of the original file.")
    split: Split | None
    questions: list[Answered]


class Caption(Stored, CaptionView):
    pass


class Question(Stored, Answered, ItemView):
    image_id: int


class Items[T](BaseModel):
    items: list[T]


class Listing[T](Items[T]):
    total: int
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page.")


@dataclass(frozen=True)
class Audience:
    """Who is asking. A `search` key may sit in a browser, so it sees only public metadata."""

    base_url: str
    signer: Signer
    scope: Scope
    public_metadata: frozenset[str]

    def fields(self, item: Item) -> dict[str, Any]:
        """All that a view could show of an item. Each response model picks its own."""
        fields = {
            "id": item.id,
            "external_id": item.external_id,
            "labels": [label.name for label in item.labels],
            "metadata": {name: value for name, value in item.meta.items() if self._sees(name)},
            "created_at": item.created_at,
        }
        if item.kind == Kind.CAPTION:
            return fields | {"text": item.text, "image_id": item.image_id}
        if item.kind == Kind.QUESTION:
            return fields | _answered(item) | {"image_id": item.image_id}
        return fields | {
            "name": item.text,
            "url": self.base_url + signed_path(self.signer, item.content_hash, "display"),
            "thumbnail_url": self.base_url
            + signed_path(self.signer, item.content_hash, "thumbnail"),
            "width": item.width,
            "height": item.height,
            "content_hash": item.content_hash,
            "split": item.split,
            "captions": [text.text for text in item.texts if text.kind == Kind.CAPTION],
            "questions": [_answered(text) for text in item.texts if text.kind == Kind.QUESTION],
        }

    def check(self, chosen: Filter) -> None:
        """Filtering on a field reveals it as surely as showing it does."""
        for name in chosen.tests:
            if not (self._sees(name) or self._sees(name.partition(".")[0])):
                raise ForbiddenError(
                    "private_metadata",
                    f"A `search` key cannot filter on {name!r}. Add the field to "
                    "TUWEN_PUBLIC_METADATA, or use a `write` key.",
                )

    def _sees(self, name: str) -> bool:
        return self.scope != Scope.SEARCH or name in self.public_metadata


def _answered(item: Item) -> dict[str, Any]:
    return {"question": item.text, "answer": item.answer}


async def _audience(request: Request, service: TheService) -> Audience:
    settings = service.settings
    return Audience(
        str(settings.public_url or request.base_url).rstrip("/"),
        service.signer,
        request.state.scope,
        settings.public_metadata,
    )


TheAudience = Annotated[Audience, Depends(_audience)]
