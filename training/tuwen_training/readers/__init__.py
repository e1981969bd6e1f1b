"""Data sets in each layout that Tuwen reads."""

from collections.abc import Iterator
from pathlib import Path

from tuwen_models.errors import InputError
from tuwen_models.images import is_photo
from tuwen_training.datasets import SPLITS, Dataset, Split
from tuwen_training.readers import caption_sets, daquar, exported, vqa_json
from tuwen_training.readers.columns import header_rank
from tuwen_training.readers.files import PHOTO_SUFFIXES
from tuwen_training.readers.folders import read_files, read_folder
from tuwen_training.readers.rows import SUFFIXES, Rows, read_rows
from tuwen_training.readers.table import gather_rows

FOLDER_TABLE = "captions.csv"
HUGGING_FACE_TABLES = ("metadata.jsonl", "metadata.csv")

_DESCRIBING = (*SUFFIXES, ".json", ".txt", ".token")
_CAPTION_SETS = ("captions_*.json", "*.token", "Flickr8k.token.txt")
# COCO and Flickr8k keep their captions in these, beside the photos' folder.
_TEXT_FOLDERS = ("annotations", "Flickr8k_text")


def reading_warnings(dataset: Dataset) -> list[str]:
    tables = [name for name in dataset.ignored if name.lower().endswith(SUFFIXES)]
    unused = [f"Ignored {name}. To use that table, give its own path." for name in tables]
    return dataset.notes + unused + dataset.label_warnings()


def read_dataset(path: Path, folder_labels: bool = True) -> Dataset:
    if not path.exists():
        raise InputError("no_dataset", f"{path} does not exist.")
    if path.is_file() and path.name == exported.LISTING:
        return exported.read(path)
    for name in (FOLDER_TABLE, exported.LISTING):
        if (path / name).is_file():
            return read_dataset(path / name)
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


def _read_table(path: Path) -> Dataset:
    dataset, folder = Dataset(), path.absolute().parent
    rows: Rows
    if path.suffix.lower() == ".json":
        rows = caption_sets.json_rows(path, dataset.notes)
    elif path.suffix.lower() in (".txt", ".token") and caption_sets.is_token_file(path):
        rows = caption_sets.token_rows(path)
    else:
        return gather_rows(dataset, path.name, read_rows(path, dataset.notes), path.parent)
    photos = folder.parent if folder.name in _TEXT_FOLDERS else path.parent
    return gather_rows(dataset, path.name, rows, photos)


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
            name, suffix = path.name.lower(), path.suffix.lower()
            if name in HUGGING_FACE_TABLES or name == "captions.txt":  # or something unrelated
                start = _start(path)
                if "file_name" in start or header_rank(start.split("\n")[0].split(",")):
                    yield path
            elif any(map(path.match, _CAPTION_SETS)) or (
                path.stem.lower() == "captions" and suffix in (*SUFFIXES, ".json")
            ):
                yield path


def _start(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(4096)


def _joined(folder: Path, parts: dict[Path, Split | None]) -> Dataset:
    """A lone part has no split, so that it serves for training and for scoring alike."""
    whole = Dataset()
    for path, split in parts.items():
        part = _read_table(path)
        inner = "" if path.parent.name in _TEXT_FOLDERS else path.parent.relative_to(folder)
        for entry in part.photos:
            entry.name = Path(inner, entry.name).as_posix()
            entry.split = entry.split or (split if len(parts) > 1 else None)
        whole.photos += part.photos
        whole.loose_captions += part.loose_captions
        whole.problems += part.problems
        whole.notes += [f"Read {path.relative_to(folder).as_posix()}.", *part.notes]
    return whole
