"""`tuwen export`, `tuwen backup` and `tuwen restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuwen_models.errors import InputError

if TYPE_CHECKING:
    from tuwen.settings import Settings

NewFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]


def export(folder: NewFolder) -> None:
    """Write the catalogue as JSON Lines and the originals, which `tuwen import` reads back."""
    from tuwen.catalogue import exporting
    from tuwen.catalogue.files import PhotoFiles
    from tuwen.database import Database
    from tuwen.settings import read_settings
    from tuwen.storage import open_storage
    from tuwen_training.progress import Reporter

    settings = _existing(read_settings())
    files = PhotoFiles(open_storage(settings))
    count, failures = exporting.export(Database(settings), files, folder, Reporter())
    print(f"Exported {count} items (photos, and captions that have none) to {folder}.")
    _report(failures)


def backup(folder: NewFolder) -> None:
    """Copy everything into a data folder, with ids, keys and models, while servers run or not."""
    from tuwen.catalogue.exporting import back_up
    from tuwen.settings import read_settings
    from tuwen_training.progress import Reporter

    count, failures = back_up(_existing(read_settings()), folder, Reporter())
    print(f"Copied the database and {count} photos to {folder}, for `tuwen restore`.")
    _report(failures)


def restore(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A backup, or a data folder.")],
) -> None:
    """Copy a data folder into the empty database and storage that the settings name."""
    from tuwen.catalogue.copying import copy_installation
    from tuwen.settings import read_settings
    from tuwen_training.progress import Reporter

    settings = read_settings()
    count, failures = copy_installation(_existing(settings.embedded(folder)), settings, Reporter())
    print(f"Copied the database, its models and {count} photos from {folder}.")
    _report(failures)


def _report(failures: list[str]) -> None:
    from tuwen_training.progress import Reporter

    for failure in failures:
        Reporter().note(f"Failed: {failure}")
    if failures:
        print(f"Without their file: {len(failures)}.")
        raise typer.Exit(1)


def _existing(settings: Settings) -> Settings:
    """A mistyped setting must not give an empty copy that looks like a good one."""
    from tuwen.engines import database_url
    from tuwen_models.disk import is_there

    url = database_url(settings)
    if url.drivername == "sqlite" and not is_there(Path(str(url.database))):
        raise InputError("no_catalogue", f"There is no catalogue at {url.database}.")
    return settings
