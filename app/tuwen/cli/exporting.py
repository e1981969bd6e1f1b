"""`tuwen export` and `tuwen backup`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuwen_models.errors import InputError

if TYPE_CHECKING:
    from tuwen.database import Database
    from tuwen.settings import Settings

NewFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]


def export(folder: NewFolder) -> None:
    """Write the catalogue as JSON Lines and the originals, which `tuwen import` reads back."""
    from tuwen.catalogue import exporting
    from tuwen.catalogue.files import PhotoFiles
    from tuwen_training.progress import Reporter

    (database, settings), reporter = _open(), Reporter()
    count, failures = exporting.export(database, PhotoFiles(settings.data_dir), folder, reporter)
    print(f"Exported {count} photos and captions without a photo to {folder}.")
    _report(failures)


def backup(folder: NewFolder) -> None:
    """Copy the data folder, with its ids, keys and models, while a server runs or not."""
    from tuwen.catalogue.exporting import back_up
    from tuwen_training.progress import Reporter

    count, failures = back_up(*_open(), folder, Reporter())
    print(f"Copied the database and {count} photos. To restore, set TUWEN_DATA_DIR to {folder}.")
    _report(failures)


def _report(failures: list[str]) -> None:
    from tuwen_training.progress import Reporter

    for failure in failures:
        Reporter().note(f"Failed: {failure}")
    if failures:
        print(f"Without their file: {len(failures)}.")
        raise typer.Exit(1)


def _open() -> "tuple[Database, Settings]":
    """A mistyped setting must not give an empty copy that looks like a good one."""
    from tuwen.database import Database, database_file
    from tuwen.settings import read_settings

    settings = read_settings()
    if not (file := database_file(settings)).exists():
        raise InputError("no_catalogue", f"There is no catalogue at {file}. Set TUWEN_DATA_DIR.")
    return Database(settings), settings
