"""Read each kind of table file as column names and numbered rows of cells."""

import csv
import functools
import gzip
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd
import pyarrow.parquet

from protolens_jax.data.header import Wanted, filled, find_header
from protolens_jax.errors import ProtoLensError, first_line, listing

Row = tuple[int, Sequence[Any]]
"""A row's number, as a spreadsheet or an editor shows it, and its cells."""

_HEAD_ROWS = 30
_SPARE_COLUMNS = 4
_CHUNK_ROWS = 2000
_NO_SEPARATOR = "\x1f"


class Grid(NamedTuple):
    """`rows` reads the file anew at each call. `above` counts filled rows over the header."""

    names: Sequence[Any]
    rows: Callable[[], Iterator[Row]]
    above: int = 0
    schema: Any = None
    loose_end: bool = False
    """Whether empty lines at the end are only layout. Their cells are None, unlike an empty quoted cell."""


def _open_text(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[str] = opener(path, "rt", encoding="utf-8-sig", newline="")
    return file


def _likeliest_header(rows: Sequence[Sequence[Any]]) -> int:
    """For the message that lists the columns when none has a known name: the first row with several cells."""
    return max(range(len(rows)), key=lambda index: min(filled(rows[index]), 2))


def _delimited_rows(path: Path, skipped: int, width: int, options: dict[str, Any]) -> Iterator[Row]:
    number = skipped
    with _open_text(path) as file:
        for _ in range(skipped):
            file.readline()
        try:
            # The Python engine refuses a broken quote, where the C engine would join rows without a word.
            frames = pd.read_csv(
                file, engine="python", header=None, names=range(width + _SPARE_COLUMNS), dtype=object, na_filter=False,
                skip_blank_lines=False, chunksize=_CHUNK_ROWS, **options,
            )  # fmt: skip
            for frame in frames:
                for cells in frame.to_numpy().tolist():
                    number += 1
                    if number > skipped + 1:
                        yield number, cells
        except (pd.errors.ParserError, csv.Error) as error:
            raise ProtoLensError(
                f"{path} is not a well-formed table ({first_line(error)}; counting from the header, and past row "
                f"{number}). A cell that holds the separator or a quotation mark must be in quotes, with its own "
                "quotation marks doubled."
            ) from error


def read_delimited(path: Path, text: Wanted, label: Wanted) -> Grid:
    """CSV or TSV. The separator is the one that gives a header with the text column in it."""
    csv.field_size_limit(2**31 - 1)
    with _open_text(path) as file:
        lines = list(itertools.islice(file, _HEAD_ROWS))
    if not "".join(lines).strip():
        raise ProtoLensError(f"{path} is empty.")
    readings = []
    for separator in ",;\t|":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        found = find_header(rows, text, label)
        index = _likeliest_header(rows) if found is None else found
        readings.append(
            ((found is not None, filled(rows[index]) > 1, -index), separator, rows, index, (0, *ends)[index])
        )
    _, separator, rows, index, line = max(readings, key=lambda reading: reading[0])
    names = rows[index]
    options = {
        "sep": separator if len(names) > 1 else _NO_SEPARATOR,
        "skipinitialspace": f"{separator} " in lines[line],
    }
    read = functools.partial(_delimited_rows, path, line, len(names), options)
    if (separator == "\t" or ".tsv" in path.name.lower()) and _quotes_are_text(path, line, read):
        options["quoting"] = csv.QUOTE_NONE
    return Grid(names, read, sum(filled(row) > 0 for row in rows[:index]), loose_end=True)


def _quotes_are_text(path: Path, skipped: int, read: Callable[[], Iterator[Row]]) -> bool:
    """Whether a TSV file is in the older dialect, where a quotation mark is an ordinary character.

    It is if reading quotes fails, or joins lines that each have all their columns.
    """
    try:
        joined = sum("\t" in cell and "\n" in cell for _, row in read() for cell in row if isinstance(cell, str))
    except ProtoLensError:
        return True
    if not joined:
        return False
    with _open_text(path) as file:
        return len({line.count("\t") for line in itertools.islice(file, skipped, None) if line.strip()}) == 1


def read_xlsx(path: Path, text: Wanted, label: Wanted) -> Grid:
    """The one sheet that has the text column."""
    frames = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    sheets = {name: frame.to_numpy().tolist() for name, frame in frames.items() if not frame.empty}
    if not sheets:
        raise ProtoLensError(f"{path} is empty.")
    headers = {name: find_header(rows[:_HEAD_ROWS], text, label) for name, rows in sheets.items()}
    fitting = [name for name, index in headers.items() if index is not None]
    if len(fitting) > 1:
        raise ProtoLensError(f"Several sheets of {path} have a text column: {listing(fitting)}. Save one on its own.")
    name = (fitting or list(sheets))[0]
    rows, index = sheets[name], headers[name]
    index = _likeliest_header(rows[:_HEAD_ROWS]) if index is None else index
    return Grid(rows[index], lambda: enumerate(rows[index + 1 :], index + 2), sum(filled(r) > 0 for r in rows[:index]))


def read_parquet(path: Path, text: Wanted, label: Wanted) -> Grid:
    schema = pyarrow.parquet.read_schema(path).remove_metadata()

    def cells() -> Iterator[Sequence[Any]]:
        with pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(_CHUNK_ROWS):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    return Grid(schema.names, lambda: enumerate(cells(), 1), schema=schema)


def read_json_lines(path: Path, text: Wanted, label: Wanted) -> Grid:
    """Parsed line by line, since a data frame would turn a column of integers with one gap into floats."""

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        with _open_text(path) as file:
            for number, line in enumerate(file, 1):
                try:
                    record = json.loads(line) if line.strip() else {}
                except json.JSONDecodeError as error:
                    raise ProtoLensError(f"Line {number} of {path} is not JSON on one line: {error.msg}.") from error
                if not isinstance(record, dict):
                    raise ProtoLensError(f"Line {number} of {path} is not a JSON object. Put one object on each line.")
                if record:
                    yield number, record

    names = list(dict.fromkeys(name for _, record in records() for name in record))
    if not names:
        raise ProtoLensError(f"{path} is empty.")
    return Grid(names, lambda: ((number, [record.get(name) for name in names]) for number, record in records()))


READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz"], read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".jsonl.gz"], read_json_lines),
    ".parquet": read_parquet,
    ".xlsx": read_xlsx,
}
