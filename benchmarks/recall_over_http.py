"""A real server's vectors and exact-pair R@1, beside those of plain transformers code in fp32.

python -m benchmarks.recall_over_http FOLDER    # FOLDER holds captions.csv
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

from benchmarks.harness import use_imported
from benchmarks.speed import by_photo, by_text
from tests.support import server
from tuwen.catalogue.features import FeatureStore
from tuwen.database import Database
from tuwen.settings import Settings
from tuwen_models.disk import content_hash
from tuwen_models.hub import SIGLIP2
from tuwen_models.scoring import unit_length
from tuwen_models.spaces import pretrained_space


def plain_vectors(folder, names, texts):
    """No Tuwen code runs."""
    model = AutoModel.from_pretrained(SIGLIP2.name, revision=SIGLIP2.revision, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(SIGLIP2.name, revision=SIGLIP2.revision)

    def of_photos(batch):
        photos = [Image.open(folder / name).convert("RGB") for name in batch]
        return model.get_image_features(**processor(images=photos, return_tensors="pt"))

    def of_texts(batch):
        lower = [text.lower() for text in batch]
        padding = {"padding": "max_length", "max_length": 64, "truncation": True}
        return model.get_text_features(**processor(text=lower, **padding, return_tensors="pt"))

    @torch.inference_mode()
    def vectors(encode, items):
        parts = [encode(items[i : i + 16]).pooler_output for i in range(0, len(items), 16)]
        return torch.nn.functional.normalize(torch.cat(parts)).numpy()

    return vectors(of_photos, names), vectors(of_texts, texts)


def served_answers(folder, names, texts):
    """The first photo for each text, and the first text for each photo."""
    with server(use_imported(folder) / "log") as http:
        photos = [by_text(http, text).json()["results"][0]["name"] for text in texts]
        return photos, [by_photo(http, folder / n).json()["results"][0]["text"] for n in names]


def report_cosines(title, encoder, contents, expected):
    settings, keys = Settings(), [content_hash(content) for content in contents]
    stored = FeatureStore(Database(settings), settings.feature_cache).get(encoder.fingerprint, keys)
    cosines = (unit_length(np.array([stored[key] for key in keys])) * expected).sum(1)
    print(f"Cosine of {title}: mean {cosines.mean():.4f}, p1 {np.quantile(cosines, 0.01):.4f}")


def main(folder):
    with (folder / "captions.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    owners, texts = [row["image"] for row in rows], [row["caption"].strip() for row in rows]
    captions = defaultdict(list)
    for owner, text in zip(owners, texts, strict=True):
        captions[owner].append(text)

    def report(title, photos, first_texts):
        to_image = mean(photo == owner for photo, owner in zip(photos, owners, strict=True))
        to_text = mean(t in own for t, own in zip(first_texts, captions.values(), strict=True))
        print(f"{title}: text to image {to_image:.4f}, image to text {to_text:.4f}", flush=True)

    names, space = list(captions), pretrained_space()
    report("Tuwen over HTTP", *served_answers(folder, names, texts))
    of_photos, of_texts = plain_vectors(folder, names, texts)
    scores = of_texts @ of_photos.T
    firsts = [names[i] for i in scores.argmax(1)], [texts[i] for i in scores.argmax(0)]
    report("transformers, fp32", *firsts)
    report_cosines("photos", space.images, ((folder / n).read_bytes() for n in names), of_photos)
    report_cosines("captions", space.texts, texts, of_texts)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
