"""The one image decoder, for imports, queries, thumbnails and training."""

import contextlib
import io
import math
import os
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from tuwen_models import stages
from tuwen_models.errors import InputError, TooLargeError

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF")
MAX_PIXELS = 120_000_000
# Half as much again as the smallest network's input, so that shrinking costs no visible detail.
WORKING_SIDE = 336
THUMBNAIL_SIDE = 400  # the longer one
# Part of every image fingerprint: raise it when a file would decode to another picture.
DECODER_VERSION = 1
DECODED_AT_ONCE = min(os.cpu_count() or 1, 8)  # A large PNG or HEIC file takes 200 MB or more.

_decoding = threading.Semaphore(DECODED_AT_ONCE)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Photo:
    """Upright sRGB pixels, possibly shrunk, and the upright size of the original."""

    pixels: Image.Image
    width: int
    height: int


def decode(data: bytes, side: int = WORKING_SIDE) -> Photo:
    """Decode the first picture in a file, shrunk by a whole factor to no less than `side`."""
    _configure_pillow()
    try:
        with _decoding, stages.DECODE.time():
            return _decode(data, side)
    except UnidentifiedImageError:
        cause = "is not a photo that Tuwen reads" if data else "is empty"
        raise InputError(
            "unreadable_image", f"The file {cause}. Use one of {', '.join(FORMATS)}."
        ) from None
    except Image.DecompressionBombError:
        raise TooLargeError(
            "too_many_pixels",
            f"The photo has more than {MAX_PIXELS // 10**6} megapixels. Make it smaller.",
        ) from None
    except Exception as error:  # On a damaged file, a decoder may raise anything.
        raise InputError(
            "unreadable_image", f"The photo is damaged or cut off ({error}). Save or copy it again."
        ) from error


def is_photo(path: Path) -> bool:
    """By its first bytes, for a file whose name does not tell. A damaged photo is still one."""
    _configure_pillow()
    try:
        Image.open(path, formats=FORMATS).close()
    except Exception as error:
        return not isinstance(error, UnidentifiedImageError)
    return True


def to_jpeg(photo: Photo, longest_side: int) -> bytes:
    """A rendition that every browser shows, without the original's EXIF, GPS or comments."""
    scale = min(1, longest_side / max(photo.pixels.size))
    width, height = (max(1, round(side * scale)) for side in photo.pixels.size)
    pixels = photo.pixels.resize((width, height), reducing_gap=2)
    pixels.info.clear()
    output = io.BytesIO()
    pixels.save(output, "JPEG", quality=85)
    return output.getvalue()


@cache
def _configure_pillow() -> None:
    pi_heif.register_heif_opener()
    # Pillow warns above this figure and raises above twice it; we raise at the figure itself.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def _decode(data: bytes, side: int) -> Photo:
    image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    side = max(side, math.ceil(THUMBNAIL_SIDE * min(width, height) / max(width, height)))
    image.draft(None, (side, side))
    image.load()
    # Read after loading: formats that turn their own pixels have dropped the tag by then.
    orientation = _orientation(image)
    image = _to_srgb(image)
    if (factor := min(image.size) // side) > 1:
        image = image.reduce(factor)
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        if orientation >= 5:
            width, height = height, width
    return Photo(image, width, height)


def _orientation(image: Image.Image) -> int:
    # Damaged EXIF says nothing about the pixels.
    with contextlib.suppress(Exception):
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _to_eight_bits(grey: Image.Image) -> Image.Image:
    """32-bit files do not say what white is, so take the lowest usual value that fits."""
    values = np.nan_to_num(np.asarray(grey, np.float32), posinf=0).clip(0)
    whites = (2**16 - 1,) if "16" in grey.mode else (1, 2**8 - 1, 2**16 - 1, values.max())
    white = next(white for white in whites if values.max() <= 1.5 * white)  # Floats overshoot.
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    if profile:
        # Like browsers, ignore a profile that is damaged or does not fit the pixels.
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            image = converted or image
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is None:
        return image
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
