"""Reading a text file, and finding photos' files."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from pathlib import Path, PurePosixPath

from tuwen_models.errors import InputError

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".tif", ".tiff"),
    *(".bmp", ".avif", ".heic", ".heif", ".hif"),
}


def read_text(path: Path, save_as: str = "UTF-8") -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            "bad_table", f"{path}, line {line}: the text is not UTF-8. Save it as {save_as}."
        ) from None


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def names_a_photo(text: str) -> bool:
    return f".{text.rpartition('.')[2].strip().lower()}" in PHOTO_SUFFIXES and "." in text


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


def locate(folder: Path, names: Collection[str], notes: list[str]) -> dict[str, Path | InputError]:
    """Each name's file. For one that is not found, the path as it was given.

    If most are not where the table says, it gives bare names, and its folder is searched. A single
    lost photo is not searched for, since another with its name would take its captions.
    """

    @cache
    def listing(parent: Path) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in os.listdir(parent) if os.path.isdir(parent) else ():  # noqa: PTH112, PTH208
            spellings[_folded(name)].append(name)
        return spellings

    def spelled(name: str) -> Path:
        """Windows ignores case, and a Mac the Unicode form of accents."""
        path = folder
        for part in PurePosixPath(name).parts:
            alike = listing(path).get(_folded(part), [])
            same = [each for each in alike if composed(each) == part] or alike
            path /= same[0] if len(same) == 1 else part
        return path

    paths = {n: folder / n if os.path.lexists(folder / n) else spelled(n) for n in names}
    lost = [name for name, path in paths.items() if not os.path.lexists(path) and "/" not in name]
    located: dict[str, Path | InputError] = dict(paths)
    if 2 * len(lost) <= len(names):
        return located
    by_name = defaultdict(list)
    for path in photos_under(folder):
        for key in (path.name, path.stem):
            by_name[_folded(key)].append(path)
    for name in lost:
        if len(found := by_name.get(_folded(name), [])) > 1:
            both = " or ".join(path.relative_to(folder).as_posix() for path in found[:2])
            located[name] = InputError("bad_row", f"It could be {both}. Give its path.")
        elif found:
            located[name] = found[0]
    if moved := sum(isinstance(located[n], Path) and located[n] != paths[n] for n in lost):
        notes.append(f"Found {moved} photos by their names alone, under the table's folder.")
    return located


def _folded(name: str) -> str:
    return composed(name).casefold()
