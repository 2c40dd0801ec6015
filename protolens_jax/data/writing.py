"""Write rows to a table file or a stream, a chunk at a time."""

import csv
import itertools
import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow.parquet
import xlsxwriter

from protolens_jax.errors import ProtoLensError
from protolens_jax.files import atomically
from protolens_jax.text.display import visible

Chunks = Iterable[Sequence[Sequence[Any]]]

ENDINGS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_XLSX_ROWS, _XLSX_CHARACTERS, _XLSX_LARGEST_INTEGER = 1_048_575, 32_767, 10**15
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]+(?:[eE][-+]?\d+)?\s*$))")


def _as_text(cell: Any) -> str | None:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    text = json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else str(cell)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()  # Half an emoji.


def write_delimited(file: IO[str], names: Sequence[str], chunks: Chunks, *, separator: str, verbatim: bool) -> None:
    """Unless `verbatim`, text that a spreadsheet would run as a formula gets an apostrophe in front."""
    shown = visible if file.isatty() else str

    def spell(cell: Any) -> str:
        text = _as_text(cell) or ""
        return shown("'" + text if not verbatim and _FORMULA.match(text) else text)

    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    # The writer quotes for its own line ending only, and a bare carriage return would split the row.
    quoting = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(map(spell, names))
    for chunk in chunks:
        for row in chunk:
            cells = [spell(cell) for cell in row]
            (quoting if "\r" in "".join(cells) else writer).writerow(cells)
        file.flush()


def _write_json_lines(path: Path, names: Sequence[str], chunks: Chunks) -> None:
    with path.open("w", encoding="utf-8") as file:
        for chunk in chunks:
            for row in chunk:
                cells = (None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in row)
                file.write(json.dumps(dict(zip(names, cells, strict=True)), default=str) + "\n")


def _write_parquet(path: Path, names: Sequence[str], chunks: Chunks, types: Sequence[Any]) -> None:
    schema = pyarrow.schema((name, kind or pyarrow.string()) for name, kind in zip(names, types, strict=True))
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for chunk in chunks:
            columns = zip(zip(*chunk, strict=True), types, strict=True)
            writer.write_table(
                pyarrow.table([list(c if kind else map(_as_text, c)) for c, kind in columns], schema=schema)
            )


def _write_xlsx(path: Path, names: Sequence[str], chunks: Chunks) -> None:
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(itertools.chain([names], itertools.chain.from_iterable(chunks))):
            if number > _XLSX_ROWS:
                raise ProtoLensError(f"There are more rows than .xlsx holds, {_XLSX_ROWS:,}. Write .csv instead.")
            for column, cell in enumerate(row):
                if isinstance(cell, int | float) and abs(cell) < _XLSX_LARGEST_INTEGER:
                    sheet.write(number, column, cell)
                elif text := _as_text(cell):
                    sheet.write_string(number, column, text)


def check_fits(path: Path, names: Sequence[str], rows: Iterable[tuple[int, Sequence[Any]]]) -> None:
    """Refuse numbered `rows` that the format of `path` would cut short."""
    ending = path.suffix.lower()
    if ending not in ENDINGS:
        raise ProtoLensError(f"Cannot tell what to write to {path}. Its name must end in one of {', '.join(ENDINGS)}.")
    if ending in (".jsonl", ".parquet") and len(set(names)) < len(names):
        raise ProtoLensError(f"Columns share a name, which {ending} cannot hold. Rename them, or write .csv.")
    for count, (number, cells) in enumerate(rows if ending == ".xlsx" else ()):
        if count == _XLSX_ROWS or any(len(_as_text(cell) or "") > _XLSX_CHARACTERS for cell in cells):
            raise ProtoLensError(
                f"Row {number} does not fit in .xlsx, which holds {_XLSX_ROWS:,} rows and "
                f"{_XLSX_CHARACTERS:,} characters in a cell. Write .csv or .parquet instead."
            )


def write_table(path: Path, names: Sequence[str], chunks: Chunks, *, types: Sequence[Any], verbatim: bool) -> None:
    """Write the format that `path` names. `types` are Arrow types for Parquet, or None for text."""
    ending = path.suffix.lower()
    with atomically(path) as draft:
        if ending == ".xlsx":
            _write_xlsx(draft, names, chunks)
        elif ending == ".parquet":
            _write_parquet(draft, names, chunks, types)
        elif ending == ".jsonl":
            _write_json_lines(draft, names, chunks)
        else:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                write_delimited(file, names, chunks, separator="\t" if ending == ".tsv" else ",", verbatim=verbatim)
