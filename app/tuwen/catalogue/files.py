"""Photos' originals and thumbnails, stored once for each content hash."""

from dataclasses import dataclass
from functools import cached_property

from PIL import Image

from tuwen.storage import Storage
from tuwen_models.disk import content_hash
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
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def has(self, key: str) -> bool:
        return all(map(self._storage.exists, _paths(key)))

    def has_original(self, key: str) -> bool:
        return self._storage.exists(_paths(key)[0])

    def put(self, upload: Upload) -> None:
        if not self.has(upload.hash):
            contents = (upload.data, upload.thumbnail)
            for path, content in zip(_paths(upload.hash), contents, strict=True):
                self._storage.write(path, content)

    def remove(self, key: str) -> None:
        for path in _paths(key):
            self._storage.remove(path)

    def copy_to(self, other: PhotoFiles, key: str) -> bool:
        """Returns whether the other then has the original."""
        for path in _paths(key):
            self._storage.copy_to(other._storage, path)
        return other.has_original(key)

    def original(self, key: str) -> bytes:
        return self._read(_paths(key)[0])

    def thumbnail(self, key: str) -> bytes:
        return self._read(_paths(key)[1])

    def display(self, key: str) -> bytes:
        """Made on request: few photos are ever opened, and browsers cache those that are."""
        return for_display(self.original(key))

    def _read(self, path: str) -> bytes:
        try:
            return self._storage.read(path)
        except FileNotFoundError:
            raise NotFoundError("not_found", "This photo's file is no longer stored.") from None


def for_display(data: bytes) -> bytes:
    return to_jpeg(decode(data, DISPLAY_SIDE * 2 // 3), DISPLAY_SIDE)


def _paths(key: str) -> tuple[str, str]:
    return f"originals/{key[:2]}/{key}", f"thumbnails/{key[:2]}/{key}.jpg"
