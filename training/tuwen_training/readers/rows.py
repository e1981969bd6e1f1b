"""Rows of a CSV, TSV, Excel or JSON file, under the column names that Tuwen knows."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tuwen_models.errors import InputError
from tuwen_training.readers.columns import (
    COLUMNS,
    HEADER_WITHIN_ROWS,
    Header,
    Row,
    header_rank,
    no_header,
)
from tuwen_training.readers.files import names_a_photo, read_text
from tuwen_training.readers.workbooks import Record, read_sheet

SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")

Rows = Iterable[tuple[str, Row]]  # each with its place in the file

_DELIMITERS = ",;\t|"
_GROUPED = r"[+-]?(?:[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+|0|[1-9]\d*)(?:[{point}]\d+)?"
_WITH_POINT = re.compile(_GROUPED.format(marks=",", point="."), re.ASCII)
_WITH_COMMA = re.compile(_GROUPED.format(marks=". \xa0\u202f", point=","), re.ASCII)


def read_rows(path: Path, notes: list[str]) -> Rows:
    """Each row that is not empty."""
    if path.suffix.lower() == ".xlsx":
        names, records = read_sheet(path)
        return list(_named(path, "row", names, records, notes))
    if path.suffix.lower() == ".jsonl":
        return object_rows(path, list(json_lines(path)), notes)
    lines = io.StringIO(read_text(path, save_as='"CSV UTF-8"')).readlines()
    start, delimiter, names = _find_header(path, lines)
    rows = list(_named(path, "line", names, _records(lines, start, delimiter), notes))
    _plain_numbers([row for _, row in rows if isinstance(row, dict)], delimiter, notes)
    return rows


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """None for a line that is not JSON."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            try:
                yield f"line {number}", json.loads(line)
            except (ValueError, RecursionError):
                yield f"line {number}", None


def object_rows(path: Path, objects: list[tuple[str, Any]], notes: list[str]) -> Rows:
    names = dict.fromkeys(name for _, each in objects if isinstance(each, dict) for name in each)
    header = Header(path, names, notes)
    for place, each in objects:
        if not isinstance(each, dict):
            yield place, InputError("bad_row", "It must be one JSON object.")
        elif header.repeated(each):
            yield place, InputError("bad_row", "Two fields mean the same column. Remove one.")
        else:
            yield place, header.row(each.items())


def _named(
    path: Path, unit: str, names: list[str], records: Iterable[Record], notes: list[str]
) -> Rows:
    header = Header(path, names, notes)
    if repeated := header.repeated(names):
        raise InputError(
            "bad_table", f"{path}: two columns are named {repeated!r}. Rename or remove one."
        )
    # pandas writes its row numbers in a first column without a name.
    numbered = names[0] == ""
    for number, cells in records:
        place = f"{unit} {number}"
        if isinstance(cells, InputError):
            yield place, cells
            continue
        pairs = list(zip(names + [""] * (len(cells) - len(names)), cells, strict=False))
        row = header.row(pairs[1:] if numbered and cells and cells[0].isdigit() else pairs)
        if "" in row:
            detail = (
                f"The cell {row['']!r} has no column name. Name its column or, if it is part of "
                "a text that holds the delimiter, put that text in double quotes."
            )
            yield place, InputError("bad_row", detail)
        elif row and any(name.strip().lower() != cell.strip().lower() for name, cell in pairs):
            yield place, row


def _reader(lines: Iterable[str], delimiter: str, **options: Any) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **options)


def _records(lines: list[str], start: int, delimiter: str) -> Iterator[Record]:
    """A line with broken quotes fails alone, and reading goes on from the next."""
    while start < len(lines):
        first = start
        rest = map(lines.__getitem__, range(first, len(lines)))
        reader = _reader(rest, delimiter, strict=True)
        try:
            for cells in reader:
                _check_nothing_swallowed(cells, delimiter)
                yield start + 1, cells
                start = first + reader.line_num
        except csv.Error as error:
            detail = (
                f"Its quotes are broken ({error}). A cell that starts with a double quote must "
                "end with one, and a double quote inside it must be doubled."
            )
            # Between tabs, a quote is often just text.
            as_typed = delimiter == "\t" and lines[start].rstrip("\n").split("\t")
            yield start + 1, as_typed or InputError("bad_row", detail)
            start += 1


def _check_nothing_swallowed(cells: list[str], delimiter: str) -> None:
    for cell in cells:
        if "\n" in cell and delimiter in cell:
            parts = re.split(f"[\n{re.escape(delimiter)}]", cell)
            if any(map(names_a_photo, parts)):
                raise csv.Error("the cell runs into the next rows")


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's place, delimiter and names. Title rows may stand above it."""
    readings = [
        (rank, number, delimiter, names)
        for number, line in enumerate(lines[:HEADER_WITHIN_ROWS], start=1)
        for delimiter in _DELIMITERS
        for names in _reader([line[: csv.field_size_limit()]], delimiter)
        if (rank := header_rank(names))
    ]
    if not readings:
        raise no_header(path)
    _, number, delimiter, names = max(readings, key=lambda reading: reading[0])
    # With one column, there is no delimiter to split a caption on.
    return number, delimiter if len(names) > 1 else "\x1f", names


def _plain_numbers(rows: list[dict[str, Any]], delimiter: str, notes: list[str]) -> None:
    """Rewrite a column of 1.234,50 or 1,234.50 as filters compare it, if it has one reading only.

    Between commas, "1,2" is more likely a list, so there it needs a thousands mark to count.
    """
    for name in dict.fromkeys(name for row in rows for name in row if name not in COLUMNS):
        cells = [row[name] for row in rows if name in row]
        if not any("," in cell for cell in cells):
            continue
        point, comma = (all(map(form.fullmatch, cells)) for form in (_WITH_POINT, _WITH_COMMA))
        marked = any("." in cell for cell in cells)
        if point and comma:
            example = next(cell for cell in cells if "," in cell)
            notes.append(
                f"In the column {name!r}, {example} has two readings, so it stays text. For "
                "filters to compare it, write it with a decimal point and no thousands mark."
            )
        elif point or (comma and (marked or delimiter != ",")):
            changes = (
                str.maketrans("", "", ",") if point else str.maketrans(",", ".", ". \xa0\u202f")
            )
            for row in rows:
                if name in row:
                    row[name] = row[name].translate(changes)
            notes.append(f"The numbers in the column {name!r} are stored as in 1234.5.")
