"""Read the rows of a delimited file, and notice where a stray quotation mark has joined several of them."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from protolens_jax.data.header import HEAD_ROWS, shape
from protolens_jax.data.source import HEAD_CHARACTERS, MAX_LINE, Row, Source
from protolens_jax.runtime.errors import ProtoLensError

Cells = Sequence[Sequence[str]]


def _count_line_breaks(cell: str) -> int:
    return cell.count("\n") + cell.count("\r")


def _fits_its_column(part: str, at: int, cells: Sequence[str], sample: Cells) -> bool:
    """Whether a `part` of a line is one of its column's values, or else one word or number of the same shape."""
    values = {row[at] for row in [cells, *sample] if len(row) == len(cells)}
    if part.strip() in values:
        return True
    # In a script with no capitals there may be no spaces, so that a whole sentence would pass for one word.
    is_one_word = part.strip().replace("_", "").isalnum() and shape(part) != "Lo"
    return is_one_word and shape(part) == shape(cells[at])


def _are_rows(lines: Sequence[str], cells: Sequence[str], separator: re.Pattern[str], sample: Cells) -> bool:
    """Whether each line that went into a row has, around the long cell, others that fit their columns."""
    split_lines = [separator.split(line) for line in lines if line.strip()]
    if any(len(parts) < len(cells) for parts in split_lines):
        return False
    line_breaks = list(map(_count_line_breaks, cells))
    long = line_breaks.index(max(line_breaks))
    # The long cell may hold separators, so the cells after it are counted from the line's end.
    others = [*range(long), *range(long + 1 - len(cells), 0)]
    of_numbers = [at for at in others if shape(cells[at]) == "number"]

    def is_a_row(parts: Sequence[str]) -> bool:
        all_fit = all(_fits_its_column(parts[at], at, cells, sample) for at in others)
        return all_fit or any(shape(parts[at]) == "number" for at in of_numbers)

    return all(map(is_a_row, split_lines))


def _are_texts(lines: Sequence[str], sample: Cells) -> bool:
    """Say whether the lines of a one-column row are separate texts: each starts as others do, and is no greeting."""
    starts = {shape(line.lstrip('"')) for line in lines}
    starts |= {shape(row[0]) for row in sample[:3] if row}
    ends = {line.rstrip('"\r\n ')[-1:] for line in lines}
    return len(starts) == 1 and ends.isdisjoint({"", ",", ":"})


def _is_quoted_by_a_program(lines: Sequence[str]) -> bool:
    """Whether a cell is in quotes that it needs, or even the header is, or many cells are quoted across lines."""
    quoted_lines = [line.strip() for line in lines if re.fullmatch(r'"(?:[^"]|"")*"\s*', line)]
    if any("," in line or '""' in line for line in quoted_lines):
        return True
    if lines[0].startswith('"'):
        return True
    n_unbalanced = sum(line.count('"') % 2 for line in lines)
    return len(lines) > 8 and n_unbalanced >= len(lines) / 4


def read_rows(source: Source, skipped: int, first: int, width: int, options: dict[str, Any]) -> Iterator[Row]:
    """The rows past `skipped` lines, numbered from `first`."""
    taken: list[str] = []
    sample: list[list[str]] = []
    size = 0
    number = first - 1
    not_before_a_space = "" if options["skipinitialspace"] else "(?! )"
    bare = re.compile(re.escape(options["delimiter"]) + not_before_a_space)

    doubted = source.form.quotes == "auto" and (width > 1 or not _is_quoted_by_a_program(head(source)))

    def lines() -> Iterator[str]:
        nonlocal size
        for line in itertools.islice(source.lines(), skipped, None):
            taken.append(line)
            size += len(line)
            if size > MAX_LINE:
                raise csv.Error(f"it is over the limit of {MAX_LINE:,} characters")
            yield line

    def look_like_rows(joined: Sequence[str], cells: Sequence[str]) -> bool:
        return _are_rows(joined, cells, bare, sample) if width > 1 else _are_texts(joined, sample)

    try:
        for number, cells in enumerate(csv.reader(lines(), strict=True, **options), first):
            if doubted and len(taken) > 1 and look_like_rows(taken, cells):
                raise ProtoLensError(
                    f"In row {number} of {source}, quotation marks join {len(taken)} lines that each look like a row. "
                    "If each line is a row, pass --quotes text (data.quotes). If they are one text, pass --quotes csv."
                )
            yield Row(number, cells)
            if len(sample) < HEAD_ROWS and size < HEAD_CHARACTERS:
                sample.append(cells)
            taken.clear()
            size = 0
    except csv.Error as error:
        raise ProtoLensError(
            f"{source} is not a well-formed table in row {number + 1} ({error}). A cell that holds the separator or a "
            "quotation mark must be in quotes, with its own quotation marks doubled. If no cell is quoted and each "
            "line is a row, pass --quotes text."
        ) from error


def joins_lines(read: Callable[[], Iterator[Row]]) -> bool | None:
    """Whether a cell holds a tab and a line break, or None if the quotation marks are not well formed."""
    try:
        # Every row is read, since a later one may be ill formed.
        n_joined = sum("\t" in cell and "\n" in cell for row in read() for cell in row.cells)
    except ProtoLensError:
        return None
    return n_joined > 0


def head(source: Source) -> list[str]:
    """Give the first lines, in which the separator and the header are looked for."""
    lines = []
    size = 0
    for line in itertools.islice(source.lines(), HEAD_ROWS):
        lines.append(line[:HEAD_CHARACTERS])
        size += len(line)
        if size > HEAD_CHARACTERS:
            break
    if not "".join(lines).strip():
        raise ProtoLensError(f"{source} is empty.")
    if "\0" in lines[0][:2]:
        raise source.undecodable()
    return lines
