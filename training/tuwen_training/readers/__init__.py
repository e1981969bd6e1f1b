"""Data sets in each layout that Tuwen reads."""

import os
from collections.abc import Iterator
from pathlib import Path

from tuwen_models.disk import is_there
from tuwen_models.errors import InputError
from tuwen_models.images import is_photo
from tuwen_training.datasets import SPLITS, Dataset, Entry, Split
from tuwen_training.readers import caption_sets, daquar, exported, vqa_json
from tuwen_training.readers.files import PHOTO_SUFFIXES, photos_under
from tuwen_training.readers.folders import read_files, read_folder
from tuwen_training.readers.rows import SUFFIXES, Rows, read_rows
from tuwen_training.readers.table import gather_rows

FOLDER_TABLE = "captions.csv"
HUGGING_FACE_TABLES = ("metadata.jsonl", "metadata.csv")

_DESCRIBING = (*SUFFIXES, ".json", ".txt", ".token")
# A file with one of these names may also be about something else.
_LIKELY = (*HUGGING_FACE_TABLES, "captions.txt", "flickr8k.token.txt", "*.token")
# COCO and Flickr8k keep their captions in these, beside the photos' folder.
_TEXT_FOLDERS = ("annotations", "Flickr8k_text")


def reading_warnings(dataset: Dataset) -> list[str]:
    tables = [name for name in dataset.ignored if name.lower().endswith(SUFFIXES)]
    unused = [f"Ignored {name}. To use that table, give its own path." for name in tables]
    return dataset.notes + unused + dataset.label_warnings()


def read_dataset(path: Path, folder_labels: bool = True) -> Dataset:
    if not is_there(path):
        raise InputError("no_dataset", f"{path} does not exist.")
    if path.is_file() and path.name == exported.LISTING:
        return exported.read(path)
    if (path / FOLDER_TABLE).is_file():
        return noting_unlisted(_read_table(path / FOLDER_TABLE), path)
    if (path / exported.LISTING).is_file():
        return exported.read(path / exported.LISTING)
    if files := daquar.find(path):
        return daquar.read(files)
    if files := vqa_json.find(path):
        return vqa_json.read(files)
    if path.is_dir():
        parts = _parts(path)
        return _joined(path, parts) if parts else read_folder(path, folder_labels)
    if path.suffix.lower() in _DESCRIBING:
        return _read_table(path)
    if path.suffix.lower() in PHOTO_SUFFIXES or is_photo(path):
        return read_files(path.parent, [path])
    raise InputError(
        "no_dataset",
        f"{path} is not a folder, a photo or a table ({', '.join(_DESCRIBING)}). Save a "
        'spreadsheet as .xlsx or "CSV UTF-8", and unpack a zip file.',
    )


def noting_unlisted(dataset: Dataset, folder: Path) -> Dataset:
    """Whoever gives a folder may expect all of its photos, not only those that a table names."""
    listed = {os.path.normpath(entry.path.absolute()) for entry in dataset.photos}
    if left := [p for p in photos_under(folder) if os.path.normpath(p.absolute()) not in listed]:
        example = left[0].relative_to(folder).as_posix()
        dataset.notes.append(f"Left out {len(left)} photos that no row names, such as {example!r}.")
    return dataset


def lists_photos(path: Path) -> bool:
    try:
        return any(isinstance(row, dict) and "image" in row for _, row in _rows(path, [])[0])
    except InputError, OSError:
        return False


def _rows(path: Path, notes: list[str]) -> tuple[Rows, Path]:
    """With the folder that their paths start from."""
    rows: Rows
    if path.suffix.lower() == ".json":
        rows = caption_sets.json_rows(path, notes)
    elif path.suffix.lower() in (".txt", ".token") and caption_sets.is_token_file(path):
        rows = caption_sets.token_rows(path)
    else:
        return read_rows(path, notes), path.parent
    folder = path.absolute().parent
    return rows, folder.parent if folder.name in _TEXT_FOLDERS else path.parent


def _read_table(path: Path, shown: str = "") -> Dataset:
    dataset = Dataset()
    return gather_rows(dataset, shown or path.name, *_rows(path, dataset.notes))


def _parts(folder: Path) -> dict[Path, Split | None]:
    """The files that describe a folder's photos, with each one's split."""
    own = list(_describing(folder))
    if own and all(path.match("captions_*.json") for path in own):
        named = {path: next(filter(path.stem.__contains__, SPLITS), "") for path in own}
        return {path: SPLITS.get(name) for path, name in named.items()}
    if len(own) > 1:
        names = " and ".join(path.relative_to(folder).as_posix() for path in own)
        raise InputError("bad_table", f"{folder} holds {names}. Give the path of the one to use.")
    return dict.fromkeys(own) or {
        path: SPLITS[inner.name.lower()]
        for inner in sorted(folder.iterdir())
        if inner.name.lower() in SPLITS and inner.is_dir()
        for path in _describing(inner)
    }


def _describing(folder: Path) -> Iterator[Path]:
    for place in (folder, *(folder / name for name in _TEXT_FOLDERS)):
        for path in sorted(place.glob("[!.]*")):
            name = Path(path.name.lower())
            if (
                name.match("captions_*.json")
                or (name.stem == "captions" and name.suffix in (*SUFFIXES, ".json"))
                or (any(map(name.match, _LIKELY)) and lists_photos(path))
            ):
                yield path


def _joined(folder: Path, parts: dict[Path, Split | None]) -> Dataset:
    """A lone part has no split, so that it serves for training and for scoring alike."""
    whole = Dataset()
    owners: dict[str, Entry] = {}
    for path, split in parts.items():
        part = _read_table(path, shown := path.relative_to(folder).as_posix())
        inner = "" if path.parent.name in _TEXT_FOLDERS else path.parent.relative_to(folder)
        for entry in part.photos:
            entry.name = Path(inner, entry.name).as_posix()
            entry.split = entry.split or (split if len(parts) > 1 else None)
            first = owners.setdefault(entry.external_id, entry) if entry.external_id else entry
            if first is entry:
                whole.photos.append(entry)
            else:
                whole.problems.append(f"{entry.where}: Its external_id is taken by {first.where}.")
        whole.loose_captions += part.loose_captions
        whole.problems += part.problems
        whole.notes += [f"Read {shown}.", *part.notes]
    return noting_unlisted(whole, folder)
