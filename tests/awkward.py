"""Photos as cameras and editors save them, each with the picture that it must decode to."""

import csv

import numpy as np
from PIL import ExifTags, Image, ImageCms

from tests.support import encoded
from tuwen_models.samples import sample_photo


def difference(a, b):
    size = (b.width // 2, b.height // 2)
    return np.abs(np.asarray(a.resize(size), float) - np.asarray(b.resize(size), float)).mean()


def real(data):
    """By name: the file, and a picture, None for any, or False for a refusal."""
    folder = data / "awkward-images"
    cases = {}
    for case in csv.DictReader((folder / "cases.tsv").read_text().splitlines(), delimiter="\t"):
        expected = {"accepted": None, "refused": False}.get(case["expect"])
        if case["expect"] == "same":
            expected = Image.open(folder / case["reference"]).convert("RGB")
        cases[case["file"]] = (folder / case["file"]).read_bytes(), expected
    assert len(cases) == 57
    return cases


def generated():
    """As `real`, with one file for each kind of fault."""
    cat = Image.open(sample_photo()).convert("RGB")
    grey, plain = cat.convert("L"), encoded(cat, "JPEG")
    frames = {"save_all": True, "append_images": [Image.new("RGB", cat.size, "blue")]}
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = cat.transpose(Image.Transpose.ROTATE_90)
    mask = Image.new("L", cat.size)
    mask.paste(255, (100, 50, 350, 250))
    cutout = Image.composite(cat, Image.new("RGB", cat.size, "white"), mask)
    hidden = Image.composite(cat, Image.new("RGB", cat.size, "magenta"), mask)
    palette = hidden.quantize(255)
    with_alpha = Image.merge("RGBA", [*hidden.split(), mask])
    deep = np.asarray(grey).astype(">u2") * 257
    # A profile whose red is sRGB's blue, and the other way round.
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....", 1).replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    reversed_channels = Image.merge("RGB", cat.split()[::-1])
    return {
        "turned.jpg": (encoded(sideways, "JPEG", exif=exif), cat),
        "turned.avif": (encoded(sideways, "AVIF", exif=exif), cat),
        "cmyk.tif": (encoded(cat.convert("CMYK"), "TIFF"), cat),
        "profile.png": (encoded(reversed_channels, icc_profile=swapped), cat),
        "alpha.webp": (encoded(with_alpha, "WEBP", exact=True), cutout),
        "palette.png": (encoded(palette, transparency=palette.getpixel((0, 0))), cutout),
        "deep.tif": (encoded(Image.fromarray(deep.astype(">u2")), "TIFF"), grey.convert("RGB")),
        "fax.tif": (encoded(mask.convert("1"), "TIFF", compression="group4"), mask.convert("RGB")),
        "views.mpo": (encoded(cat, "MPO", **frames), cat),
        "animated.gif": (encoded(cat, "GIF", **frames), cat),
        "progressive.JPG": (encoded(cat, "JPEG", progressive=True), cat),
        "really a bitmap (1).jpg": (encoded(cat, "BMP"), cat),
        "no_extension": (plain, cat),
        "动态 été.jpg": (plain + b"\0\0\0\x18ftypmp42" * 100, cat),
        "bad_exif.jpg": (encoded(cat, "JPEG", exif=b"Exif\0\0" + bytes(40)), cat),
        "50 megapixels.jpg": (encoded(cat.resize((8688, 5792), 0), "JPEG", quality=50), cat),
        "dot.png": (encoded(Image.new("L", (1, 1))), None),
        "strip.png": (encoded(cat.resize((2000, 3))), None),
        "pole.jpg": (encoded(cat.resize((3, 2000)), "JPEG"), None),
        "empty.jpg": (b"", False),
        "half.jpg": (plain[: len(plain) // 2], False),
        "page.pdf": (encoded(cat, "PDF"), False),
        "drawing.svg": (b'<svg xmlns="http://www.w3.org/2000/svg"/>', False),
        "vast.png": (encoded(Image.new("1", (20_000, 20_000))), False),
    }
