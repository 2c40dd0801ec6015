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


def filled_cells(rows: Sequence[Sequence[Any]], column: int) -> list[Any]:
    cells = [row[column] for row in rows if column < len(row)]
    return [cell for cell in cells if not is_blank(cell)]


def _starts_of_cells(rows: Sequence[Sequence[Any]], column: int) -> list[str]:
    return [str(cell)[:200] for cell in filled_cells(rows, column)]


def _columns_below(rows: Sequence[Sequence[Any]], at: int) -> list[list[str]]:
    below = [row for row in rows[at + 1 :] if list(row) != list(rows[at])]
    columns = range(min(len(rows[at]), _COLUMNS_COMPARED))
    return [_starts_of_cells(below, column) for column in columns]


def _has_a_number(row: Sequence[Any]) -> bool:
    return "number" in map(shape, row)


def _contrasts(rows: Sequence[Sequence[Any]], at: int) -> set[str]:
    """Give the usual shapes of the columns in which this row's cell has another."""
    usual_shapes = set()
    for cell, cells_below in zip(rows[at], _columns_below(rows, at), strict=False):
        shapes_below = list(map(shape, cells_below))
        if shapes_below and shape(cell) not in shapes_below:
            usual_shapes.add(statistics.mode(shapes_below))
    return usual_shapes


def _mean_bytes(cells: Sequence[str]) -> float:
    return statistics.mean(len(cell.encode("utf-8", "replace")) for cell in cells)


def _is_a_phrase(cell: Any) -> bool:
    """It has several words, or is in a script with no capitals, which may have no spaces either."""
    return len(str(cell).split()) > 1 or shape(cell) == "Lo"


def _is_data(rows: Sequence[Sequence[Any]], at: int, column: int) -> bool:
    """Whether a word such as "message" is a value here: its row is like the others, and has a number or is no text."""
    row = rows[at]
    columns = _columns_below(rows, at)
    if _contrasts(rows, at) or column >= len(columns) or not columns[column]:
        return False
    if _has_a_number(row) and plain_name(row[column]) != "text":
        return True
    sizes = [_mean_bytes([str(own), *cells]) for own, cells in zip(row, columns, strict=False)]
    most_words = max(len(cell.split()) for cell in columns[column])
    stands_among_labels = most_words <= 3 and sizes[column] < max(sizes)
    return stands_among_labels and any(map(_is_a_phrase, row))


def _is_title(rows: Sequence[Sequence[Any]], at: int, column: int) -> bool:
    """Whether the next row looks like the header: it is wider than a lone first cell, or it stands over numbers."""
    row = rows[at]
    wide_rows_below = [place for place in range(at + 1, len(rows)) if filled(rows[place]) > 1]
    if not wide_rows_below or plain_name(row[column]) == "text":
        return False
    after = wide_rows_below[0]
    if _has_a_number(rows[after]):
        return False
    is_a_lone_first_cell = column == 0 and filled(row) == 1 and len(row) > 1
    columns = _columns_below(rows, after)
    shapes_below = set(map(shape, columns[column])) if column < len(columns) else set()
    return is_a_lone_first_cell or shapes_below == {"number"}


def doubt_of(rows: Sequence[Sequence[Any]], at: int, other: str) -> str:
    cells = listing([one_line(cell, 40) for cell in rows[at] if not is_blank(cell)], 6)
    advice = "pass --no-header and the column's number" if other == "data" else "delete it, or name the right column"
    return (
        f"row {at + 1} ({cells}) could be the header or {other}. If it is the header, name the column with "
        f"--text-column. If not, {advice}."
    )


class _Candidate(NamedTuple):
    """A row that could be the header, and the `column` in which it names the texts.

    Attributes:
        wide: It has several cells, and is set off from what is above it or stands over numbers.
        sure: Its name for the texts is one that a title or a value would hardly be.
        labelled: It names the labels too.
    """

    place: int
    column: int
    wide: bool
    sure: bool
    labelled: bool

    @property
    def merits(self) -> tuple[bool, ...]:
        """What speaks for it, in the order of importance."""
        return self.sure and self.labelled, self.wide, self.sure, self.labelled

    def rivals(self, best: "_Candidate") -> bool:
        return self.merits == best.merits or (self.sure and not best.sure)


def _candidates(rows: Sequence[Sequence[Any]], text: ColumnRequest, label: ColumnRequest) -> Iterator[_Candidate]:
    """Yield each row that names the text column and stands where a header might."""
    sizes = list(map(filled, rows))
    as_lists = list(map(list, rows))
    for at, row in enumerate(as_lists):
        found, sure = match_names(row, text)
        if not found or row in as_lists[:at]:
            continue
        labelled = bool(names_in(row, label))
        above = [size for size in sizes[:at] if size]
        below = [size for size in sizes[at + 1 :] if size]
        # Where lone cells stand above and below, the table has one column and this is a text with a comma in it.
        widens_the_table = max(above, default=0) < sizes[at] and max(below, default=2) > 1
        set_off = not above or not sizes[at - 1] or widens_the_table
        may_contrast = sure and len(above) <= 3 and not _has_a_number(row)
        contrasts = _contrasts(rows, at) if may_contrast else set()
        if set_off or labelled or (contrasts and sizes[at] > 1):
            wide = sizes[at] > 1 and (set_off or "number" in contrasts)
            yield _Candidate(at, found[0][0], wide, sure, labelled)


def _width(row: Sequence[Any]) -> int:
    """Count the cells up to the last one that is filled."""
    return max((number for number, cell in enumerate(row, 1) if not is_blank(cell)), default=0)


def _first_wide_row(rows: Sequence[Sequence[Any]]) -> int:
    """Find the first row that reaches as far to the right as most do. A title does not, and a header may have gaps."""
    widths = list(map(_width, rows))
    usual = statistics.median_low([width for width in widths if width] or [0])
    merits = [(filled(row) > 1, width >= usual) for row, width in zip(rows, widths, strict=True)]
    return merits.index(max(merits))


def _find_doubt(rows: Sequence[Sequence[Any]], best: _Candidate, others: Sequence[_Candidate]) -> str:
    """Say why the user must decide whether the `best` candidate is the header, if there is a reason."""
    if _is_data(rows, best.place, best.column):
        return doubt_of(rows, best.place, "data")
    if _is_title(rows, best.place, best.column):
        return doubt_of(rows, best.place, "a title")
    for other in others:
        if other.rivals(best) and filled(rows[other.place]) > 1:
            first, second = sorted([best.place + 1, other.place + 1])
            return (
                f"rows {first} and {second} could each be the header. Delete the rows above it, or name the column "
                "with --text-column."
            )
    return ""


def find_header(rows: Sequence[Sequence[Any]], text: ColumnRequest, label: ColumnRequest) -> Header:
    """Find the row that names the text column. A title or a row of data can hold a word such as "comment" too."""
    candidates = sorted(_candidates(rows, text, label), key=lambda candidate: candidate.merits, reverse=True)
    if not candidates:
        return Header(_first_wide_row(rows), names_text=False)
    best, *others = candidates
    doubt = "" if best.labelled or text.given else _find_doubt(rows, best, others)
    return Header(best.place, names_text=True, sure=best.sure or best.labelled, doubt=doubt)
