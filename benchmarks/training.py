"""The `paper` recipes from an empty cache, beside the same steps in plain fp32 PyTorch."""

from collections import defaultdict

from benchmarks import inputs
from benchmarks.harness import OURS, Timings, around, baseline, report, scratch, time_command
from tests.support import TUWEN, write_table
from tuwen_training.readers import read_dataset

# The baseline would take hours on the whole sets. Every nth photo, for the whole set's number of
# epochs, keeps the shares of encoding and of training.
EVERY = 5
EPOCHS = {"retrieval": 80, "vqa": 80}


def _part_of_pascal(data):
    rows = [row for row in inputs.rows(data / "pascal-sentences") if row["split"] != "test"]
    kept = set(sorted({row["image"] for row in rows})[::EVERY])
    return [
        {
            "image": data / "pascal-sentences" / row["image"],
            "caption": row["caption"],
            "label": row["label"],
        }
        for row in rows
        if row["image"] in kept
    ]


def _part_of_daquar(data):
    photos = [each for each in read_dataset(data / "daquar").photos if each.split != "test"]
    return [
        {"image": photo.path, "question": question.text, "answer": question.answer}
        for photo in photos[::EVERY]
        for question in photo.questions
    ]


def paper_recipes(data):
    for task, rows in (("retrieval", _part_of_pascal(data)), ("vqa", _part_of_daquar(data))):
        timings, photos = defaultdict(Timings), {row["image"] for row in rows}
        for name in around("fp32"):
            program = TUWEN if name == OURS else baseline("in_fp32")
            with scratch() as folder:
                given = inputs.copied(folder / "photos", photos)
                write_table(given / "captions.csv", [r | {"image": r["image"].name} for r in rows])
                options = ("--recipe", "paper", "--epochs", EPOCHS[task], "--out", folder / "out")
                command = ("train", task, given, *options)
                time_command(timings[name], len(photos), *command, program=program)
        report(f"tuwen train {task} --recipe paper, on {len(photos)} photos", timings)
