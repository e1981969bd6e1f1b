"""A folder of photos."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from tuwen_models.images import is_photo
from tuwen_training.datasets import Dataset, Entry

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".tif", ".tiff"),
    *(".bmp", ".avif", ".heic", ".heif", ".hif"),
}


def read_folder(folder: Path) -> Dataset:
    paths: list[Path] = []
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in folders + files if not name.startswith(".")]
    dataset = read_files(folder, sorted(paths))
    dataset.problems += [
        f"{e.filename}: Cannot read the folder ({e.strerror})." for e in unreadable
    ]
    return dataset


def read_files(folder: Path, paths: Iterable[Path]) -> Dataset:
    dataset = Dataset()
    for path in paths:
        # The name is only shown and stored, so bytes that are not UTF-8 can be spelled out.
        relative = os.fsencode(path.relative_to(folder).as_posix())
        name = composed(relative.decode(errors="backslashreplace"))
        if path.is_file() and (
            path.suffix.lower() in PHOTO_SUFFIXES if path.suffix else is_photo(path)
        ):
            dataset.photos.append(Entry(where=name, name=name, path=path))
        elif path.is_symlink() or not path.is_dir():
            dataset.ignored.append(name)
    return dataset


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def photos_under(folder: Path) -> list[Path]:
    """By their names alone. Large data sets are often linked in, so links are followed."""
    found: list[Path] = []
    visited: set[str] = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = sorted(n for n in folders if not n.startswith(".") and real not in visited)
        visited.add(real)
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES]
    return found
