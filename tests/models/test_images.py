import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from tests.awkward import difference
from tests.support import encoded
from tuwen_models.errors import InputError, TooLargeError
from tuwen_models.images import decode, to_jpeg
from tuwen_models.samples import sample_photo


@pytest.fixture(scope="module")
def cat():
    return Image.open(sample_photo()).convert("RGB")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_come_out_upright(cat, kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encoded(cat, kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(cat, exif=exif))))
    photo = decode(data)
    assert (photo.width, photo.height) == photo.pixels.size == expected.size
    assert difference(photo.pixels, expected) < 4


def test_transparency_is_laid_on_white():
    image = Image.new("RGBA", (4, 4), (0, 0, 0, 0))
    image.putpixel((0, 0), (255, 0, 0, 255))
    pixels = decode(encoded(image)).pixels
    assert (pixels.getpixel((0, 0)), pixels.getpixel((3, 3))) == ((255, 0, 0), (255, 255, 255))


def test_sixteen_bits_are_scaled_and_not_clipped(cat):
    grey = cat.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert difference(decode(encoded(deep)).pixels, grey.convert("RGB")) == 0


@pytest.mark.parametrize(("dtype", "white"), [(np.float32, 1), (np.float32, 255), (np.int32, 255)])
def test_thirty_two_bits_are_scaled(cat, dtype, white):
    grey = cat.convert("L")
    deep = Image.fromarray((np.asarray(grey, float) * white / 255).astype(dtype))
    assert difference(decode(encoded(deep, "TIFF")).pixels, grey.convert("RGB")) < 1


def test_a_thin_photo_has_a_thumbnail():
    thumbnail = to_jpeg(decode(encoded(Image.new("RGB", (2000, 1)))), 400)
    assert Image.open(io.BytesIO(thumbnail)).size == (400, 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_damaged_header_gives_a_photo_or_a_refusal(cat, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    whole, refused = encoded(cat.resize((16, 12)), kind, exif=exif), 0
    for place in range(150):
        try:
            to_jpeg(
                decode(whole[:place] + bytes([0 if whole[place] else 1]) + whole[place + 1 :]), 8
            )
        except InputError:
            refused += 1
    assert refused > 0
    assert decode(whole).pixels.size == (12, 16)


def test_cmyk_keeps_its_colours(cat):
    assert difference(decode(encoded(cat.convert("CMYK"), "JPEG")).pixels, cat) < 4


def test_a_large_photo_is_shrunk_but_reports_its_own_size(cat):
    photo = decode(encoded(cat.resize((4000, 3000)), "JPEG"))
    assert (photo.width, photo.height) == (4000, 3000)
    assert photo.pixels.width <= 2000
    assert difference(photo.pixels, cat) < 4


def test_files_that_are_not_whole_photos_are_refused(cat):
    for data, cause in [(b"", "empty"), (b"<html>", "not a photo"), (encoded(cat)[:9000], "cut")]:
        with pytest.raises(InputError, match=cause):
            decode(data)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused():
    with pytest.raises(TooLargeError, match="megapixels"):
        decode(encoded(Image.new("1", (12_000, 11_000))))


def test_a_rendition_has_no_location(cat):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    original = encoded(cat, "JPEG", exif=exif, comment=b"at home")
    assert Image.open(io.BytesIO(original)).getexif()
    rendition = to_jpeg(decode(original), 100)
    assert not Image.open(io.BytesIO(rendition)).getexif()
    assert b"at home" not in rendition
