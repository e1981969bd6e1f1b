"""Rows of a CSV, TSV, Excel or JSON file, under the column names that Tuwen knows."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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
_NO_DELIMITER = "\x1f"
_BARE_NAME = re.compile(r"\S*\d\S*")
_GROUPED = r"[+-]?(?:[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+|0|[1-9]\d*)(?:[{point}]\d+)?"
_WITH_POINT = re.compile(_GROUPED.format(marks=",", point="."), re.ASCII)
_WITH_COMMA = re.compile(_GROUPED.format(marks=". \xa0\u202f", point=","), re.ASCII)


def read_rows(path: Path, notes: list[str]) -> Rows:
    """Each row that is not empty."""
    if path.suffix.lower() == ".xlsx":
        names, records = read_sheet(path)
        return list(_named(path, "row", names, records, notes))
    if path.suffix.lower() == ".jsonl":
        objects = list(json_lines(path))
        if objects and not any(isinstance(each, dict) for _, each in objects):
            raise InputError(
                "bad_table",
                f"{path}: no line is a JSON object. If the file is one list, name it .json.",
            )
        return object_rows(path, objects, notes)
    lines = io.StringIO(read_text(path, save_as='"CSV UTF-8"')).readlines()
    start, delimiter, names = _find_header(path, lines)
    if any(line.strip(f"{_DELIMITERS} \n") for line in lines[: start - 1]):
        notes.append(f"Line {start} of {path.name} is its header. The lines above are left out.")
    shape = _Shape(delimiter, len(names), Header(path, names, []).place("image", names))
    rows = list(_named(path, "line", names, _records(lines, start, shape), notes))
    _plain_numbers([row for _, row in rows if isinstance(row, dict)], delimiter, notes)
    return rows


def parse_json(text: str) -> Any:
    """pandas writes NaN for an empty cell."""
    return json.loads(text, parse_constant=lambda _: None)


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """None for a line that is not JSON."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            try:
                yield f"line {number}", parse_json(line)
            except ValueError, RecursionError:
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


@dataclass
class _Shape:
    """Tells a row from a further line of a cell, where the quotes cannot be trusted."""

    delimiter: str
    width: int
    image: int | None

    def is_row(self, line: str) -> bool:
        cells = line.split(self.delimiter)
        if self.image is None or len(cells) < max(self.width, 2):
            return False
        name = cells[self.image].strip(' "\n')
        bare = len(cells) == self.width and not cells[1].startswith(" ")
        return names_a_photo(name) or (bare and bool(_BARE_NAME.fullmatch(name)))

    def checked(self, cells: list[str]) -> list[str] | InputError:
        if self.delimiter == _NO_DELIMITER and self.image is None and cells:
            parts = re.split(f"[{_DELIMITERS}]", cells[0])
            if len(parts) > 1 and any(map(names_a_photo, parts)):
                return InputError("bad_row", "It names a photo. Call that column `image`.")
        return cells


def _records(lines: list[str], start: int, shape: _Shape) -> Iterator[Record]:
    """A line with broken quotes fails alone, and reading goes on from the next."""
    delimiter = shape.delimiter
    while start < len(lines):
        first = start
        rest = map(lines.__getitem__, range(first, len(lines)))
        reader = _reader(rest, delimiter, strict=True)
        try:
            for cells in reader:
                end = first + reader.line_num
                # A valid record's own name may stand on a later line, after a cell with a break.
                inside = not any("\n" in cell for cell in cells[: shape.image])
                later = lines[start + 1 : end if inside else end - 1]
                if any(map(shape.is_row, later)) or (not inside and shape.is_row(lines[start])):
                    raise csv.Error("the cell runs into the next rows")
                yield start + 1, shape.checked(cells)
                start = end
        except csv.Error as error:
            detail = (
                f"Its quotes are broken ({error}). A cell that starts with a double quote must "
                "end with one, and a double quote inside it must be doubled."
            )
            # Between tabs, a quote is often just text.
            as_typed = delimiter == "\t" and lines[start].rstrip("\n").split("\t")
            yield start + 1, as_typed or InputError("bad_row", detail)
            start += 1
            if not as_typed and start < len(lines) and _closes_a_cell(lines[start], shape):
                yield start + 1, InputError("bad_row", "It ends the broken cell of the line above.")
                start += 1


def _closes_a_cell(line: str, shape: _Shape) -> bool:
    before, quote, after = line.rstrip("\n").partition('"')
    ends = quote and after[:1] in ("", shape.delimiter) and '"' not in after
    return bool(ends) and not shape.is_row(before)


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
    return number, delimiter if len(names) > 1 else _NO_DELIMITER, names


def _plain_numbers(rows: list[dict[str, Any]], delimiter: str, notes: list[str]) -> None:
    """Rewrite a column of 1.234,50 or 1,234.50 as filters compare it, if it has one reading only.

    "1,2" may be a list. It counts without a thousands mark only between semicolons, which is how
    spreadsheets save where the comma is the decimal mark.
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
        elif point or (comma and (marked or delimiter == ";")):
            changes = (
                str.maketrans("", "", ",") if point else str.maketrans(",", ".", ". \xa0\u202f")
            )
            for row in rows:
                if name in row:
                    row[name] = row[name].translate(changes)
            notes.append(f"The numbers in the column {name!r} are stored as in 1234.5.")
