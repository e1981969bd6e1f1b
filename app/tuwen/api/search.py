"""Photo to captions, text to photos, and photo to photos."""

from typing import Annotated, Any

from fastapi import Depends, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from tuwen.api.guard import TheService, guarded_router
from tuwen.api.items import ModelChoice, Multipart, OnePhoto, Selection
from tuwen.api.views import Audience, CaptionView, ImageView, TheAudience
from tuwen.catalogue.drafts import Text
from tuwen.schema import Kind
from tuwen.scopes import Scope
from tuwen.search.queries import Window

MAX_K = 1000
MAX_OFFSET = 100_000


router = guarded_router(Scope.SEARCH, "/v1/search", "search")
ROUTERS = (router,)


class Options(Selection, ModelChoice):
    k: int = Field(Window.k, ge=1, le=MAX_K, description="How many results to return.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many to skip first.")
    min_score: float | None = Field(None, ge=-1, le=1, description="Leave out lower scores.")

    def window(self, audience: Audience) -> Window:
        chosen = self.parsed()
        audience.check(chosen)
        return Window(self.k, self.offset, self.min_score, chosen)


class TextSearch(Options):
    q: Text


class PhotoSearch(OnePhoto, Options):
    pass


class Scored(BaseModel):
    score: float = Field(description="The cosine in the model's space. `adapt` lowers some.")


class ImageHit(Scored, ImageView):
    pass


class CaptionHit(Scored, CaptionView):
    pass


class Found[T](BaseModel):
    results: list[T]
    model: str = Field(description="The id of the model version that answered.")
    has_more: bool
    warnings: list[str]


async def _options_in_url(options: Annotated[Options, Query()]) -> Options:
    return options


async def _photo_search(
    form: Annotated[PhotoSearch, Multipart],
    in_url: Annotated[Options, Depends(_options_in_url)],
) -> PhotoSearch:
    """Options may stand in the URL or in the form, which wins."""
    given = {name: getattr(form, name) for name in form.model_fields_set}
    return form.model_copy(update=dict(in_url) | given)


ThePhotoSearch = Annotated[PhotoSearch, Depends(_photo_search)]


# The routes are async so that FastAPI checks a response without a second trip to a thread.
@router.post("/captions", response_model=Found[CaptionHit])
async def search_captions(
    service: TheService, audience: TheAudience, search: ThePhotoSearch
) -> Any:
    """The captions that fit a photo best. No text is repeated."""
    return await run_in_threadpool(_found, service, audience, Kind.CAPTION, search)


@router.get("/images", response_model=Found[ImageHit])
async def search_images(
    service: TheService, audience: TheAudience, search: Annotated[TextSearch, Query()]
) -> Any:
    """The photos that fit a text best."""
    return await run_in_threadpool(_found, service, audience, Kind.IMAGE, search)


@router.post("/images", response_model=Found[ImageHit])
async def search_similar_images(
    service: TheService, audience: TheAudience, search: ThePhotoSearch
) -> Any:
    """The photos that are most like a photo. A search by `image_id` leaves that photo out."""
    return await run_in_threadpool(_found, service, audience, Kind.IMAGE, search)


def _found(
    service: TheService, audience: Audience, kind: Kind, search: TextSearch | PhotoSearch
) -> dict[str, Any]:
    window, searcher = search.window(audience), service.searcher(search.model_for(audience))
    if isinstance(search, TextSearch):
        query = searcher.by_text(search.q)
    elif isinstance(photo := search.photo(), bytes):
        query = searcher.by_upload(photo)
    else:
        query = searcher.by_stored_photo(photo)
    results = searcher.search(kind, query, window)
    return {
        "results": [audience.fields(item) | {"score": score} for item, score in results.hits],
        "model": results.model,
        "has_more": results.has_more,
        "warnings": results.warnings,
    }
