"""The catalogue as a folder that import reads back, and a copy of the whole data folder."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from sqlalchemy import select

from tuwen.catalogue.copying import copy_installation
from tuwen.catalogue.files import PhotoFiles
from tuwen.catalogue.reading import whole_items
from tuwen.database import Database, in_chunks
from tuwen.schema import Item, Kind
from tuwen.settings import Settings
from tuwen_models.disk import write_atomically
from tuwen_models.errors import InputError, NotFoundError
from tuwen_training.progress import Reporter
from tuwen_training.readers import exported
from tuwen_training.readers.files import PHOTO_SUFFIXES


def export(
    database: Database, files: PhotoFiles, folder: Path, reporter: Reporter
) -> tuple[int, list[str]]:
    """As of one moment. Returns the number of lines, and the photos whose file is missing."""
    failures = []
    with (
        _staged(folder) as staged,
        (staged / exported.LISTING).open("w", encoding="utf-8", newline="\n") as listing,
        database.read() as session,
    ):
        tops = select(Item.id).filter_by(image_id=None).order_by(Item.id)
        ids = {k: session.scalars(tops.filter_by(kind=k)).all() for k in (Kind.IMAGE, Kind.CAPTION)}
        items = (
            item
            for kind, own in ids.items()
            for chunk in in_chunks(own)
            for item in whole_items(session, kind, chunk)
        )
        with reporter.bar("Exporting", total := sum(map(len, ids.values()))) as advance:
            for item in items:
                line = _line(item)
                listing.write(f"{line.model_dump_json(exclude_defaults=True)}\n")
                if isinstance(line, exported.Photo) and not (staged / line.file).exists():
                    try:
                        write_atomically(staged / line.file, files.original(item.content_hash))
                    except NotFoundError as error:
                        failures.append(f"image {item.id} ({item.text}): {error}")
                advance(1, "")
    return total, failures


def _line(item: Item) -> exported.Photo | exported.LooseCaption:
    if item.kind == Kind.CAPTION:
        return exported.LooseCaption(kind="caption", text=item.text, **_shared(item))
    suffix = PurePosixPath(item.text).suffix.lower()
    key = item.content_hash
    return exported.Photo(
        kind="image",
        file=f"originals/{key[:2]}/{key}{suffix if suffix in PHOTO_SUFFIXES else ''}",
        name=item.text,
        split=item.split,
        captions=[
            exported.OwnCaption(text=each.text, **_shared(each))
            for each in item.texts
            if each.answer is None
        ],
        questions=[
            exported.OwnQuestion(text=each.text, answer=each.answer, **_shared(each))
            for each in item.texts
            if each.answer is not None
        ],
        **_shared(item),
    )


def _shared(item: Item) -> dict[str, Any]:
    labels = [label.name for label in item.labels]
    return {"external_id": item.external_id, "labels": labels, "metadata": item.meta}


def back_up(settings: Settings, folder: Path, reporter: Reporter) -> tuple[int, list[str]]:
    with _staged(folder) as staged:
        copied = copy_installation(settings, settings.embedded(staged), reporter)
        if (admin_key := settings.data_dir / "admin.key").exists():
            shutil.copy(admin_key, staged)
    return copied


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """The folder is filled whole or not at all, and what it holds is its owner's alone."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError("bad_option", f"{folder} is not empty. Choose a new folder.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Inside it, because it may be a disk of its own.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        # The listing or the database goes last, and so stands for the whole.
        for path in sorted(Path(scratch).iterdir(), key=lambda path: path.stem == "tuwen"):
            path.chmod(0o700 if path.is_dir() else 0o600)
            path.rename(folder / path.name)
