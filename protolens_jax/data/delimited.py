"""Read lines of text: CSV, TSV, one text on each line, or fastText's labelled lines."""

import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from protolens_jax.data.header import HEAD_ROWS, ColumnRequest, Header, doubt_of, filled, find_header, numbered, shape
from protolens_jax.data.source import MAX_COLUMNS, MAX_LINE, RawTable, Row, Source
from protolens_jax.runtime.errors import ProtoLensError

_HEAD_CHARACTERS = 1_000_000
"""The separator and the header are looked for in at most this much of a file."""
_NO_SEPARATOR = "\x1f"
_FASTTEXT = re.compile(r"(?<!\S)__label__([^\s,]+)[\s,]*")


Cells = Sequence[Sequence[str]]


class _Reading(NamedTuple):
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


def _bare(separator: str) -> re.Pattern[str]:
    """Compile a pattern for the separator, but not before a space or as the comma in "1,200 dollars"."""
    return re.compile("\t" if separator == "\t" else rf"{re.escape(separator)}(?! |(?<=\d,)\d{{3}} )")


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


def _readings(source: Source, lines: Sequence[str], text: ColumnRequest, label: ColumnRequest) -> list[_Reading]:
    """Read the first lines with each separator. The likeliest comes first: it finds the text column, or even rows."""
    csv.field_size_limit(MAX_LINE)
    readings = []
    for separator in ",;\t|":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, ends = zip(*((row[: MAX_COLUMNS + 1], reader.line_num) for row in reader), strict=True)
        first = Header(next((at for at, row in enumerate(rows) if filled(row)), 0), False)
        header = find_header(rows, text, label) if source.form.header else first
        bare = [len(_bare(separator).findall(lines[start])) for start in (0, *ends[:-1])]
        readings.append(_Reading(separator, rows, (0, *ends), header, bare))

    def rank(reading: _Reading) -> tuple[Any, ...]:
        place, found, *_ = reading.header
        evidence = (
            () if found else (reading.is_even(), reading.separator == "\t" and reading.is_even(), reading.bare[place])
        )
        return found, evidence, filled(reading.rows[place]) > 1, -place

    return sorted(readings, key=rank, reverse=True)


def _are_rows(lines: Sequence[str], cells: Sequence[str], separator: re.Pattern[str], sample: Cells) -> bool:
    """Whether each line that went into a row has, around the long cell, others that fit their columns."""

    def fits(part: str, at: int) -> bool:
        values = {cells[at], *(row[at] for row in sample if len(row) == len(cells))}
        plain = part.strip().replace("_", "").isalnum() and shape(part) == shape(cells[at]) and shape(part) != "Lo"
        return plain or part.strip() in values

    split_lines = [separator.split(line) for line in lines if line.strip()]
    if any(len(parts) < len(cells) for parts in split_lines):
        return False
    long = max(range(len(cells)), key=lambda at: cells[at].count("\n") + cells[at].count("\r"))
    others = [*range(long), *range(long + 1 - len(cells), 0)]
    numbers = [at for at in others if shape(cells[at]) == "number"]
    return all(
        all(fits(parts[at], at) for at in others) or any(shape(parts[at]) == "number" for at in numbers)
        for parts in split_lines
    )


def _are_texts(lines: Sequence[str], sample: Cells) -> bool:
    """Say whether the lines of a one-column row are texts of their own: each starts as others do, and is no
    greeting.
    """
    starts = {shape(line.lstrip('"')) for line in lines}
    ends = {line.rstrip('"\r\n ')[-1:] for line in lines}
    return len(starts | {shape(row[0]) for row in sample[:3] if row}) == 1 and not ends & {"", ",", ":"}


def _is_quoted_by_a_program(lines: Sequence[str]) -> bool:
    """Whether a whole cell is in quotes that it needs, or all are, and no line lacks quotes that it would need."""
    whole = [line.strip() for line in lines if re.fullmatch(r'"(?:[^"]|"")*"\s*', line)]
    needed = any("," in line or '""' in line for line in whole) or lines[0].startswith('"')
    return needed or sum(line.count('"') % 2 for line in lines) >= len(lines) / 4 > 2


def _rows(source: Source, skipped: int, first: int, width: int, options: dict[str, Any]) -> Iterator[Row]:
    """The rows past `skipped` lines, numbered from `first`."""
    taken: list[str] = []
    sample: list[list[str]] = []
    size, number = 0, first - 1
    bare = re.compile(re.escape(options["delimiter"]) + "(?! )" * (not options["skipinitialspace"]))

    doubted = source.form.quotes == "auto" and (width > 1 or not _is_quoted_by_a_program(head(source)))

    def lines() -> Iterator[str]:
        nonlocal size
        for line in itertools.islice(source.lines(), skipped, None):
            taken.append(line)
            if (size := size + len(line)) > MAX_LINE:
                raise csv.Error(f"it is over the limit of {MAX_LINE:,} characters")
            yield line

    try:
        for number, cells in enumerate(csv.reader(lines(), strict=True, **options), first):
            joins = doubted and len(taken) > 1
            if joins and (_are_rows(taken, cells, bare, sample) if width > 1 else _are_texts(taken, sample)):
                raise ProtoLensError(
                    f"In row {number} of {source}, quotation marks join {len(taken)} lines that each look like a row. "
                    "If each line is a row, pass --quotes text (data.quotes). If they are one text, pass --quotes csv."
                )
            yield Row(number, cells)
            if len(sample) < HEAD_ROWS and size < _HEAD_CHARACTERS:
                sample.append(cells)
            taken.clear()
            size = 0
    except csv.Error as error:
        raise ProtoLensError(
            f"{source} is not a well-formed table in row {number + 1} ({error}). A cell that holds the separator or a "
            "quotation mark must be in quotes, with its own quotation marks doubled. If no cell is quoted and each "
            "line is a row, pass --quotes text."
        ) from error


