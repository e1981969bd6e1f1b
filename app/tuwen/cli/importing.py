"""`tuwen import`."""

from pathlib import Path
from typing import Annotated

import typer

from tuwen.cli.models import open_service

_NAMED_IGNORED = 5


def import_path(
    path: Annotated[
        Path, typer.Argument(help="A folder of photos, a table (CSV, TSV, JSONL), VQA or DAQUAR.")
    ],
) -> None:
    """Add photos, captions and questions to the catalogue. Exits with 1 if any item failed.

    What is stored already is skipped, and a running server finds the rest as it arrives.
    """
    from tuwen.catalogue.importing import import_dataset
    from tuwen_models.errors import InputError
    from tuwen_training.progress import Reporter
    from tuwen_training.readers import read_dataset
    from tuwen_training.readers.rows import SUFFIXES

    dataset, reporter = read_dataset(path), Reporter()
    if ignored := dataset.ignored:
        names = ", ".join(ignored[:_NAMED_IGNORED]) + (", ..." * (len(ignored) > _NAMED_IGNORED))
        reporter.note(f"Ignored {len(ignored)} files that are not photos: {names}.")
        if any(name.lower().endswith(SUFFIXES) for name in ignored):
            reporter.note("To import a table's captions, give the table's own path.")
    if fields := {
        name for item in dataset.photos + dataset.loose_captions for name in item.metadata
    }:
        reporter.note(f"These columns are stored as metadata: {', '.join(sorted(fields))}.")
    if unanswered := sum(q.answer is None for photo in dataset.photos for q in photo.questions):
        reporter.note(f"Ignored {unanswered} questions that have no answer.")
    for warning in dataset.label_warnings():
        reporter.note(warning)
    if not (dataset.photos or dataset.loose_captions or dataset.problems):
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
