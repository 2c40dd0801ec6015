"""Write rows to a table file or a stream, a chunk at a time. A format's library is imported only if it is used."""

import contextlib
import datetime
import decimal
import functools
import io
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from protolens_jax.data.files import atomically, is_stream
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.visible import visible

Chunks = Iterable[Sequence[Sequence[Any]]]

ENDINGS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
XLSX_ROWS = 1_048_575
"""The rows that a sheet holds under its header."""
_XLSX_COLUMNS = 16_384
"""The columns that it holds."""
_XLSX_CHARACTERS = 32_767
"""The characters that a cell holds."""
_XLSX_LARGEST_INTEGER = 10**15
"""A spreadsheet keeps 15 digits, so a larger integer is written as text."""
_BUFFER_BYTES = 2**20
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]+(?:[eE][-+]?\d+)?\s*$))")


_DATE_STYLES: dict[type, str] = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class Styled(NamedTuple):
    """A cell with its number format, for xlsx only."""

    value: Any
    style: str


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, float):
        return None if math.isnan(cell) else str(cell)
    if cell is None:
        return None
    text = json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, (list, dict)) else str(cell)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()  # Half an emoji.


def write_delimited(file: IO[str], names: Sequence[str], chunks: Chunks, *, separator: str, verbatim: bool) -> None:
    """Write CSV or TSV. Unless `verbatim`, text that a spreadsheet would run as a formula gets an apostrophe first."""
    shown = visible if file.isatty() else str

    def spell(cell: Any) -> str:
        text = cell if type(cell) is str else _as_text(cell) or ""  # The file itself escapes half an emoji.
        text = shown("'" + text if not verbatim and _FORMULA.match(text) else text)
        # The `csv` module takes twice as long over long texts, and leaves a bare carriage return unquoted.
        if separator in text or '"' in text or "\n" in text or "\r" in text:
            return '"' + text.replace('"', '""') + '"'
        return text

    for chunk in itertools.chain([[names]], chunks):
        for row in chunk:
            file.write((separator.join(map(spell, row)) or '""') + "\n")
        file.flush()


def _write_json_lines(path: Path, names: Sequence[str], chunks: Chunks) -> None:
    with path.open("w", encoding="utf-8") as file:
        for chunk in chunks:
            for row in chunk:
                cells = (None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in row)
                file.write(json.dumps(dict(zip(names, cells, strict=True)), default=str) + "\n")


def _write_parquet(path: Path, names: Sequence[str], chunks: Chunks, types: Sequence[Any]) -> None:
    import pyarrow.parquet

    schema = pyarrow.schema(
        (name, pyarrow.string() if kind is None else kind) for name, kind in zip(names, types, strict=True)
    )
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for chunk in chunks:
            columns = zip(*chunk, strict=True)
            arrays = []
            for cells, kind in zip(columns, types, strict=True):
                arrays.append(list(map(_as_text, cells) if kind is None else cells))
            writer.write_table(pyarrow.table(arrays, schema=schema))


def _write_cell(sheet: Any, place: tuple[int, int], cell: Any, style_of: Callable[[str], Any]) -> None:
    value, style = cell if isinstance(cell, Styled) else (cell, _DATE_STYLES.get(type(cell), "General"))
    if isinstance(value, decimal.Decimal) and len(value.as_tuple().digits) <= 15:
        value = float(value)
    is_a_date = isinstance(value, tuple(_DATE_STYLES))
    is_a_date_that_fits = is_a_date and not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900
    is_a_small_integer = isinstance(value, int) and abs(value) < _XLSX_LARGEST_INTEGER
    is_a_finite_float = isinstance(value, float) and math.isfinite(value)
    if is_a_date_that_fits:
        sheet.write_datetime(*place, value, style_of(_DATE_STYLES[datetime.datetime] if style == "General" else style))
    elif is_a_small_integer or is_a_finite_float:
        sheet.write(*place, value, style_of(style))
    elif text := _as_text(value):
        sheet.write_string(*place, text, style_of(style))


class _NeverClosed(io.BytesIO):
    """A ZipFile that was left open by a full disk writes once more when it is collected, and would complain."""

    def close(self) -> None:
        pass


def write_workbook(path: Path, sheets: Mapping[str | None, tuple[Sequence[str], Chunks]]) -> None:
    """Write a workbook. `sheets` maps each title to the names of its columns and its rows."""
    import xlsxwriter

    zipped = _NeverClosed()
    book = xlsxwriter.Workbook(zipped, {"constant_memory": True, "tmpdir": str(path.parent)})
    style_of = functools.cache(lambda style: None if style == "General" else book.add_format({"num_format": style}))
    try:
        for title, (names, chunks) in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(itertools.chain([names], itertools.chain.from_iterable(chunks))):
                if number > XLSX_ROWS:
                    raise ProtoLensError(f"There are more rows than .xlsx holds, {XLSX_ROWS:,}. Write .csv instead.")
                for column, cell in enumerate(row):
                    if number == 1 and isinstance(cell.value if isinstance(cell, Styled) else cell, datetime.date):
                        sheet.set_column(column, column, 19)  # A date in too narrow a column shows as ####.
                    _write_cell(sheet, (number, column), cell, style_of)
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error
    finally:
        for sheet in book.worksheets():
            with contextlib.suppress(OSError):
                sheet.row_data_fh.close()
    path.write_bytes(zipped.getbuffer())


def ending_of(path: Path) -> str:
    """The format to write. A pipe or a device with no ending gets CSV."""
    return ".csv" if path.suffix.lower() not in ENDINGS and is_stream(path) else path.suffix.lower()


def check_fits(path: Path, names: Sequence[str], rows: Iterable[tuple[int, Sequence[Any]]]) -> None:
    """Refuse numbered `rows` that the format of `path` would cut short."""
    ending = ending_of(path)
    if ending not in ENDINGS:
        raise ProtoLensError(f"Cannot tell what to write to {path}. Its name must end in one of {', '.join(ENDINGS)}.")
    if ending in (".jsonl", ".parquet") and len(set(names)) < len(names):
        raise ProtoLensError(f"Columns share a name, which {ending} cannot hold. Rename them, or write .csv.")
    if ending != ".xlsx":
        return
    if len(names) > _XLSX_COLUMNS:
        raise ProtoLensError(f"There are more columns than .xlsx holds, {_XLSX_COLUMNS:,}. Write .csv instead.")
    for count, (number, cells) in enumerate(rows):
        lengths = (len(_as_text(cell) or "") for cell in cells)
        if count == XLSX_ROWS or max(lengths, default=0) > _XLSX_CHARACTERS:
            raise ProtoLensError(
                f"Row {number} does not fit in .xlsx, which holds {XLSX_ROWS:,} rows and "
                f"{_XLSX_CHARACTERS:,} characters in a cell. Write .csv or .parquet instead."
            )


def write_table(path: Path, names: Sequence[str], chunks: Chunks, *, types: Sequence[Any], verbatim: bool) -> None:
    """Write the format that `path` names. `types` are Arrow types for Parquet, or None for text."""
    ending = ending_of(path)
    with atomically(path) as draft:
        if ending == ".xlsx":
            write_workbook(draft, {None: (names, chunks)})
        elif ending == ".parquet":
            _write_parquet(draft, names, chunks, types)
        elif ending == ".jsonl":
            _write_json_lines(draft, names, chunks)
        else:
            with draft.open("w", _BUFFER_BYTES, "utf-8", errors="backslashreplace", newline="") as file:
                write_delimited(file, names, chunks, separator="\t" if ending == ".tsv" else ",", verbatim=verbatim)
