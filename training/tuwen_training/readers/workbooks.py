"""The table in an Excel workbook, as the text that a clean CSV file would hold."""

import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from tuwen_models.errors import InputError, TooLargeError
from tuwen_training.readers.columns import HEADER_WITHIN_ROWS, header_rank, no_header

MAX_UNPACKED_BYTES = 2**28
MAX_CELLS = 10_000_000

Record = tuple[int, list[str] | InputError]  # a row's number, and its cells


def read_sheet(path: Path) -> tuple[list[str], Iterator[Record]]:
    """The header's names, and the rows below it."""
    values, formulas = (_opened(path, data_only) for data_only in (True, False))
    found = {
        sheet.title: header
        for sheet in values.worksheets
        if sheet.sheet_state == "visible" and (header := _header(sheet))
    }
    if not found:
        raise no_header(path)
    # A sheet of notes may start with the word "Description".
    found = {title: each for title, each in found.items() if sum(map(bool, each[1])) > 1} or found
    if len(found) > 1:
        raise InputError(
            "bad_table",
            f"{path}: the sheets {' and '.join(map(repr, found))} each hold a table. Hide all but "
            "one, or save each on its own.",
        )
    ((title, (number, names)),) = found.items()
    # The sheet's own extent includes cells that only have a format.
    filled = [place for place, cell in formulas[title]._cells.items() if cell.value is not None]
    height, width = map(max, zip(*filled, strict=True))
    if height * width > MAX_CELLS:
        raise _too_large(path)
    rows = values[title].iter_rows(min_row=number + 1, max_row=height, max_col=width)
    return names, _records(values[title], formulas[title], enumerate(rows, number + 1))


def _opened(path: Path, data_only: bool) -> Any:
    from openpyxl import load_workbook  # Slow to import, and often not needed.

    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            if sum(each.file_size for each in archive.infolist()) <= MAX_UNPACKED_BYTES:
                return load_workbook(path, data_only=data_only, keep_links=False)
    except Exception as error:  # On a damaged file, a reader may raise anything.
        raise InputError(
            "bad_table",
            f"{path} is damaged, has a password, or is not a workbook ({error}). Save it again.",
        ) from None
    raise _too_large(path)


def _too_large(path: Path) -> TooLargeError:
    return TooLargeError(
        "too_large",
        f"{path} is past {MAX_CELLS:,} cells or {MAX_UNPACKED_BYTES >> 20} MiB unpacked. Save it "
        'as "CSV UTF-8".',
    )


def _header(sheet: Any) -> tuple[int, list[str]] | None:
    rows = enumerate(sheet.iter_rows(max_row=HEADER_WITHIN_ROWS), start=1)
    texts = [(number, [_text(cell) for cell in row]) for number, row in rows]
    ranked = [(rank, row) for row in texts if (rank := header_rank(row[1]))]
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _records(sheet: Any, formulas: Any, rows: Iterator[tuple[int, Any]]) -> Iterator[Record]:
    # A photo's name is often merged down the rows of its captions.
    merged = {
        (row, area.min_col): sheet.cell(area.min_row, area.min_col)
        for area in sheet.merged_cells.ranges
        for row in range(area.min_row, area.max_row + 1)
    }
    for number, row in rows:
        cells = [merged.get((number, cell.column), cell) for cell in row]
        unknown = [
            cell.coordinate
            for cell in cells
            if cell.data_type == "e"
            or (
                (cell.value, cell.data_type) == (None, "n")
                and formulas.cell(cell.row, cell.column).data_type == "f"
            )
        ]
        if unknown:
            detail = f"The formula in {unknown[0]} has no result. Mend it, and save it in Excel."
            yield number, InputError("bad_row", detail)
        else:
            yield number, [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() if not cell.number_format.strip("0"):  # The format shows 7 as 007.
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"  # What Excel shows of it.
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
    return str(value).replace("_x000D_", "")
