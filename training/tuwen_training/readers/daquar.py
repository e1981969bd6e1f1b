"""DAQUAR (Malinowski and Fritz 2014): a question that names its photo, then a line of answers."""

import re
from collections.abc import Iterator
from pathlib import Path

from tuwen_training.datasets import Dataset, Entry, Question, Split
from tuwen_training.readers.files import composed, photos_under, read_text

_PHOTO = re.compile(r"(image)(\d+)", re.IGNORECASE)


def find(path: Path) -> list[Path]:
    """A file stands for itself, and a folder for the full set or, without it, the reduced one."""
    if path.is_file():
        return [path] if path.match("qa.*.txt") else []
    return sorted(path.glob("qa.894.raw.*.txt")) or sorted(path.glob("qa.37.raw.*.txt"))


def read(files: list[Path]) -> Dataset:
    folder, dataset = files[0].parent, Dataset()
    photos = {path.stem.lower(): path for path in photos_under(folder)}
    for file in files:
        split: Split = "test" if "test" in file.name else "train"
        entries: dict[str, Entry] = {}
        for stem, question in _questions(file, dataset.problems):
            if stem not in entries:
                path = photos.get(stem, folder / "images" / f"{stem}.png")
                name = path.relative_to(folder).as_posix()
                entries[stem] = Entry(f"{question.where} ({name})", name, path, split=split)
            entries[stem].questions.append(question)
        dataset.photos += entries.values()
    return dataset


def _questions(file: Path, problems: list[str]) -> Iterator[tuple[str, Question]]:
    """Lines are told apart by what they hold, so a lost one shifts no answer."""
    lines = [
        (f"{file.name}, line {number}", composed(" ".join(line.split())))
        for number, line in enumerate(read_text(file).split("\n"), start=1)
        if line.strip()
    ]
    if not lines:
        problems.append(f"{file.name}: The file is empty.")
    photos = [_PHOTO.search(line) for _, line in lines]
    for index, ((where, line), photo) in enumerate(zip(lines, photos, strict=True)):
        if not photo:
            if index == 0 or not photos[index - 1] or line.endswith("?"):
                problems.append(f"{where}: It neither names a photo, as in image3, nor answers.")
        elif index + 1 == len(lines) or photos[index + 1] or lines[index + 1][1].endswith("?"):
            problems.append(f"{where}: The question has no answer on the next line.")
        else:
            # With its number, a model could learn a photo by heart without looking at it.
            text, answer = _PHOTO.sub(r"\1", line).replace(" ?", "?"), lines[index + 1][1]
            question = Question(where, text, answer=answer, lists_several="," in answer)
            yield photo[0].lower(), question
