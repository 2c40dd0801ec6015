"""Read lines of text: CSV, TSV, one text on each line, or fastText's labelled lines."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from protolens_jax.data.header import HEAD_ROWS, Header, Wanted, filled, find_header, numbered
from protolens_jax.data.source import MAX_COLUMNS, MAX_LINE, Grid, Row, Source
from protolens_jax.errors import ProtoLensError

_HEAD_CHARACTERS = 1_000_000
_NO_SEPARATOR = "\x1f"
_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)\s*")


Cells = Sequence[Sequence[str]]


class _Reading(NamedTuple):
    """A file's first rows under one separator, and the line that each starts on."""

    separator: str
    rows: Cells
    starts: Sequence[int]
    header: Header

    @property
    def is_even(self) -> bool:
        """Whether all rows have the same several cells. The last may have been cut short."""
        widths = [len(row) for row in self.rows if filled(row)]
        return len(set(widths[: HEAD_ROWS // 2])) == 1 and widths[0] > 1


def head(source: Source) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(source.lines(), HEAD_ROWS):
        lines.append(line[:_HEAD_CHARACTERS])
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    if not "".join(lines).strip():
        raise ProtoLensError(f"{source} is empty.")
    if "\0" in lines[0][:2]:
        raise source.undecodable()
    return lines


def _likeliest(source: Source, lines: Sequence[str], text: Wanted, label: Wanted) -> _Reading:
    """The separator is the one that gives a header with the text column in it or, with no header, even rows."""
    csv.field_size_limit(MAX_LINE)
    readings = []
    for separator in ",;\t|" if source.form.header else "\t;|,":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, ends = zip(*((row[: MAX_COLUMNS + 1], reader.line_num) for row in reader), strict=True)
        first = Header(next((at for at, row in enumerate(rows) if filled(row)), 0), False)
        readings.append(
            _Reading(separator, rows, (0, *ends), find_header(rows, text, label) if source.form.header else first)
        )

    def rank(reading: _Reading) -> tuple[Any, ...]:
        place, found, *_ = reading.header
        return found, not found and reading.is_even, filled(reading.rows[place]) > 1, -place

    return max(readings, key=rank)


def _are_rows(lines: Sequence[str], cells: Sequence[str], separator: re.Pattern[str], sample: Cells) -> bool:
    """Whether each line that went into a row has, around the long cell, others that fit their columns."""

    def fits(part: str, at: int) -> bool:
        values = [row[at] for row in sample if len(row) == len(cells)]
        if 2 * len(set(values)) < len(values):  # A few labels.
            return part.strip() in {cells[at], *values}
        return len(part.split()) <= 2 * len(cells[at].split()) + 1

    long = max(range(len(cells)), key=lambda at: cells[at].count("\n") + cells[at].count("\r"))
    others = [*range(long), *range(long + 1 - len(cells), 0)]
    return all(
        len(parts) >= len(cells) and all(fits(parts[at], at) for at in others)
        for parts in map(separator.split, filter(str.strip, lines))
    )


def _rows(source: Source, skipped: int, first: int, width: int, options: dict[str, Any]) -> Iterator[Row]:
    """The rows past `skipped` lines, numbered from `first`."""
    taken: list[str] = []
    sample: list[list[str]] = []
    size, number = 0, first - 1
    bare = re.compile(re.escape(options["delimiter"]) + "(?! )" * (not options["skipinitialspace"]))

    def lines() -> Iterator[str]:
        nonlocal size
        for line in itertools.islice(source.lines(), skipped, None):
            taken.append(line)
            if (size := size + len(line)) > MAX_LINE:
                raise csv.Error(f"it is over the limit of {MAX_LINE:,} characters")
            yield line

    try:
        for number, cells in enumerate(csv.reader(lines(), strict=True, **options), first):
            yield Row(number, cells, joins_lines=width > 1 < len(taken) and _are_rows(taken, cells, bare, sample))
            if len(sample) < HEAD_ROWS and size < _HEAD_CHARACTERS:
                sample.append(cells)
            taken.clear()
            size = 0
    except csv.Error as error:
        raise ProtoLensError(
            f"{source} is not a well-formed table in row {number + 1} ({error}). A cell that holds the separator or a "
            "quotation mark must be in quotes, with its own quotation marks doubled."
        ) from error


def _table(source: Source, lines: Sequence[str], reading: _Reading) -> Grid:
    place, separator, has_header = reading.header.settled(source), reading.separator, source.form.header
    names = (
        reading.rows[place]
        if has_header
        else numbered(max(map(len, reading.rows)) if reading.is_even else len(reading.rows[place]))
    )
    options: dict[str, Any] = {
        "delimiter": separator if len(names) > 1 else _NO_SEPARATOR,
        "skipinitialspace": has_header and f"{separator} " in lines[reading.starts[place]],
    }
    start = place + has_header
    read = functools.partial(_rows, source, reading.starts[start], start + 1, len(names), options)
    if separator == "\t" or source.ending == ".tsv":
        try:  # In the older TSV a quotation mark is an ordinary character, so reading quotes fails or joins rows.
            plain = any(row.joins_lines for row in read())
        except ProtoLensError:
            plain = True
        if (
            plain
            and len(
                {
                    line.count("\t")
                    for line in itertools.islice(source.lines(), reading.starts[place], None)
                    if line.strip()
                }
            )
            == 1
        ):
            options["quoting"] = csv.QUOTE_NONE
    return Grid(names, read, sum(filled(row) > 0 for row in reading.rows[:place]), has_header=has_header)


def read_delimited(source: Source, text: Wanted, label: Wanted) -> Grid:
    lines = head(source)
    return _table(source, lines, _likeliest(source, lines, text, label))


def is_fasttext(lines: Sequence[str]) -> bool:
    return any(line.lstrip().startswith("__label__") for line in lines)


def _fasttext(source: Source) -> Grid:
    several = any(len(_FASTTEXT.findall(line)) > 1 for line in source.lines())

    def rows() -> Iterator[Row]:
        for number, line in enumerate(source.lines(), 1):
            labels, text = _FASTTEXT.findall(line), _FASTTEXT.sub("", line).strip()
            yield Row(number, [text, labels if several else "".join(labels)] if line.strip() else [])

    return Grid(["text", "label"], rows, has_header=False)


def read_lines(source: Source, text: Wanted, label: Wanted) -> Grid:
    """A text file is a table if it has a plain header, if a column is asked for, or if its rows are even."""
    if is_fasttext(lines := head(source)):
        return _fasttext(source)
    reading = _likeliest(source, lines, text, label)
    place, _, sure, _ = reading.header
    even = reading.is_even and len(lines) > 1 and not any(f"{reading.separator} " in line for line in lines[:1])
    if filled(reading.rows[place]) > 1 and (sure or even or text.given or label.given):
        return _table(source, lines, reading)
    header = find_header([[line.strip().strip('"')] for line in lines], text, label)
    named = source.form.header and header.names_text and (header.sure or not header.place)
    skipped = header.place + 1 if named else 0

    def rows() -> Iterator[Row]:
        for number, line in itertools.islice(enumerate(source.lines(), 1), skipped, None):
            yield Row(number, [line.rstrip("\r\n")] if line.strip() else [])

    name = lines[header.place].strip().strip('"') if named else "text"
    return Grid([name], rows, sum(bool(line.strip()) for line in lines[: max(skipped - 1, 0)]), has_header=named)
