"""Renditions of photos. A signature stands in for the key, which an <img> tag cannot send."""

from typing import Literal

from fastapi import APIRouter, Response

from tuwen.api.guard import TheService
from tuwen.api.problems import DOCUMENTED, ForbiddenError
from tuwen.signing import Signer

Size = Literal["thumbnail", "display"]

_PATH = "/v1/photos/{content_hash}/{size}.jpg"

router = APIRouter(tags=["photos"], responses=DOCUMENTED)
ROUTERS = (router,)


class Jpeg(Response):
    media_type = "image/jpeg"


def signed_path(signer: Signer, content_hash: str, size: Size) -> str:
    path = _PATH.format(content_hash=content_hash, size=size)
    return f"{path}?{signer.query(path)}"


@router.get(_PATH, response_class=Jpeg)
def read_photo(
    service: TheService, content_hash: str, size: Size, expires: int = 0, signature: str = ""
) -> Jpeg:
    """What `url` and `thumbnail_url` point to: upright sRGB, without EXIF or GPS data."""
    path = _PATH.format(content_hash=content_hash, size=size)
    if not (seconds := service.signer.seconds_left(path, expires, signature)):
        raise ForbiddenError(
            "bad_signature", "This link is altered or has expired. Search again for a new one."
        )
    read = service.files.thumbnail if size == "thumbnail" else service.files.display
    return Jpeg(read(content_hash), headers={"Cache-Control": f"private, max-age={seconds}"})
