"""Find a table's header row. A title, a note or a row of data can look like one, so what is unclear is asked."""

import re
import statistics
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from protolens_jax.data.columns import ColumnRequest, match_names, names_in, plain_name
from protolens_jax.runtime.errors import ProtoLensError, listing
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.runtime.visible import one_line

HEAD_ROWS = 30
"""The header is looked for in this many rows, which leaves room for a title and notes above it."""
_COLUMNS_COMPARED = 200
"""A row is compared with those below it in at most this many columns, which bounds the work."""
_NUMBER = re.compile(r"[-+]?\d[\d.,/: -]*")


def filled(row: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in row)


class Header(NamedTuple):
    """The row that is likeliest to be the header, whether it `names_text`, and why the user must decide, if so."""

    place: int
    names_text: bool
    sure: bool = False
    doubt: str = ""

    def settled(self, source: object) -> int:
        if self.doubt:
            raise ProtoLensError(f"In {source}, {self.doubt}")
        return self.place


def shape(cell: Any) -> str:
    """Classify a cell as a number, or by its first character.

    A header's cells mostly differ in this from those below.
    """
    text = "" if is_blank(cell) else str(cell)[:100].strip()
    if _NUMBER.fullmatch(text):
        return "number"
    return unicodedata.category(text[0]) if text else ""


def _filled_cells(rows: Sequence[Sequence[Any]], column: int) -> list[str]:
    return [str(row[column])[:200] for row in rows if column < len(row) and not is_blank(row[column])]


def _columns_below(rows: Sequence[Sequence[Any]], at: int) -> list[list[str]]:
    below = [row for row in rows[at + 1 :] if list(row) != list(rows[at])]
    columns = range(min(len(rows[at]), _COLUMNS_COMPARED))
    return [_filled_cells(below, column) for column in columns]


def _contrasts(rows: Sequence[Sequence[Any]], at: int) -> set[str]:
    """The usual shapes of the columns in which this row's cell has another."""
    pairs = zip(rows[at], _columns_below(rows, at), strict=False)
    return {
        statistics.mode(map(shape, cells)) for cell, cells in pairs if cells and shape(cell) not in map(shape, cells)
    }


def _is_data(rows: Sequence[Sequence[Any]], at: int, column: int) -> bool:
    """Whether a word such as "message" is a value here: its row is like the others, and has a number or is no text."""
    columns = _columns_below(rows, at)
    if _contrasts(rows, at) or column >= len(columns) or not columns[column]:
        return False
    whole = ([str(own), *cells] for own, cells in zip(rows[at], columns, strict=False))
    sizes = [statistics.mean(len(cell.encode("utf-8", "replace")) for cell in cells) for cells in whole]
    among_labels = max(len(cell.split()) for cell in columns[column]) <= 3 and sizes[column] < max(sizes)
    phrase = any(len(str(cell).split()) > 1 or shape(cell) == "Lo" for cell in rows[at])
    return (among_labels and phrase) or (plain_name(rows[at][column]) != "text" and "number" in map(shape, rows[at]))


def _is_title(rows: Sequence[Sequence[Any]], at: int, column: int) -> bool:
    """Whether the next row looks like the header: it is wider than a lone first cell, or it stands over numbers."""
    after = next((place for place in range(at + 1, len(rows)) if filled(rows[place]) > 1), None)
    if after is None or "number" in map(shape, rows[after]) or plain_name(rows[at][column]) == "text":
        return False
    numbers = [cells and set(map(shape, cells)) == {"number"} for cells in _columns_below(rows, after)]
    return (filled(rows[at]) == 1 < len(rows[at]) and column == 0) or any(numbers[column : column + 1])


def doubt_of(rows: Sequence[Sequence[Any]], at: int, other: str) -> str:
    cells = listing([one_line(cell, 40) for cell in rows[at] if not is_blank(cell)], 6)
    advice = "pass --no-header and the column's number" if other == "data" else "delete it, or name the right column"
    return (
        f"row {at + 1} ({cells}) could be the header or {other}. If it is the header, name the column with "
        f"--text-column. If not, {advice}."
    )


class _Candidate(NamedTuple):
    """A row that could be the header. The fields come in the order of their importance."""

    complete: bool
    wide: bool
    sure: bool
    labelled: bool
    place: int


def _candidates(
    rows: Sequence[Sequence[Any]], text: ColumnRequest, label: ColumnRequest
) -> Iterator[tuple[_Candidate, int]]:
    """Each row that names the text column and stands where a header might, with that column."""
    sizes = list(map(filled, rows))
    for at, row in enumerate(rows):
        found, sure = match_names(row, text)
        if not found or any(list(row) == list(earlier) for earlier in rows[:at]):
            continue
        labelled = bool(names_in(row, label))
        above = [size for size in sizes[:at] if size]
        below = [size for size in sizes[at + 1 :] if size]
        # Where lone cells stand above and below, the table has one column and this is a text with a comma in it.
        widens_the_table = max(above, default=0) < sizes[at] and max(below, default=2) > 1
        set_off = not above or not sizes[at - 1] or widens_the_table
        may_contrast = sure and len(above) <= 3 and "number" not in map(shape, row)
        contrasts = _contrasts(rows, at) if may_contrast else set()
        if set_off or labelled or (contrasts and sizes[at] > 1):
            wide = sizes[at] > 1 and (set_off or "number" in contrasts)
            yield _Candidate(sure and labelled, wide, sure, labelled, at), found[0][0]


def _first_wide_row(rows: Sequence[Sequence[Any]]) -> int:
    """Find the first row that reaches as far to the right as most do. A title does not, and a header may have gaps."""
    widths = [max((at + 1 for at, cell in enumerate(row) if not is_blank(cell)), default=0) for row in rows]
    usual = statistics.median_low([width for width in widths if width] or [0])
    return max(range(len(rows)), key=lambda at: (filled(rows[at]) > 1, widths[at] >= usual))


def find_header(rows: Sequence[Sequence[Any]], text: ColumnRequest, label: ColumnRequest) -> Header:
    """The row that names the text column. A title or a row of data can hold a word such as "comment" too."""
    found = dict(_candidates(rows, text, label))
    if not found:
        return Header(_first_wide_row(rows), False)
    best, *others = sorted(found, key=lambda one: (one[:-1], -one.place), reverse=True)
    rivals = [one for one in others if filled(rows[one.place]) > 1 and (one[:-1] == best[:-1] or one.sure > best.sure)]
    doubt = ""
    if not (best.labelled or text.given):
        if _is_data(rows, best.place, found[best]):
            doubt = doubt_of(rows, best.place, "data")
        elif _is_title(rows, best.place, found[best]):
            doubt = doubt_of(rows, best.place, "a title")
        elif rivals:
            first, second = sorted([best.place + 1, rivals[0].place + 1])
            doubt = (
                f"rows {first} and {second} could each be the header. Delete the rows above it, or name the column "
                "with --text-column."
            )
    return Header(best.place, True, best.sure or best.labelled, doubt)
