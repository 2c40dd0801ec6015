"""Read one sheet of a workbook as a stream."""

import contextlib
import functools
import itertools
import operator
import pickle
import re
import warnings
import weakref
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.files import new_scratch, remove_scratch
from protolens_jax.data.header import HEAD_ROWS, Header, find_header
from protolens_jax.data.source import ErrorCell, RawTable, Row, Source, UncalculatedCell
from protolens_jax.runtime.errors import ProtoLensError, listing
from protolens_jax.runtime.inputs import is_blank

_MOST_BYTES = 2_000_000_000
"""No part of a workbook may unpack to more than this."""
_MOST_BYTES_IF_REPETITIVE = 100_000_000
"""The limit is lower for a very repetitive part, which a real sheet hardly is."""
_REPETITIVE = 200
"""A part is very repetitive if it is compressed by more than this factor."""
_LAST_ROW = 1_048_576
"""A sheet in Excel ends at this row."""
_STRICT = b"http://purl.oclc.org/ooxml/spreadsheetml/main"
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")


def _check_size(source: Source) -> None:
    with zipfile.ZipFile(source.path) as archive:
        for part in archive.infolist():
            limit = _MOST_BYTES_IF_REPETITIVE if part.file_size > _REPETITIVE * part.compress_size else _MOST_BYTES
            if part.file_size > limit:
                raise ProtoLensError(
                    f"A part of {source} unpacks to {part.file_size / 1e6:,.0f} MB, over the limit of "
                    f"{limit / 1e6:,.0f} MB. Save the sheet as CSV."
                )


def _check_not_strict(source: Source) -> None:
    """Refuse the one form of xlsx that the library would open as a workbook with no rows."""
    with zipfile.ZipFile(source.path) as archive:
        if "xl/workbook.xml" in archive.namelist() and _STRICT in archive.read("xl/workbook.xml"):
            raise ProtoLensError(
                f"{source} is a Strict Open XML workbook, which cannot be read. Save it as an ordinary Excel "
                "Workbook (.xlsx), or as CSV."
            )


def _holds_a_formula(archive: zipfile.ZipFile, name: str) -> bool:
    with archive.open(name) as part:
        overlap = b""
        while block := part.read(2**20):
            if _FORMULA.search(overlap + block):
                return True
            overlap = block[-16:]
    return False


def _find_formulas(source: Source) -> tuple[bool, bool]:
    """Say whether the workbook has formulas, and whether its writer left them for a spreadsheet to work out."""
    with zipfile.ZipFile(source.path) as archive:
        names = archive.namelist()
        has_formulas = any(_holds_a_formula(archive, name) for name in names if "worksheets/" in name)
        is_uncalculated = "xl/workbook.xml" in names and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        return has_formulas, is_uncalculated


def _read_value(cell: Any) -> Any:
    if cell.data_type == "s":  # Only control characters are escaped, and the library has already undone "_x005F_".
        return re.sub("_x00[01][0-9A-Fa-f]_", lambda escape: unescape(escape[0]), cell.value)
    return ErrorCell(cell.value) if cell.data_type == "e" else cell.value


def _read_cells(
    sheet: Any, last_row: int, formulas: Any = None, *, zeros_stand_in: bool = False
) -> Iterator[tuple[int, dict[int, tuple[Any, str]]]]:
    """The rows that hold anything: their number, and the value and number format by column.

    `formulas` is the same sheet with formulas in place of their values.
    """
    for one in filter(None, [sheet, formulas]):
        one.reset_dimensions()  # The size that a sheet states is often wrong.
    written = itertools.repeat(()) if formulas is None else formulas.iter_rows()
    for number, (row, as_written) in enumerate(zip(sheet.iter_rows(), written, strict=False), 1):
        if number > last_row:
            return
        cells = filter(functools.partial(operator.is_not, EMPTY_CELL), row)  # A row can be 16,384 empty cells.
        found = {cell.column - 1: (_read_value(cell), cell.number_format) for cell in cells if cell.value is not None}
        for cell, formula in zip(row, as_written, strict=False):
            missing = (cell.value is None and cell.data_type == "n") or (cell.value == 0 and zeros_stand_in)
            if formula.data_type == "f" and missing:
                found[cell.column - 1] = UncalculatedCell(getattr(formula.value, "text", formula.value)), "General"
        if not all(is_blank(value) for value, _ in found.values()):
            yield number, found


