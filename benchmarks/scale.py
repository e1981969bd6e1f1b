"""The benchmarks that need 10,300 real photos, and take half an hour.

python -m benchmarks.scale import PHOTOS             # a folder
python -m benchmarks.scale search CAPTIONS DAQUAR    # afterwards; those photos' captions, by line
"""

import random
import sys
from pathlib import Path

from benchmarks import growth, million
from tuwen_training.readers import read_dataset


def search(captions, daquar):
    """DAQUAR's names for things stand in for short queries. The recall check sees neither kind."""
    questions = [q for photo in read_dataset(daquar).photos for q in photo.questions]
    names = {q.answer.replace("_", " ") for q in questions if "," not in q.answer}
    texts = {"captions": set(captions.read_text("utf-8").splitlines()), "names": names}
    queries = {name: random.Random(0).sample(sorted(own), 400) for name, own in texts.items()}
    million.on_real_photos(queries)
    million.at_a_million(queries)


if __name__ == "__main__":
    {"import": growth.grow, "search": search}[sys.argv[1]](*map(Path, sys.argv[2:]))
