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
    """Say whether the lines of a one-column row are separate texts: each starts as others do, and is no greeting."""
    starts = {shape(line.lstrip('"')) for line in lines}
    ends = {line.rstrip('"\r\n ')[-1:] for line in lines}
    return len(starts | {shape(row[0]) for row in sample[:3] if row}) == 1 and not ends & {"", ",", ":"}


def _is_quoted_by_a_program(lines: Sequence[str]) -> bool:
    """Whether a whole cell is in quotes that it needs, or all are, and no line lacks quotes that it would need."""
    whole = [line.strip() for line in lines if re.fullmatch(r'"(?:[^"]|"")*"\s*', line)]
    needed = any("," in line or '""' in line for line in whole) or lines[0].startswith('"')
    return needed or sum(line.count('"') % 2 for line in lines) >= len(lines) / 4 > 2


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

    try:
        for number, cells in enumerate(csv.reader(lines(), strict=True, **options), first):
            joins = doubted and len(taken) > 1
            if joins and (_are_rows(taken, cells, bare, sample) if width > 1 else _are_texts(taken, sample)):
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
        return bool(sum("\t" in cell and "\n" in cell for row in read() for cell in row.cells))
    except ProtoLensError:
        return None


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