def _read_first_rows(sheet: Any) -> list[list[Any]]:
    rows = dict(_read_cells(sheet, HEAD_ROWS))
    columns = sorted({at for row in rows.values() for at in row})
    grid = []
    for number in range(1, max(rows, default=0) + 1):
        values = {at: value for at, (value, _) in rows.get(number, {}).items()}
        grid.append([values.get(at) for at in columns])
    return grid


def _choose_sheet(book: Any, source: Source, text: ColumnRequest, label: ColumnRequest) -> tuple[Any, Header]:
    sheets = book.worksheets
    wanted = source.form.sheet
    if wanted:
        by_name = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.strip().casefold()]
        by_number = [sheet for number, sheet in enumerate(sheets, 1) if str(number) == wanted]
        if not (by_name or by_number):
            titles = listing([sheet.title for sheet in sheets])
            raise ProtoLensError(f"{source} has no sheet {wanted!r}. Its sheets are {titles}.")
        sheets = by_name or by_number
    heads = {sheet: _read_first_rows(sheet) for sheet in sheets}
    heads = {sheet: rows for sheet, rows in heads.items() if rows}
    if not heads:
        raise ProtoLensError(f"{source} is empty in its first {HEAD_ROWS} rows.")
    found = {sheet: find_header(rows, text, label) for sheet, rows in heads.items()}
    fitting = [sheet for sheet, header in found.items() if header.names_text or not source.form.header]
    if not fitting and not text.given:  # The texts may be found by what a column holds, on any of the sheets.
        fitting = list(found)
    if len(fitting) > 1:
        raise ProtoLensError(
            f"Several sheets of {source} could hold the texts: {listing([sheet.title for sheet in fitting])}. "
            "Choose one with --sheet (data.sheet in a config)."
        )
    sheet = (fitting or list(found))[0]
    return sheet, found[sheet]


class _Layout(NamedTuple):
    """A sheet's `header_row`, or 0, the filled rows `above` it, its `names` by column, and the `columns` in use."""

    header_row: int
    above: int
    names: dict[int, Any]
    columns: list[int]


@contextlib.contextmanager
def _open_book(source: Source, *, values: bool) -> Iterator[Any]:
    """Open the workbook with the saved `values` of its formulas, or else with the formulas."""
    with source.path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)
        with contextlib.closing(book):
            yield book


def _copy_sheet(source: Source, text: ColumnRequest, label: ColumnRequest, copy: IO[bytes]) -> _Layout:
    """Pickle each row below the header of the sheet that holds the texts."""
    has_formulas, zeros_stand_in = _find_formulas(source)
    above = 0
    names = {}
    used: set[int] = set()
    with contextlib.ExitStack() as stack:
        sheet, header = _choose_sheet(stack.enter_context(_open_book(source, values=True)), source, text, label)
        formulas = stack.enter_context(_open_book(source, values=False))[sheet.title] if has_formulas else None
        header_row = header.settled(source) + 1 if source.form.header else 0
        for number, cells in _read_cells(sheet, _LAST_ROW, formulas, zeros_stand_in=zeros_stand_in):
            if number < header_row:
                above += 1
                continue
            used.update(at for at, (value, _) in cells.items() if not is_blank(value))
            if number == header_row:
                names = {at: value for at, (value, _) in cells.items()}
            else:
                pickle.dump((number, cells), copy)
    return _Layout(header_row, above, names, sorted(used))


def read_workbook(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    """Read one sheet. Parsing is slow, so it is done once, to a temporary file. Empty columns are left out."""
    _check_size(source)
    _check_not_strict(source)
    scratch = new_scratch()

    def rows() -> Iterator[Row]:
        last = layout.header_row
        with (scratch / "rows").open("rb") as file:
            while file.peek(1):
                number, cells = pickle.load(file)
                yield from (Row(empty, []) for empty in range(last + 1, number))
                values, formats = zip(*(cells.get(at, (None, "General")) for at in layout.columns), strict=True)
                yield Row(number, values, formats)
                last = number

    weakref.finalize(rows, remove_scratch, scratch)
    # The library's warnings are of styles and extensions, which are not read.
    with (scratch / "rows").open("wb") as copy, warnings.catch_warnings(action="ignore", category=UserWarning):
        layout = _copy_sheet(source, text, label, copy)
    if source.form.header:
        return RawTable([layout.names.get(at) for at in layout.columns], rows, layout.above)
    return RawTable([f"column_{at + 1}" for at in layout.columns], rows, has_header=False)
