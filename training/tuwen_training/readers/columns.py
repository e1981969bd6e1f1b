"""What a table's column names mean."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tuwen_models.errors import InputError
from tuwen_training.readers.files import composed, names_a_photo

COLUMNS = ("image", "caption", "label", "question", "answer", "external_id", "split")
HEADER_WITHIN_ROWS = 20

# A row's cells without the blank ones, or the reason that it could not be read.
Row = dict[str, Any] | InputError

_PLURALS = {"captions": "caption", "labels": "label"}  # As the HTTP API spells them.
_NUMBERED = re.compile(r"caption_?\d+")
# Where a table lacks a column, the first of these groups that it has stands in.
_STAND_INS = {
    "image": (
        "file_path filepath image_path img_path",
        "filename file_name image_name image_file image_filename",
        "path file photo picture img",
        "image_id",
    ),
    "caption": ("text caption_text sentence sentences", "description alt_text alt", "comment"),
    "label": ("class class_name",),
}
_MEANINGS = {name: name for name in COLUMNS} | {
    name: column for column, groups in _STAND_INS.items() for name in " ".join(groups).split()
}


def _plain(name: str) -> str:
    plain = "_".join(name.lower().replace("-", " ").split())
    return "caption" if _NUMBERED.fullmatch(plain) else _PLURALS.get(plain, plain)


def header_rank(cells: Sequence[str]) -> tuple[int, int] | None:
    """How much a row looks like the header, if at all. A title may hold a known name too."""
    known = {_MEANINGS.get(_plain(cell)) for cell in cells} - {None}
    if known.isdisjoint(("image", "caption")) or any(map(names_a_photo, cells)):
        return None
    return min(len(known), 2), sum(map(bool, cells))


def no_header(path: Path) -> InputError:
    return InputError(
        "bad_table",
        f"{path} has no header row with an `image` or `caption` column. Name the columns from: "
        f"{', '.join(COLUMNS)}.",
    )


class Header:
    """Known columns match in any case and spacing. Metadata keeps its spelling."""

    def __init__(self, path: Path, names: Iterable[str], notes: list[str]) -> None:
        plain = {name: _plain(name) for name in names}
        self._columns = {n: own if own in COLUMNS else _cleaned(n) for n, own in plain.items()}
        for column, groups in _STAND_INS.items():
            matches = ([n for n in plain if plain[n] in group.split()] for group in groups)
            if column in plain.values() or not (found := next(filter(None, matches), None)):
                continue
            if len({plain[name] for name in found}) > 1:
                raise InputError(
                    "bad_table",
                    f"{path}: both {found[0]!r} and {found[-1]!r} could be the `{column}` column. "
                    "Give one of them that name.",
                )
            self._columns |= dict.fromkeys(found, column)
            notes.append(f"The column {found[0].strip()!r} of {path.name} is read as `{column}`.")

    def place(self, column: str, names: list[str]) -> int | None:
        return next((n for n, name in enumerate(names) if self._columns[name] == column), None)

    def repeated(self, names: Iterable[str]) -> str | None:
        """A column that two of the names mean. `caption1` and `caption2` may stand together."""
        seen = set()
        for name in filter(str.strip, names):
            column = self._columns[name]
            key = column, re.sub(r"\D", "", name)
            if key in seen:
                return column
            seen.add(key)
        return None

    def row(self, cells: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for name, cell in cells:
            column, value = self._columns.get(name, ""), _cleaned(cell)
            if value not in ("", None):
                joins = column == "caption" and column in row
                row[column] = [*as_list(row[column]), *as_list(value)] if joins else value
        return row


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _cleaned(cell: Any) -> Any:
    return composed(cell.strip()) if isinstance(cell, str) else cell
