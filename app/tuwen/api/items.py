"""The routes that photos, captions and questions share: list, read, edit and delete."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema, create_model
from pydantic_core import PydanticCustomError

from tuwen.api.guard import TheService, guarded_router, require
from tuwen.api.views import Audience, Items, ItemView, Listing, TheAudience
from tuwen.catalogue.drafts import MAX_LABELS, Draft, Id, Name
from tuwen.catalogue.filters import Filter
from tuwen.catalogue.reading import list_items, whole_items
from tuwen.catalogue.writing import Saved
from tuwen.schema import Item, Kind
from tuwen.scopes import Scope
from tuwen_models.errors import InputError

MAX_BATCH = 1000
CURSOR = r"^[0-9]{0,10}$"


CREATED_OR_UPDATED: dict[int | str, dict[str, Any]] = {
    200: {"description": "Nothing was new: what was stored already has been updated."}
}


def _only_one(files: list[UploadFile]) -> list[UploadFile]:
    if len(files) > 1:
        raise PydanticCustomError(
            "file", "Send one file. POST /v1/images/batch stores several photos"
        )
    return files


Multipart = Form(media_type="multipart/form-data")
# Read as a list, because of several files a plain field would keep only the last.
OneFile = Annotated[
    list[UploadFile],
    AfterValidator(_only_one),
    WithJsonSchema({"type": "string", "format": "binary"}),
]


class OnePhoto(BaseModel):
    image: OneFile = Field(default_factory=list)
    image_id: Id | None = Field(None, description="A stored photo, instead of `image`.")

    def photo(self) -> bytes | int:
        """The uploaded file, or the stored photo's id."""
        # A browser sends a nameless, empty file for a file input that was left alone.
        upload = next((file for file in self.image if file.filename or file.size), None)
        if upload and not self.image_id:
            return upload.file.read()
        if self.image_id and not upload:
            return self.image_id
        raise InputError(
            "invalid_request", "Send a form with either the file `image` or an `image_id`."
        )


class ModelChoice(BaseModel):
    model: Name | None = Field(
        None, description="For `admin` keys: a version to try instead of the active one."
    )

    def model_for(self, audience: Audience) -> str | None:
        if self.model:
            require(audience.scope, Scope.ADMIN, "`model`")
        return self.model


# Unknown options are refused, since `labels` for `label` would otherwise select everything.
class Selection(BaseModel, extra="forbid"):
    label: list[str] = Field(
        [], max_length=MAX_LABELS, description="Only items with any of these labels."
    )
    filter: str | None = Field(
        None,
        description="JSON over metadata.",
        examples=['{"brand": "acme", "price": {"lte": 50}}'],
    )

    def parsed(self) -> Filter:
        return Filter.parse(self.label, self.filter)


class Paging(Selection):
    limit: int = Field(50, ge=1, le=MAX_BATCH)
    cursor: str = Field("", pattern=CURSOR, description="The last `next_cursor`.")
    order: Literal["oldest", "newest"] = Field("oldest", description="Which come first.")
    external_id: Name | None = None


class TextPaging(Paging):
    image_id: Id | None = None


class Batch[T](BaseModel, extra="forbid"):
    """All of it is written, or none."""

    items: list[T] = Field(max_length=MAX_BATCH)


def show_all(audience: Audience, items: Iterable[Item]) -> dict[str, Any]:
    return {"items": [audience.fields(item) for item in items]}


def show_saved(audience: Audience, response: Response, saved: list[Saved]) -> dict[str, Any]:
    response.status_code = 201 if any(each.outcome == "added" for each in saved) else 200
    return show_all(audience, (each.item for each in saved))


def item_router(kind: Kind, view: type[ItemView], edit: type[Draft]) -> APIRouter:
    # mypy cannot follow models that are chosen at run time, which FastAPI reads as annotations.
    router = guarded_router(Scope.WRITE, f"/v1/{kind}s", f"{kind}s")
    paging = Paging if kind == Kind.IMAGE else TextPaging
    edit_with_id = create_model(f"{view.__name__}EditWithId", __base__=edit, id=(Id, ...))

    @router.get("", name=f"list_{kind}s", response_model=Listing[view])  # type: ignore[valid-type]
    def list_all(
        service: TheService,
        audience: TheAudience,
        query: Annotated[paging, Query()],  # type: ignore[valid-type]
    ) -> Any:
        return _page(service, audience, kind, query)

    @router.get("/{id}", name=f"read_{kind}", response_model=view)
    def read_one(service: TheService, audience: TheAudience, id: Id) -> Any:
        with service.database.read() as session:
            return audience.fields(whole_items(session, kind, [id])[0])

    @router.patch("/{id}", name=f"edit_{kind}", response_model=view)
    def edit_one(
        service: TheService,
        audience: TheAudience,
        id: Id,
        body: edit,  # type: ignore[valid-type]
    ) -> Any:
        """The fields that are given replace the stored ones. The others stay."""
        return audience.fields(service.catalogue.edit(kind, [(id, body)])[0])

    @router.patch("", name=f"edit_{kind}s", response_model=Items[view])  # type: ignore[valid-type]
    def edit_many(
        service: TheService,
        audience: TheAudience,
        body: Batch[edit_with_id],
    ) -> Any:
        edits: list[Any] = body.items
        return show_all(audience, service.catalogue.edit(kind, [(each.id, each) for each in edits]))

    @router.delete("/{id}", name=f"delete_{kind}", status_code=204)
    def delete_one(service: TheService, id: Id) -> None:
        """Deleting a photo deletes its captions and questions too."""
        service.catalogue.delete(kind, [id])

    @router.delete("", name=f"delete_{kind}s", status_code=204)
    def delete_many(
        service: TheService, id: Annotated[list[Id], Query(min_length=1, max_length=MAX_BATCH)]
    ) -> None:
        """All of them, or none if one does not exist."""
        service.catalogue.delete(kind, id)

    return router


def _page(service: TheService, audience: Audience, kind: Kind, query: Paging) -> dict[str, Any]:
    conditions = query.parsed().conditions(kind)
    for column in (Item.external_id, Item.image_id):
        if wanted := getattr(query, column.key, None):
            conditions.append(column == wanted)
    after, newest_first = int(query.cursor or 0), query.order == "newest"
    with service.database.read() as session:
        page = list_items(session, kind, conditions, after, query.limit, newest_first)
    next_cursor = str(page.last_id) if page.last_id else None
    return show_all(audience, page.items) | {"total": page.total, "next_cursor": next_cursor}
