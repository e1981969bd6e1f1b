"""Exact-pair R@1 of a real server, beside that of plain transformers code in fp32.

python -m benchmarks.recall_over_http FOLDER    # FOLDER holds captions.csv
"""

import csv
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

from tests.support import ADMIN_KEY, run, server
from tuwen_models.hub import SIGLIP2


def plain_answers(folder, names, texts):
    """The first photo for each text, and the first text for each photo. No Tuwen code runs."""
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
        return torch.nn.functional.normalize(torch.cat(parts))

    scores = vectors(of_texts, texts) @ vectors(of_photos, names).T
    return [names[i] for i in scores.argmax(1)], [texts[i] for i in scores.argmax(0)]


def served_answers(folder, names, texts, scratch):
    os.environ.update(TUWEN_DATA_DIR=f"{scratch}/data", TUWEN_CACHE_DIR=f"{scratch}/cache")
    os.environ.update(TUWEN_ADMIN_KEY=ADMIN_KEY)
    os.environ.pop("TUWEN_DATABASE_URL", None)

    def timed(title, ask, queries, field):
        answers, seconds = [], []
        for query in queries:
            start = time.perf_counter()
            answers.append(ask(query).json()["results"][0][field])
            seconds.append(time.perf_counter() - start)
        print(f"{title}: median {1000 * median(seconds):.0f} ms", flush=True)
        return answers

    def by_text(text):
        return http.get("/v1/search/images", params={"q": text})

    def by_photo(name):
        return http.post("/v1/search/captions", files={"image": (folder / name).read_bytes()})

    start = time.perf_counter()
    print(run("import", folder).stdout.strip(), f"{time.perf_counter() - start:.0f} s", flush=True)
    with server(Path(scratch, "log")) as http:
        return timed("text", by_text, texts, "name"), timed("photo", by_photo, names, "text")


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

    with tempfile.TemporaryDirectory() as scratch:
        report("Tuwen over HTTP", *served_answers(folder, list(captions), texts, scratch))
    report("transformers, fp32", *plain_answers(folder, list(captions), texts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
