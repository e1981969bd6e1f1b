"""`tuwen import`."""

from pathlib import Path
from typing import Annotated

import typer

from tuwen.cli.models import open_service


def import_path(
    path: Annotated[
        Path,
        typer.Argument(
            help="A folder of photos, a table (CSV, TSV, JSON Lines, xlsx), an export, or "
            "COCO, Flickr8k, VQA or DAQUAR."
        ),
    ],
    folder_labels: Annotated[
        bool, typer.Option(help="Where photos are sorted into folders, label them so.")
    ] = True,
) -> None:
    """Add photos, captions and questions to the catalogue. Exits with 1 if any item failed.

    What is stored already is skipped, and a running server finds the rest as it arrives.
    """
    from tuwen.catalogue.importing import import_dataset, remarks
    from tuwen_models.errors import InputError
    from tuwen_training.progress import Reporter
    from tuwen_training.readers import read_dataset

    dataset, reporter = read_dataset(path, folder_labels), Reporter()
    for remark in remarks(dataset):
        reporter.note(remark)
    if dataset.is_empty:
        raise InputError("no_dataset", f"{path} holds no photos or captions.")
    summary = import_dataset(open_service().catalogue, dataset, reporter)
    for failure in summary.failures:
        reporter.note(f"Failed: {failure}")
    for title, counts in (
        ("Photos", summary.photos),
        ("Captions without a photo", summary.loose_captions),
    ):
        if counts:
            added, updated, unchanged = counts["added"], counts["updated"], counts["unchanged"]
            print(f"{title}: {added} added, {updated} updated, {unchanged} unchanged.")
    if summary.failures:
        print(f"Failed: {len(summary.failures)}.")
        raise typer.Exit(1)
