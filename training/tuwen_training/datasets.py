"""A data set, read from a table or a folder of photos. Import, training and evaluation share it."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from tuwen_models.errors import InputError, TooLargeError
from tuwen_models.images import is_photo
from tuwen_training.tables import COLUMNS, SUFFIXES, read_rows

Split = Literal["train", "val", "test"]

FOLDER_TABLE = "captions.csv"
MAX_FILE_BYTES = 2**30
PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".tif", ".tiff"),
    *(".bmp", ".avif", ".heic", ".heif", ".hif"),
}
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass
class Text:
    """A caption, or a question with its answer."""

    where: str
    text: str
    answer: str | None = None
    labels: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    external_id: str | None = None


@dataclass
class Entry:
    """A photo and all that the data set says of it."""

    where: str  # for messages
    name: str
    path: Path
    external_id: str | None = None
    split: Split | None = None
    labels: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    captions: list[Text] = field(default_factory=list)
    questions: list[Text] = field(default_factory=list)

    def read(self) -> bytes:
        try:
            if self.path.stat().st_size > MAX_FILE_BYTES:
                raise TooLargeError(
                    "too_large", f"The file is over {MAX_FILE_BYTES >> 20} MiB. Make it smaller."
                )
            return self.path.read_bytes()
        except (OSError, ValueError) as error:
            raise InputError(
                "unreadable_file",
                f"Cannot read the file ({error}). A table's paths are relative to the table.",
            ) from None


@dataclass
class Dataset:
    photos: list[Entry] = field(default_factory=list)
    loose_captions: list[Text] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # rows that were left out, and why
    ignored: list[str] = field(default_factory=list)  # a folder's files that are not photos

    def label_warnings(self) -> list[str]:
        """Labels that look alike are not merged: Dog for dog is a slip, but C++ for C is not."""
        spellings: dict[str, list[str]] = {}
        for label in sorted({label for photo in self.photos for label in photo.labels}):
            letters = filter(str.isalnum, unicodedata.normalize("NFKC", label).casefold())
            spellings.setdefault("".join(letters) or label, []).append(label)
        return [
            f"The labels {' and '.join(map(repr, alike))} count as different. "
            "If they mean the same, spell them the same."
            for alike in spellings.values()
            if len(alike) > 1
        ]


@dataclass
class _Row:
    where: str
    image: str | None
    external_id: str | None
    split: Split | None
    labels: list[str]
    metadata: dict[str, Any]
    captions: list[Text]
    questions: list[Text]


def read_dataset(path: Path) -> Dataset:
    if (path / FOLDER_TABLE).is_file():
        return _read_table(path / FOLDER_TABLE)
    if path.is_dir():
        return _read_folder(path)
    if not path.exists():
        raise InputError("no_dataset", f"{path} does not exist.")
    if path.suffix.lower() in SUFFIXES:
        return _read_table(path)
    if path.suffix.lower() in PHOTO_SUFFIXES or is_photo(path):
        return _read_files(path.parent, [path])
    raise InputError(
        "no_dataset", f"{path} is not a folder, a photo or a table ({', '.join(SUFFIXES)})."
    )


def _read_folder(folder: Path) -> Dataset:
    paths: list[Path] = []
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in folders + files if not name.startswith(".")]
    dataset = _read_files(folder, sorted(paths))
    dataset.problems += [
        f"{e.filename}: Cannot read the folder ({e.strerror})." for e in unreadable
    ]
    return dataset


def _read_files(folder: Path, paths: Iterable[Path]) -> Dataset:
    dataset = Dataset()
    for path in paths:
        # The name is only shown and stored, so bytes that are not UTF-8 can be spelled out.
        relative = os.fsencode(path.relative_to(folder).as_posix())
        name = _composed(relative.decode(errors="backslashreplace"))
        if path.is_file() and (
            path.suffix.lower() in PHOTO_SUFFIXES if path.suffix else is_photo(path)
        ):
            dataset.photos.append(Entry(where=name, name=name, path=path))
        elif path.is_symlink() or not path.is_dir():
            dataset.ignored.append(name)
    return dataset


def _read_table(path: Path) -> Dataset:
    dataset = Dataset()
    by_image: dict[str, list[_Row]] = {}
    caption_ids: dict[str, str] = {}
    for line, cells in read_rows(path):
        where = f"{path.name}, line {line}"
        try:
            if isinstance(cells, InputError):
                raise cells
            row = _parse(where, cells)
            own_id = None if row.image else row.external_id
            if own_id and caption_ids.setdefault(own_id, where) != where:
                raise InputError("bad_row", f"Its external_id is taken by {caption_ids[own_id]}.")
        except InputError as error:
            dataset.problems.append(f"{where}: {error}")
            continue
        if row.image:
            by_image.setdefault(row.image, []).append(row)
            continue
        for caption in row.captions:
            caption.labels, caption.metadata = row.labels, row.metadata
            caption.external_id = row.external_id
            dataset.loose_captions.append(caption)

    owners: dict[str, str] = {}
    for name, rows in by_image.items():
        # Two external ids for one file are two items. A row without an id speaks for each.
        external_ids = list(dict.fromkeys(row.external_id for row in rows if row.external_id))
        for external_id in external_ids or [""]:
            own = [row for row in rows if row.external_id in (external_id, None)]
            where = f"{own[0].where} ({name})"
            if external_id and owners.setdefault(external_id, name) != name:
                dataset.problems.append(
                    f"{where}: external_id {external_id!r} already names {owners[external_id]}. "
                    "Give each photo its own."
                )
            elif len({row.split for row in own} - {None}) > 1:
                dataset.problems.append(f"{where}: Its rows name different splits. Choose one.")
            else:
                entry = Entry(where, name, _locate(path.parent, name), external_id or None)
                dataset.photos.append(_gather(entry, own))
    return dataset


def _parse(where: str, cells: dict[str, Any]) -> _Row:
    def texts(column: str) -> list[str]:
        value = cells.get(column, [])
        values = value if isinstance(value, list) else [value]
        if any(isinstance(each, dict | list) or each is None for each in values):
            raise InputError("bad_row", f"`{column}` must be text.")
        return [_composed(str(each).strip()) for each in values]

    def text(column: str) -> str | None:
        if len(values := texts(column)) > 1:
            raise InputError("bad_row", f"`{column}` takes one value.")
        return values[0] if values else None

    image, split, question, answer = text("image"), text("split"), text("question"), text("answer")
    captions = texts("caption")
    if not image and (question or not captions):
        raise InputError("bad_row", "The row needs an `image`; only a caption can do without one.")
    for name, cell in cells.items():
        if (
            not image
            and name not in COLUMNS
            and PurePosixPath(str(cell)).suffix.lower() in PHOTO_SUFFIXES
        ):
            raise InputError("bad_row", f"`{name}` names a photo. Call that column `image`.")
    if not image and len(captions) > 1 and "external_id" in cells:
        raise InputError("bad_row", "Several captions without a photo cannot share an external_id.")
    if bool(question) != bool(answer):
        raise InputError("bad_row", "Give both `question` and `answer`, or neither.")
    if split and split.lower() not in _SPLITS:
        raise InputError("bad_row", f"The split {split!r} is not train, val or test.")
    return _Row(
        where=where,
        image=image and str(PurePosixPath(image.replace("\\", "/"))),
        external_id=text("external_id"),
        split=_SPLITS[split.lower()] if split else None,
        labels=texts("label"),
        metadata={name: cell for name, cell in cells.items() if name not in COLUMNS},
        captions=[Text(where, caption) for caption in captions],
        questions=[Text(where, question, answer)] if question else [],
    )


def _gather(entry: Entry, rows: list[_Row]) -> Entry:
    """Merge a photo's rows. A column on which they differ describes each row's own text."""
    for row in rows:
        entry.split = entry.split or row.split
        entry.labels += [label for label in row.labels if label not in entry.labels]
        entry.captions += row.captions
        entry.questions += row.questions
    for name in dict.fromkeys(name for row in rows for name in row.metadata):
        given = [(row, row.metadata[name]) for row in rows if name in row.metadata]
        if all(value == given[0][1] for _, value in given):
            entry.metadata[name] = given[0][1]
            continue
        for row, value in given:
            for text in row.captions + row.questions:
                text.metadata[name] = value
            if not row.captions + row.questions:
                entry.metadata.setdefault(name, []).append(value)
    return entry


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _locate(folder: Path, name: str) -> Path:
    """Files that came from a Mac often spell accents as two characters."""
    path, decomposed = folder / name, folder / unicodedata.normalize("NFD", name)
    return decomposed if decomposed != path and not path.exists() and decomposed.exists() else path
