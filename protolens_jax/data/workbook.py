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
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from protolens_jax.data.header import HEAD_ROWS, Header, Wanted, find_header
from protolens_jax.data.source import ErrorCell, Grid, Row, Source, UncalculatedCell
from protolens_jax.files import new_scratch, remove_scratch
from protolens_jax.runtime.errors import ProtoLensError, listing
from protolens_jax.runtime.values import is_blank

_MOST_BYTES, _MOST_BYTES_IF_REPETITIVE, _REPETITIVE = 2_000_000_000, 100_000_000, 200
_LAST_ROW = 1_048_576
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


def _formulas_of(source: Source) -> tuple[bool, bool]:
    """Whether the workbook has any, and whether it was written by a program that left them for a spreadsheet to do."""
    with zipfile.ZipFile(source.path) as archive:
        names, found = archive.namelist(), False
        for name in (name for name in names if "worksheets/" in name):
            with archive.open(name) as part:
                blocks = itertools.pairwise(itertools.chain([b""], iter(functools.partial(part.read, 2**20), b"")))
                found = found or any(_FORMULA.search(last[-16:] + block) for last, block in blocks)
        return found, "xl/workbook.xml" in names and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")


def _value(cell: Any) -> Any:
    if cell.data_type == "s":  # Only control characters are escaped, and the library has already undone "_x005F_".
        return re.sub("_x00[01][0-9A-Fa-f]_", lambda escape: unescape(escape[0]), cell.value)
    return ErrorCell(cell.value) if cell.data_type == "e" else cell.value


def _cells(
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
        found = {cell.column - 1: (_value(cell), cell.number_format) for cell in cells if cell.value is not None}
        for cell, formula in zip(row, as_written, strict=False):
            missing = (cell.value is None and cell.data_type == "n") or (cell.value == 0 and zeros_stand_in)
            if formula.data_type == "f" and missing:
                found[cell.column - 1] = UncalculatedCell(getattr(formula.value, "text", formula.value)), "General"
        if not all(is_blank(value) for value, _ in found.values()):
            yield number, found


def _head(sheet: Any) -> list[list[Any]]:
    rows = dict(_cells(sheet, HEAD_ROWS))
    columns = sorted({at for row in rows.values() for at in row})
    return [[rows.get(n, {}).get(at, [None])[0] for at in columns] for n in range(1, max(rows, default=0) + 1)]


def _chosen(book: Any, source: Source, text: Wanted, label: Wanted) -> tuple[Any, Header]:
    sheets, wanted = book.worksheets, source.form.sheet
    titles = listing([sheet.title for sheet in sheets])
    if wanted:
        by_name = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.strip().casefold()]
        if not (sheets := by_name or [sheet for number, sheet in enumerate(sheets, 1) if str(number) == wanted]):
            raise ProtoLensError(f"{source} has no sheet {wanted!r}. Its sheets are {titles}.")
    heads = {sheet: rows for sheet in sheets if (rows := _head(sheet))}
    if not heads:
        raise ProtoLensError(f"{source} is empty in its first {HEAD_ROWS} rows.")
    found = {sheet: find_header(rows, text, label) for sheet, rows in heads.items()}
    fitting = [sheet for sheet, header in found.items() if header.names_text or not source.form.header]
    if len(fitting) > 1:
        raise ProtoLensError(
            f"Several sheets of {source} could hold the texts: {listing([sheet.title for sheet in fitting])}. "
            "Choose one with --sheet (data.sheet in a config)."
        )
    sheet = (fitting or list(found))[0]
    return sheet, found[sheet]


def read_xlsx(source: Source, text: Wanted, label: Wanted) -> Grid:
    """The sheet is parsed once, which is slow, to a temporary file. Columns that hold nothing are left out."""
    _check_size(source)
    scratch, used, names, above = new_scratch(), set[int](), {}, 0

    def rows() -> Iterator[Row]:
        last = header_row
        with (scratch / "rows").open("rb") as file:
            while file.peek(1):
                number, cells = pickle.load(file)
                yield from (Row(empty, []) for empty in range(last + 1, number))
                values, formats = zip(*(cells.get(at, (None, "General")) for at in columns), strict=True)
                yield Row(last := number, values, formats)

    weakref.finalize(rows, remove_scratch, scratch)
    has_formulas, zeros_stand_in = _formulas_of(source)
    # The library's warnings are of styles and extensions, which are not read.
    with contextlib.ExitStack() as stack, warnings.catch_warnings(action="ignore", category=UserWarning):

        def book(*, values: bool) -> Any:
            file = stack.enter_context(source.path.open("rb"))
            opened = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)
            return stack.enter_context(contextlib.closing(opened))

        with (scratch / "rows").open("wb") as copy:
            sheet, header = _chosen(book(values=True), source, text, label)
            formulas = book(values=False)[sheet.title] if has_formulas else None
            header_row = header.settled(source) + 1 if source.form.header else 0
            for number, cells in _cells(sheet, _LAST_ROW, formulas, zeros_stand_in=zeros_stand_in):
                if number < header_row:
                    above += 1
                    continue
                used.update(at for at, (value, _) in cells.items() if not is_blank(value))
                if number == header_row:
                    names = {at: value for at, (value, _) in cells.items()}
                else:
                    pickle.dump((number, cells), copy)
    columns = sorted(used)
    if source.form.header:
        return Grid([names.get(at) for at in columns], rows, above)
    return Grid([f"column_{at + 1}" for at in columns], rows, has_header=False)