def _joins_lines(read: Callable[[], Iterator[Row]]) -> bool | None:
    """Whether a cell holds a tab and a line break, or None if the quotation marks are not well formed."""
    try:
        return bool(sum("\t" in cell and "\n" in cell for row in read() for cell in row.cells))
    except ProtoLensError:
        return None


def _table(source: Source, lines: Sequence[str], readings: Sequence[_Reading], text: ColumnRequest) -> RawTable:
    reading, has_header = readings[0], source.form.header
    place, separator = reading.header.settled(source), reading.separator
    names = reading.rows[place]
    if not has_header:
        names = numbered(len(names) if reading.bare[place] or reading.is_even() else 1)
    elif len(names) == 1 and reading.header.names_text and not text.given:
        for other in readings:
            below = [count for count, row in zip(other.bare, other.rows, strict=True) if filled(row)][place + 1 :]
            if len(below) > 1 and all(below) and other.is_even(place + 1):
                Header(place, True, doubt=doubt_of(reading.rows, place, "a title")).settled(source)
    options: dict[str, Any] = {
        "delimiter": separator if len(names) > 1 else _NO_SEPARATOR,
        "skipinitialspace": has_header and f"{separator} " in lines[reading.starts[place]],
    }
    start = place + has_header
    read = functools.partial(_rows, source, reading.starts[start], start + 1, len(names), options)
    if source.form.quotes == "text":
        options["quoting"] = csv.QUOTE_NONE
    elif source.form.quotes == "auto" and (separator == "\t" or source.ending == ".tsv"):
        # In the older TSV a quotation mark is an ordinary character, so reading quotes fails or joins whole rows.
        tabs = (
            line.count("\t") for line in itertools.islice(source.lines(), reading.starts[place], None) if line.strip()
        )
        if (joins := _joins_lines(read)) is None or (joins and len(set(tabs)) == 1):
            options["quoting"] = csv.QUOTE_NONE
    return RawTable(names, read, sum(filled(row) > 0 for row in reading.rows[:place]), has_header=has_header)


def read_delimited(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    lines = head(source)
    return _table(source, lines, _readings(source, lines, text, label), text)


def _is_fasttext(lines: Sequence[str]) -> bool:
    return bool(_FASTTEXT.search(next(filter(str.strip, lines))))


def _fasttext(source: Source) -> RawTable:
    several = any(len(_FASTTEXT.findall(line)) > 1 for line in source.lines())

    def rows() -> Iterator[Row]:
        for number, line in enumerate(source.lines(), 1):
            labels, text = _FASTTEXT.findall(line), _FASTTEXT.sub("", line).strip()
            yield Row(number, [text, labels if several else "".join(labels)] if line.strip() else [])

    return RawTable(["text", "label"], rows, has_header=False)


def read_lines(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    """Read a text file.

    It is a table if it has a header, if a column is asked for, or if most lines have separators.
    """
    if _is_fasttext(lines := head(source)):
        return _fasttext(source)
    readings = _readings(source, lines, text, label)
    (place, found, sure, doubt), rows_seen, bare = readings[0].header, readings[0].rows, readings[0].bare
    wide = [len(row) > 1 for row in rows_seen[place + 1 :] if filled(row)]
    if len(rows_seen[place]) > 1:
        plain_header = found and not doubt and not any(map(filled, rows_seen[:place]))
        if (
            text.given
            or label.given
            or (sure and bare[place])
            or ((bare[place] or plain_header) and 2 * sum(wide) >= max(len(wide), 1))
        ):
            return _table(source, lines, readings, text)
    header = find_header([[line.strip().strip('"')] for line in lines], text, label)
    name = lines[header.place].strip().strip('"')
    named = source.form.header and header.names_text and (name == "text" or not "".join(lines[: header.place]).strip())
    skipped = header.place + 1 if named else 0
    if (
        named
        and place == header.place
        and _joins_lines((grid := _table(source, lines, readings, text)).rows) is not None
    ):
        return grid  # One column of CSV, in which quotes are not text.

    def rows() -> Iterator[Row]:
        for number, line in itertools.islice(enumerate(source.lines(), 1), skipped, None):
            yield Row(number, [line.rstrip("\r\n")] if line.strip() else [])

    above = sum(bool(line.strip()) for line in lines[: max(skipped - 1, 0)])
    return RawTable([name if named else "text"], rows, above, has_header=named)
