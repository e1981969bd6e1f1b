"""Generated photos with questions, where the right answer and the right region are known."""

import random

import numpy as np
from PIL import Image, ImageDraw

from tests.support import SHAPES, shape, write_table

SIDES = {"circle": 60, "square": 4, "triangle": 3}
COLOURS = ("red", "green", "blue", "orange")
PART_NUMBERS = {"circle": "KX-200", "square": "Flansch Ø12", "triangle": "楔子"}


def scene(seed):
    """Two shapes in two colours. Only looking at the right one tells which colour is its own."""
    chance = random.Random(seed)
    image = Image.new("RGB", (448, 336), "white")
    quarters = chance.sample([(0, 0), (0, 1), (1, 0), (1, 1)], 2)
    objects = list(
        zip(chance.sample(list(SIDES), 2), chance.sample(COLOURS, 2), quarters, strict=True)
    )
    for name, colour, (row, column) in objects:
        x, y = 112 + 224 * column + chance.randint(-25, 25), 84 + 168 * row + chance.randint(-9, 9)
        ImageDraw.Draw(image).regular_polygon((x, y, 62), SIDES[name], fill=colour)
    return image, objects


def questions(objects):
    """Each with its answer, and the row and column of the quarter that it is about."""
    for name, colour, quarter in objects:
        yield f"What colour is the {name}?", colour, quarter
        yield f"What shape is the {colour} object?", name, quarter


def by_quarter(grid):
    half = len(grid) // 2
    return np.asarray(grid).reshape(2, half, 2, half).sum((1, 3))


def write_scenes(folder, train, test):
    rows = []
    for seed in range(train + test):
        image, objects = scene(seed)
        image.save(folder / f"{seed}.png")
        split = "train" if seed < train else "test"
        rows += [
            {"image": f"{seed}.png", "question": question, "answer": answer, "split": split}
            for question, answer, _ in questions(objects)
        ]
    write_table(folder / "captions.csv", rows)
    return folder


def write_parts(folder):
    """Questions whose answers no pretrained model can know."""
    rows = []
    for name in SHAPES:
        for number, split in enumerate(("train", "train", "train", "val", "test")):
            file = f"{name}{number}.png"
            (folder / file).write_bytes(shape(name, number))
            rows += [
                {"image": file, "question": question, "answer": PART_NUMBERS[name], "split": split}
                for question in ("Which part is this?", "What is the part called?")
            ]
    write_table(folder / "captions.csv", rows)
    return folder
