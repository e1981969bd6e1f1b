"""Renditions of photos. A signature stands in for the key, which an <img> tag cannot send."""

from typing import Literal

from fastapi import Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool

from tuwen.api.guard import TheService, guarded_router
from tuwen.api.problems import ForbiddenError
from tuwen.catalogue.files import for_display
from tuwen.scopes import Scope
from tuwen.signing import Signer

Size = Literal["thumbnail", "display"]

_PATH = "/v1/photos/{content_hash}/{size}.jpg"

router = guarded_router(None, "", "photos")
uploads = guarded_router(Scope.SEARCH, "/v1/renditions", "photos")
ROUTERS = (router, uploads)


class Jpeg(Response):
    media_type = "image/jpeg"


def signed_path(signer: Signer, content_hash: str, size: Size) -> str:
    path = _PATH.format(content_hash=content_hash, size=size)
    return f"{path}?{signer.query(path)}"


@router.get(_PATH, response_class=Jpeg)
async def read_photo(
    request: Request,
    service: TheService,
    content_hash: str,
    size: Size,
    expires: int = 0,
    signature: str = "",
) -> Jpeg:
    """What `url` and `thumbnail_url` point to: upright sRGB, without EXIF or GPS data."""
    path = _PATH.format(content_hash=content_hash, size=size)
    if not (seconds := service.signer.seconds_left(path, expires, signature)):
        raise ForbiddenError(
            "bad_signature", "This link is altered or has expired. Search again for a new one."
        )
    if size == "thumbnail":
        jpeg = await run_in_threadpool(service.files.thumbnail, content_hash)
    else:
        jpeg = await request.app.state.admission.render(lambda: service.files.display(content_hash))
    return Jpeg(jpeg, headers={"Cache-Control": f"private, max-age={seconds}"})


@uploads.post("", response_class=Jpeg)
def render_photo(image: UploadFile) -> Jpeg:
    """An upload as `url` would show it, for formats that browsers lack. Nothing is stored."""
    return Jpeg(for_display(image.file.read()))
