"""Inputs on which a fast path is calibrated, and others on which it is checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from PIL import Image

from tuwen_models.images import decode

_CALIBRATION_PHOTOS = (
    "astronaut.png chelsea.png motorcycle_left.png rocket.jpg hubble_deep_field.jpg ihc.png "
    "retina.jpg horse.png page.png grass.png coins.png logo.png"
)
_CHECK_PHOTOS = "coffee.png camera.png brick.png"

# Model-written, and as unlike one another as queries and captions can be.
_CALIBRATION_TEXTS = """
    cat | ! | 7 | sunset | blue | wedding photos | IMG_0412.png | 😀🎉 | grandma's birthday 2019
    | a man | running shoes, size 44, black | Eiffel Tower at night | screenshot of a bank statement
    | A portrait of a woman facing the camera. | Three boys are jumping off a pier into the lake .
    | an old red tractor parked beside a wooden barn | where did i leave my keys?
    | A cyclist in a yellow jersey leads the pack up a steep mountain road while fans cheer.
    | close-up of a plate with rice, beans and grilled fish | a living room with a sofa and a tv
    | 厨房 | 两个孩子在雪地里堆雪人 | 桜の下で写真を撮る人々 | 바닷가 | кошка спит на окне
    | سيارة حمراء
    | Zwei Frauen sitzen in einem Straßencafé | un perro negro corre por la playa | बाज़ार में भीड़
    | https://example.org/shop/item?id=5531&ref=mail | a diagram of the human heart, with labels
    | On a grey morning in late autumn, a fisherman in a heavy green coat stands at the end of a
      stone jetty and mends his nets, while behind him gulls circle over the boats, two children
      run along the harbour wall with a kite, and a woman opens the shutters of a small bakery
      whose windows are already misted by the ovens
"""
_CHECK_TEXTS = "two children walk a brown dog along the beach at sunset | guitar | 一杯咖啡"


@dataclass(frozen=True)
class Samples[T]:
    calibration: Iterable[T]  # It may be read only once.
    check: list[T]


def sample_photo(name: str = "chelsea.png") -> Path:
    """One of the photos that come with scikit-image."""
    return Path(str(files("skimage") / "data" / name))


def photo_samples() -> Samples[Image.Image]:
    calibration, check = (
        (decode(sample_photo(name).read_bytes()).pixels for name in names.split())
        for names in (_CALIBRATION_PHOTOS, _CHECK_PHOTOS)
    )
    return Samples(calibration, list(check))


def text_samples() -> Samples[str]:
    return Samples(_CALIBRATION_TEXTS.split("|"), _CHECK_TEXTS.split("|"))
