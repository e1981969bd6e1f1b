"""Photos' originals and thumbnails, stored once for each content hash."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image

from tuwen_models.disk import content_hash, write_atomically
from tuwen_models.encoders import ImageEncoder
from tuwen_models.errors import NotFoundError
from tuwen_models.images import THUMBNAIL_SIDE, WORKING_SIDE, Photo, decode, to_jpeg

DISPLAY_SIDE = 2048


@dataclass(frozen=True)
class Upload:
    """A file on its way in. It is decoded only if the catalogue does not know it yet."""

    data: bytes

    @cached_property
    def hash(self) -> str:
        return content_hash(self.data)

    @cached_property
    def photo(self) -> Photo:
        return decode(self.data)

    @cached_property
    def thumbnail(self) -> bytes:
        return to_jpeg(self.photo, THUMBNAIL_SIDE)

    def pixels_for(self, encoder: ImageEncoder) -> Image.Image:
        enough = encoder.working_side == WORKING_SIDE
        return self.photo.pixels if enough else encoder.decode(self.data)


class PhotoFiles:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir

    def has(self, key: str) -> bool:
        return all(path.exists() for path in self._paths(key))

    def put(self, upload: Upload) -> None:
        if not self.has(upload.hash):
            contents = (upload.data, upload.thumbnail)
            for path, content in zip(self._paths(upload.hash), contents, strict=True):
                write_atomically(path, content)

    def remove(self, key: str) -> None:
        for path in self._paths(key):
            path.unlink(missing_ok=True)

    def copy_to(self, other: "PhotoFiles", key: str) -> None:
        """Those that it has and the other lacks."""
        for own, theirs in zip(self._paths(key), other._paths(key), strict=True):
            if not theirs.exists():
                with suppress(FileNotFoundError), own.open("rb") as file:
                    write_atomically(theirs, file)

    def original_path(self, key: str) -> Path:
        return self._data_dir / "originals" / key[:2] / key

    def original(self, key: str) -> bytes:
        return _read(self.original_path(key))

    def thumbnail(self, key: str) -> bytes:
        return _read(self._paths(key)[1])

    def display(self, key: str) -> bytes:
        """Made on request: few photos are ever opened, and browsers cache those that are."""
        return for_display(self.original(key))

    def _paths(self, key: str) -> tuple[Path, Path]:
        return self.original_path(key), self._data_dir / "thumbnails" / key[:2] / f"{key}.jpg"


def for_display(data: bytes) -> bytes:
    return to_jpeg(decode(data, DISPLAY_SIDE * 2 // 3), DISPLAY_SIDE)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise NotFoundError("not_found", "This photo's file is no longer stored.") from None
