"""Rows of a CSV, TSV or JSON Lines file, under the column names that Tuwen knows."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tuwen_models.errors import InputError

SUFFIXES = (".csv", ".tsv", ".jsonl")
COLUMNS = ("image", "caption", "label", "question", "answer", "external_id", "split")

# A row's cells without the blank ones, or the reason that it could not be read.
Row = dict[str, Any] | InputError

_PLURALS = {"captions": "caption", "labels": "label"}  # As the HTTP API spells them.
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 20


def read_rows(path: Path) -> Iterator[tuple[int, Row]]:
    """Each row that is not empty, with the line on which it starts."""
    text = read_text(path, save_as='"CSV UTF-8"')
    return _json_rows(text) if path.suffix.lower() == ".jsonl" else _delimited_rows(path, text)


def read_text(path: Path, save_as: str = "UTF-8") -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            "bad_table", f"{path}, line {line}: the text is not UTF-8. Save it as {save_as}."
        ) from None


def _column(name: str) -> str:
    """Known columns match in any case and spacing. Metadata keeps its spelling."""
    plain = "_".join(name.lower().replace("-", " ").split())
    plain = _PLURALS.get(plain, plain)
    return plain if plain in COLUMNS else name.strip()


def _without_blanks(cells: Iterator[tuple[str, Any]]) -> dict[str, Any]:
    stripped = ((name, cell.strip() if isinstance(cell, str) else cell) for name, cell in cells)
    return {name: cell for name, cell in stripped if cell not in ("", None)}


def _json_rows(text: str) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            cells = json.loads(line)
        except ValueError:
            cells = None
        if isinstance(cells, dict) and len(set(map(_column, cells))) < len(cells):
            yield number, InputError("bad_row", "Two fields mean the same column. Remove one.")
        elif isinstance(cells, dict):
            yield number, _without_blanks((_column(name), cell) for name, cell in cells.items())
        else:
            yield number, InputError("bad_row", "Each line must be one JSON object.")


def _delimited_rows(path: Path, text: str) -> Iterator[tuple[int, Row]]:
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _find_header(path, lines)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(
            "bad_table", f"{path}: two columns are named {repeated[0]!r}. Rename or remove one."
        )
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            names = header + [""] * (len(cells) - len(header))
            row = _without_blanks(zip(names, cells, strict=False))
            if "" in row:
                detail = (
                    f"The cell {row['']!r} has no column name. Name its column or, if it is part "
                    f"of a text that holds {delimiter!r}, put that text in double quotes."
                )
                yield number, InputError("bad_row", detail)
            elif row and [_column(cell) for cell in cells] != header:
                yield number, row
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            "bad_table",
            f"{path}, line {number}: {error}. A cell that starts with a double quote must end "
            "with one, and a double quote inside it must be doubled.",
        ) from None


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's place, delimiter and names. Title rows may stand above it."""
    for index, line in enumerate(lines[:_HEADER_WITHIN_ROWS]):
        readings = [
            (delimiter, [_column(name) for name in cells])
            for delimiter in _DELIMITERS
            for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        ]
        delimiter, header = max(readings, key=lambda r: len(set(r[1]) & set(COLUMNS)))
        if "image" in header or "caption" in header:
            # With one column, there is no delimiter to split a caption on.
            return index + 1, delimiter if len(header) > 1 else "\x1f", header
    raise InputError(
        "bad_table",
        f"{path} has no header row with an `image` or `caption` column. Name the columns from: "
        f"{', '.join(COLUMNS)}.",
    )
