"""The native data set: a table whose rows describe photos, captions and questions."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from tuwen_models.errors import InputError
from tuwen_training.datasets import SPLITS, Dataset, Entry, Question, Split, Text
from tuwen_training.readers.columns import COLUMNS, as_list
from tuwen_training.readers.files import composed, locate, names_a_photo
from tuwen_training.readers.rows import Rows


@dataclass
class _Row:
    where: str
    image: str | None
    external_id: str | None
    split: Split | None
    labels: list[str]
    metadata: dict[str, Any]
    captions: list[Text]
    questions: list[Question]


def gather_rows(dataset: Dataset, file: str, table: Rows, folder: Path) -> Dataset:
    """Add to `dataset`. The photos' paths start from `folder`."""
    by_image: dict[str, list[_Row]] = {}
    caption_ids: dict[str, str] = {}
    for place, cells in table:
        where = f"{file}, {place}"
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
    paths = locate(folder, by_image, dataset.notes)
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
            elif isinstance(path := paths[name], InputError):
                dataset.problems.append(f"{where}: {path}")
            else:
                dataset.photos.append(_gather(Entry(where, name, path, external_id or None), own))
    return dataset


def _parse(where: str, cells: dict[str, Any]) -> _Row:
    def texts(column: str) -> list[str]:
        values = as_list(cells.get(column, []))
        if any(isinstance(each, dict | list) or each is None for each in values):
            raise InputError("bad_row", f"`{column}` must be text.")
        return [composed(str(each).strip()) for each in values if str(each).strip()]

    def text(column: str) -> str | None:
        if len(values := texts(column)) > 1:
            raise InputError("bad_row", f"`{column}` takes one value.")
        return values[0] if values else None

    image, split, question, answer = text("image"), text("split"), text("question"), text("answer")
    captions = texts("caption")
    if not image and (question or not captions):
        raise InputError("bad_row", "The row needs an `image`; only a caption can do without one.")
    for name, cell in cells.items():
        if not image and name not in COLUMNS and names_a_photo(str(cell)):
            raise InputError("bad_row", f"`{name}` names a photo. Call that column `image`.")
    if not image and len(captions) > 1 and "external_id" in cells:
        raise InputError("bad_row", "Several captions without a photo cannot share an external_id.")
    if bool(question) != bool(answer):
        raise InputError("bad_row", "Give both `question` and `answer`, or neither.")
    if split and split.lower() not in SPLITS:
        raise InputError("bad_row", f"The split {split!r} is not train, val or test.")
    return _Row(
        where=where,
        image=image and str(PurePosixPath(image.replace("\\", "/"))),
        external_id=text("external_id"),
        split=SPLITS[split.lower()] if split else None,
        labels=texts("label"),
        metadata={name: cell for name, cell in cells.items() if name not in COLUMNS},
        captions=[Text(where, caption) for caption in captions],
        questions=[Question(where, question, answer=answer)] if question else [],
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
            for text in (*row.captions, *row.questions):
                text.metadata[name] = value
            if not (row.captions or row.questions):
                entry.metadata.setdefault(name, []).append(value)
    return entry
