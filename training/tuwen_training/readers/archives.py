"""A zip file of photos, with or without a table. Nothing outside it is written or read."""

import lzma
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from tuwen_models.errors import InputError, TooLargeError
from tuwen_training.datasets import MAX_FILE_BYTES, Dataset
from tuwen_training.readers import (
    FOLDER_TABLE,
    HUGGING_FACE_TABLES,
    lists_photos,
    noting_unlisted,
    read_dataset,
)
from tuwen_training.readers.files import composed, names_a_photo
from tuwen_training.readers.rows import SUFFIXES

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)
MAX_ENTRIES = 250_000
_ENCRYPTED = 0x1  # among an entry's flags

Members = dict[PurePosixPath, zipfile.ZipInfo]


def check_archive(file: BinaryIO, table: str, max_bytes: int) -> None:
    """Refuse what the list of contents alone shows to be unusable."""
    with _opened(file) as archive:
        members = _members(archive)
    _source(members, table, lambda _: False)
    sizes = [member.file_size for member in members.values()]
    if sum(sizes) > max_bytes or max(sizes) > MAX_FILE_BYTES:
        raise TooLargeError(
            "too_large",
            f"Unpacked, a zip file may hold {max_bytes:,} bytes, and {MAX_FILE_BYTES:,} in one "
            "file. Send it in parts.",
        )


def read_archive(file: Path, table: str, folder: Path) -> Dataset:
    """Unpack into `folder` and read it. `table` may name the table, where there are several."""
    with _opened(file) as archive:
        members = _members(archive)
        for name, member in members.items():
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                # Always a plain file, even if the entry is a link.
                with archive.open(member) as packed, (folder / name).open("xb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            except OSError as error:
                raise _refusal(f"Cannot unpack {str(name)!r}: {error.strerror}.") from None
    try:
        source = folder / _source(members, table, lambda path: lists_photos(folder / path))
        dataset = read_dataset(source)
    except InputError as error:
        raise type(error)(error.code, str(error).replace(f"{folder}/", "")) from None
    if dataset.is_empty:
        raise _refusal("It holds no photos or captions.")
    _confine(dataset, folder)
    return noting_unlisted(dataset, folder) if source.is_file() else dataset


def _confine(dataset: Dataset, folder: Path) -> None:
    """Turn each photo that a table places outside `folder` into a problem."""
    photos, dataset.photos = dataset.photos, []
    for photo in photos:
        if Path(os.path.normpath(photo.path)).is_relative_to(os.path.normpath(folder)):
            dataset.photos.append(photo)
        else:
            dataset.problems.append(
                f"{photo.where}: The path leads outside the upload. Give it from the table."
            )


@contextmanager
def _opened(file: BinaryIO | Path) -> Iterator[zipfile.ZipFile]:
    try:
        # macOS and Linux write names in UTF-8 without saying so.
        with zipfile.ZipFile(file, metadata_encoding="utf-8") as archive:
            yield archive
    except UnicodeDecodeError:
        raise _refusal(
            "A file name in it is not UTF-8. Zip it with UTF-8 names (in 7-Zip: cu=on)."
        ) from None
    except _DAMAGE as error:
        raise _refusal(f"{error}. Zip the folder again, with ordinary compression.") from None


def _members(archive: zipfile.ZipFile) -> Members:
    """The files by their paths, without the hidden ones that a file manager adds."""
    if len(archive.infolist()) > MAX_ENTRIES:
        raise TooLargeError(
            "too_large", f"A zip file may hold {MAX_ENTRIES:,} entries. Send it in parts."
        )
    members: Members = {}
    for member in archive.infolist():
        if member.compress_type == zipfile.ZIP_ZSTANDARD:  # Many builds of Python lack it.
            raise _refusal("It uses Zstandard. Zip the folder again, with ordinary compression.")
        name = member.filename.replace("\\", "/")
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts:
            raise _refusal(f"{name!r} lies outside it. Zip the folder again, from within.")
        if name.endswith("/") or any(p.startswith((".", "__MACOSX")) for p in path.parts or "."):
            continue
        if member.flag_bits & _ENCRYPTED:
            raise _refusal("It has a password. Zip the folder again, without one.")
        if members.setdefault(path, member) is not member:
            raise _refusal(f"It holds {name!r} twice. Zip the folder again.")
    if not members:
        raise _refusal("It is empty.")
    return members


def _source(members: Members, table: str, useful: Callable[[PurePosixPath], bool]) -> PurePosixPath:
    """The table or, without one, the folder that holds everything."""
    tables = [path for path in members if path.suffix.lower() in SUFFIXES]
    if not table:
        books = [p for p in tables if p.suffix.lower() == ".xlsx"]
        tables = [path for path in tables if path not in books]
        if len(tables) > 1:  # Those of Hugging Face may be one for each split.
            tables = [path for path in tables if path.name not in HUGGING_FACE_TABLES]
        # A workbook among photos is often about something else, and Excel's ~$ is a lock.
        alone = not any(names_a_photo(path.name) for path in members)
        tables = tables or [p for p in books if p.name[:2] != "~$" and (alone or useful(p))]
    wanted = composed(table or FOLDER_TABLE).replace("\\", "/")
    named = [path for path in members if f"/{composed(str(path))}".endswith(f"/{wanted}")]
    chosen = named if table else named or tables
    if len(chosen) == 1:
        return chosen[0]
    if chosen or table:
        listed = ", ".join(map(str, tables[:10])) or "none"
        raise _refusal(f"Name one of its tables in the field `table`. It holds {listed}.")
    # A zipped folder has its own name on top, which the photos' names leave out.
    common = PurePosixPath(os.path.commonpath([path.parent for path in members]))
    return PurePosixPath(*common.parts[:1])


def _refusal(cause: str) -> InputError:
    return InputError("bad_archive", f"The zip file cannot be imported. {cause}")
