"""Read CSV or TSV: find the separator and the header in the first lines."""

import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from protolens_jax.data.columns import ColumnRequest, numbered
from protolens_jax.data.header import HEAD_ROWS, Header, doubt_of, filled, find_header
from protolens_jax.data.quoting import Cells, head, joins_lines, read_rows
from protolens_jax.data.source import MAX_COLUMNS, MAX_LINE, RawTable, Row, Source
from protolens_jax.runtime.errors import ProtoLensError

_SEPARATORS = ",;\t|"
_SNIFFED_CHARACTERS = 10_000
"""The `csv` module is shown at most this much, since its work can grow with the square of it."""
_NO_SEPARATOR = "\x1f"


class Trial(NamedTuple):
    """A file's first rows under one separator, and the line that each starts on."""

    separator: str
    rows: Cells
    starts: Sequence[int]
    header: Header
    bare: list[int]
    """For each row, the separators that do not read as punctuation."""

    def is_even(self, first: int = 0) -> bool:
        """Whether all rows from `first` have the same several cells. The last may have been cut short."""
        widths = [len(row) for row in self.rows[first:] if filled(row)]
        return len(set(widths[: HEAD_ROWS // 2])) == 1 and widths[0] > 1


def _compile_bare(separator: str) -> re.Pattern[str]:
    """Compile a pattern for the separator, but not before a space or as the comma in "1,200 dollars"."""
    return re.compile("\t" if separator == "\t" else rf"{re.escape(separator)}(?! |(?<=\d,)\d{{3}} )")


def _sniff_separator(lines: Sequence[str]) -> str | None:
    try:
        return csv.Sniffer().sniff("".join(lines)[:_SNIFFED_CHARACTERS], _SEPARATORS).delimiter
    except csv.Error:
        return None


def try_separators(source: Source, lines: Sequence[str], text: ColumnRequest, label: ColumnRequest) -> list[Trial]:
    """Read the first lines with each separator. The likeliest comes first.

    That is one under which a header names the text column, and otherwise the one that the `csv` module guesses.
    """
    csv.field_size_limit(MAX_LINE)
    readings = []
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = []
        starts = [0]
        for row in reader:
            rows.append(row[: MAX_COLUMNS + 1])
            starts.append(reader.line_num)
        if source.form.header:
            header = find_header(rows, text, label)
        else:
            header = Header(next((at for at, row in enumerate(rows) if filled(row)), 0), names_text=False)
        bare_separator = _compile_bare(separator)
        bare = [len(bare_separator.findall(lines[start])) for start in starts[:-1]]
        readings.append(Trial(separator, rows, starts, header, bare))

    sniffed = None if any(reading.header.names_text for reading in readings) else _sniff_separator(lines)

    def rank(reading: Trial) -> tuple[bool, bool, bool, int]:
        place = reading.header.place
        return reading.header.names_text, reading.separator == sniffed, filled(reading.rows[place]) > 1, -place

    return sorted(readings, key=rank, reverse=True)


def _refuse_a_possible_title(source: Source, readings: Sequence[Trial]) -> None:
    """Ask the user about a header of one cell, if every row below it has several cells under some separator."""
    place = readings[0].header.place
    for other in readings:
        below = [count for count, row in zip(other.bare, other.rows, strict=True) if filled(row)][place + 1 :]
        if len(below) > 1 and all(below) and other.is_even(place + 1):
            raise ProtoLensError(f"In {source}, {doubt_of(readings[0].rows, place, 'a title')}")


def _are_quotes_text(source: Source, read: Callable[[], Iterator[Row]], header_line: int) -> bool:
    """Say whether this is the older TSV, in which reading quotes as CSV does fails or joins whole rows."""
    joins = joins_lines(read)
    if joins is None:
        return True
    lines = itertools.islice(source.lines(), header_line, None)
    return joins and len({line.count("\t") for line in lines if line.strip()}) == 1


def table_of(source: Source, lines: Sequence[str], readings: Sequence[Trial], text: ColumnRequest) -> RawTable:
    """Read the whole table as the first of the `readings` has its first `lines`."""
    reading = readings[0]
    separator = reading.separator
    has_header = source.form.header
    place = reading.header.settled(source)
    names = reading.rows[place]
    if not has_header:
        has_columns = reading.bare[place] or reading.is_even()
        names = numbered(len(names) if has_columns else 1)
    elif len(names) == 1 and reading.header.names_text and not text.given:
        _refuse_a_possible_title(source, readings)

    options: dict[str, Any] = {
        "delimiter": separator if len(names) > 1 else _NO_SEPARATOR,
        "skipinitialspace": has_header and f"{separator} " in lines[reading.starts[place]],
    }
    first_row = place + 1 if has_header else place
    read = functools.partial(read_rows, source, reading.starts[first_row], first_row + 1, len(names))
    may_be_plain_tsv = source.form.quotes == "auto" and (separator == "\t" or source.ending == ".tsv")
    if source.form.quotes == "text" or (
        may_be_plain_tsv and _are_quotes_text(source, functools.partial(read, options), reading.starts[place])
    ):
        options["quoting"] = csv.QUOTE_NONE
    n_above = sum(filled(row) > 0 for row in reading.rows[:place])
    return RawTable(names, functools.partial(read, options), n_above, has_header=has_header)


def read_delimited(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    lines = head(source)
    return table_of(source, lines, try_separators(source, lines, text, label), text)
