"""Uploading photos, and getting their originals back."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Response, UploadFile
from pydantic import BaseModel, Field, Json, ValidationError

from tuwen.api.guard import TheService
from tuwen.api.items import CREATED_OR_UPDATED, Multipart, OneFile, item_router, show_saved
from tuwen.api.views import Image, Items, TheAudience
from tuwen.catalogue.drafts import Id, ImageDraft
from tuwen.catalogue.files import Upload
from tuwen.catalogue.reading import get_item
from tuwen.schema import Kind
from tuwen_models.errors import InputError, describe

MAX_PHOTOS_IN_BATCH = 32

router = item_router(Kind.IMAGE, Image, ImageDraft)
ROUTERS = (router,)


# Unknown fields are refused, since `labels` for `label` would otherwise be lost in silence.
class NewImage(BaseModel, extra="forbid"):
    image: OneFile
    caption: list[str] = []
    label: list[str] = []
    metadata: Json[dict[str, Any]] | None = Field(None, description="A JSON object.")
    external_id: str = ""
    split: str = Field("", description="train, val or test.")


class NewImages(BaseModel, extra="forbid"):
    image: list[UploadFile] = Field(max_length=MAX_PHOTOS_IN_BATCH)
    items: str = Field(
        "", description="A JSON array with one object for each file, as `PATCH` takes them."
    )


class Download(Response):
    media_type = "application/octet-stream"


class _Described(BaseModel):
    items: Json[list[dict[str, Any]]]


@router.post("", response_model=Image, status_code=201, responses=CREATED_OR_UPDATED)
def create_image(
    service: TheService,
    audience: TheAudience,
    response: Response,
    form: Annotated[NewImage, Multipart],
) -> Any:
    """Updates the photo with the same `external_id` or, with none, the same name and bytes."""
    fields = {
        "captions": [caption for caption in form.caption if caption.strip()],
        "labels": [label for label in form.label if label.strip()],
        "external_id": form.external_id,
        "split": form.split,
    }
    # A blank input says nothing, so it must not clear a stored value.
    given: dict[str, Any] = {name: value for name, value in fields.items() if value}
    if form.metadata is not None:
        given["metadata"] = form.metadata
    saved = service.catalogue.save_images([_photo(service, form.image[0], given)])
    return show_saved(audience, response, saved)["items"][0]


@router.post("/batch", response_model=Items[Image], status_code=201, responses=CREATED_OR_UPDATED)
def create_images(
    service: TheService,
    audience: TheAudience,
    response: Response,
    form: Annotated[NewImages, Multipart],
) -> Any:
    """All of the photos are stored, or none."""
    try:
        items = _Described(items=form.items).items if form.items else [{}] * len(form.image)
    except ValidationError as error:
        raise InputError("invalid_request", f"{describe(error.errors())}.") from None
    if len(items) != len(form.image):
        raise InputError(
            "invalid_request", f"`items` needs {len(form.image)} objects: one for each file."
        )
    photos = [_photo(service, *pair) for pair in zip(form.image, items, strict=True)]
    return show_saved(audience, response, service.catalogue.save_images(photos))


@router.get("/{id}/original", response_class=Download)
def read_original(service: TheService, id: Id) -> Response:
    """The file as it was uploaded, with its EXIF and GPS data."""
    with service.database.read() as session:
        item = get_item(session, Kind.IMAGE, id)
    name = quote(item.text.rpartition("/")[2], safe="")
    return Download(
        service.files.original(item.content_hash),
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )


def _photo(
    service: TheService, file: UploadFile, fields: dict[str, Any]
) -> tuple[Upload, ImageDraft]:
    named = {"name": file.filename} if file.filename else {}
    try:
        draft, upload = ImageDraft.model_validate(named | fields), Upload(file.file.read())
        service.catalogue.check(upload)
    except ValidationError as error:
        detail = f"{file.filename}: {describe(error.errors()[:10])}."
        raise InputError("invalid_request", detail) from None
    except InputError as error:
        raise type(error)(error.code, f"{file.filename}: {error}") from None
    return upload, draft
