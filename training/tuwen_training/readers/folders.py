"""A folder of photos, perhaps sorted by class, or with a text file beside each."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tuwen_models.errors import InputError
from tuwen_models.images import is_photo
from tuwen_training.datasets import SPLITS, Dataset, Entry, Text
from tuwen_training.readers.files import PHOTO_SUFFIXES, composed, read_text

# What a detector's training set keeps beside a photo: numbers, perhaps after a class's name.
_BOX = re.compile(r"[\W\d]*|(\S+)?(\s+[-+.\d]+(e[-+]?\d+)?){4,}")


def read_folder(folder: Path, labelled: bool = True) -> Dataset:
    paths: list[Path] = []
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in folders + files if not name.startswith(".")]
    dataset = read_files(folder, sorted(paths))
    dataset.problems += [
        f"{e.filename}: Cannot read the folder ({e.strerror})." for e in unreadable
    ]
    if labelled:
        _label_by_folder(dataset)
    return dataset


def read_files(folder: Path, paths: Iterable[Path]) -> Dataset:
    dataset, others = Dataset(), {}
    for path in paths:
        # The name is only shown and stored, so bytes that are not UTF-8 can be spelled out.
        relative = os.fsencode(path.relative_to(folder).as_posix())
        name = composed(relative.decode(errors="backslashreplace"))
        try:
            path.lstat()
        except OSError as error:
            dataset.problems.append(f"{name}: Cannot read the file ({error.strerror}).")
            continue
        if path.is_file() and (
            path.suffix.lower() in PHOTO_SUFFIXES if path.suffix else is_photo(path)
        ):
            dataset.photos.append(Entry(where=name, name=name, path=path))
        elif path.is_symlink() or not path.is_dir():
            others[name] = path
    used = _add_captions(dataset, others)
    dataset.ignored = [name for name in others if name not in used]
    return dataset


def _add_captions(dataset: Dataset, others: dict[str, Path]) -> set[str]:
    """Each line of `a.txt` or `a.jpg.txt` is a caption of `a.jpg`. Returns the files it used."""
    by_stem = {name[:-4]: name for name in others if name.lower().endswith(".txt")}
    used = set()
    for entry in dataset.photos:
        stem = entry.name.removesuffix(entry.path.suffix)
        if not (name := by_stem.get(entry.name) or by_stem.get(stem)):
            continue
        try:
            lines = [composed(line.strip()) for line in read_text(others[name]).split("\n")]
        except (InputError, OSError) as error:
            dataset.problems.append(f"{name}: Its captions cannot be read. {error}")
        else:
            if all(map(_BOX.fullmatch, filter(None, lines))):
                continue
            entry.captions = [Text(name, line) for line in lines if line]
        used.add(name)
    if used:
        dataset.notes.append(f"Read captions from {len(used)} text files beside the photos.")
    return used


def _label_by_folder(dataset: Dataset) -> None:
    """Only if every photo is at `class/`, or every one at `split/class/` or `split/`."""
    places = [entry.name.split("/")[:-1] for entry in dataset.photos]
    splits = [SPLITS.get(place[0].lower()) if place else None for place in places]
    if all(splits) and len(set(splits)) > 1:
        places = [place[1:] for place in places]
        for entry, split in zip(dataset.photos, splits, strict=True):
            entry.split = split
        dataset.notes.append("The top folders' names are read as splits.")
    if all(len(place) == 1 for place in places) and len({place[0] for place in places}) > 1:
        for entry, place in zip(dataset.photos, places, strict=True):
            entry.labels = place
        dataset.notes.append("Each photo has its folder's name as its label.")
    elif (loose := places.count([])) and loose < sum(len(place) == 1 for place in places):
        dataset.notes.append(f"Folders are not read as labels, as {loose} photos lie outside them.")
