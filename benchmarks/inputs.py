"""Photos and texts to time. Nothing was tuned on them."""

import csv
import random

import numpy as np
from PIL import Image

from benchmarks.harness import KEPT
from tests.support import encoded
from tuwen_models.disk import write_atomically

PHONE = (4032, 3024)


def rows(dataset):
    with (dataset / "captions.csv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table))


def captions(dataset):
    return _shuffled(row["caption"].strip() for row in rows(dataset))


def photos(dataset):
    return _shuffled(dataset.rglob("*.jpg"))


def phone_photos(dataset, count):
    """Real photos enlarged to 12 megapixels, with the grain that makes a phone's files 3 MB."""
    folder = KEPT / "phone"
    folder.mkdir(exist_ok=True)
    grain = np.random.default_rng(0).normal(0, 4, (*PHONE[::-1], 1)).round().astype(np.int16)
    paths = []
    for source in photos(dataset)[-count:]:
        paths.append(folder / source.name)
        if not paths[-1].exists():
            pixels = np.asarray(Image.open(source).convert("RGB").resize(PHONE)) + grain
            photo = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            write_atomically(paths[-1], encoded(photo, "JPEG", quality=92))
    return paths


def copied(folder, paths):
    folder.mkdir()
    for path in paths:
        (folder / path.name).write_bytes(path.read_bytes())
    return folder


def _shuffled(values):
    distinct = sorted(set(values))
    return random.Random(0).sample(distinct, len(distinct))
