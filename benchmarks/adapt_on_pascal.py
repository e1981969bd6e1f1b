"""The `adapt` recipe on five seeded splits of Pascal Sentences and on CLIP4CMR's.

python -m benchmarks.adapt_on_pascal PASCAL FLICKR    # each a folder with captions.csv

Every model is also scored on FLICKR, which it never saw.
"""

import random
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from tuwen.cli.inputs import open_inputs
from tuwen.cli.output import print_table
from tuwen_models.spaces import pretrained_space, trained_space
from tuwen_training.datasets import Dataset
from tuwen_training.evaluation import evaluate
from tuwen_training.progress import Reporter
from tuwen_training.retrieval_adapt import TuningConfig, train_tuned

SEEDS = range(5)
R1 = ("text_to_image_r1", "image_to_text_r1")
MAPS = ("map", "single_caption_map")


def _shuffled_by_label(photos, seed):
    by_label = defaultdict(list)
    for photo in sorted(photos, key=lambda photo: photo.name):
        by_label[photo.labels[0]].append(photo)
    chance = random.Random(seed)
    return [chance.sample(own, len(own)) for own in by_label.values()]


def seeded(photos, seed):
    """Of each class's 50 photos, 5 to test, 5 to validate on and 40 to train on."""
    return [
        replace(photo, split="test" if n < 5 else "val" if n < 10 else "train")
        for own in _shuffled_by_label(photos, seed)
        for n, photo in enumerate(own)
    ]


def clip4cmr(photos, folder):
    """Its 200 test photos. Training carves validation out of the other 800."""
    test = set((folder / "clip4cmr_test_ids.txt").read_text().split())
    return [replace(p, split="test" if p.path.stem in test else "train") for p in photos]


def main(pascal_folder, flickr_folder):
    (pascal, cache, *_), (flickr, *_) = open_inputs(pascal_folder), open_inputs(flickr_folder)
    quiet = Reporter(quiet=True)

    def figures(space, data):
        own, other = (evaluate(space, each, cache, quiet) for each in (data, flickr))
        return [own[name] for name in MAPS + R1] + [other[name] for name in R1]

    def both(photos, seed):
        data = Dataset(photos)
        with tempfile.TemporaryDirectory() as scratch:
            bundle = train_tuned(data, Path(scratch, "out"), TuningConfig(seed=seed), cache, quiet)
        return [figures(space, data) for space in (pretrained_space(), trained_space(bundle))]

    runs = {f"seed {seed}": both(seeded(pascal.photos, seed), seed) for seed in SEEDS}
    runs["mean"] = np.mean(list(runs.values()), 0).tolist()
    runs["CLIP4CMR"] = both(clip4cmr(pascal.photos, pascal_folder), 0)
    print_table(
        ("split", "model", *MAPS, *R1, *(f"flickr_{name}" for name in R1)),
        (
            (split, model, *row)
            for split, rows in runs.items()
            for model, row in zip(("pretrained", "adapt"), rows, strict=True)
        ),
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
