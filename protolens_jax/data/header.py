"""Find a table's header row, and its text and label columns."""

import re
import statistics
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from protolens_jax.runtime.errors import ProtoLensError, listing, one_line
from protolens_jax.runtime.inputs import is_blank

HEAD_ROWS = 30
"""The header is looked for in this many rows, which leaves room for a title and notes above it."""
_COLUMNS_COMPARED = 200
"""A row is compared with those below it in at most this many columns, which bounds the work."""
_NUMBER = re.compile(r"[-+]?\d[\d.,/: -]*")
_JOINER = re.compile("[+,]")
_OTHER_NAMES = {
    "text": {"texts", "review", "reviewtext", "sentence", "comment", "content", "message", "body", "document", "tweet"},
    "label": {"labels", "class", "category", "sentiment", "target", "intent", "topic", "accept"},
    "rating": {"ratings", "stars", "star", "starrating", "score", "label", "overall"},
    "description": {"descriptions", "text", "definition", "meaning", "sentence"},
    "by": set(),
    "stars": set(),
    "rationale": {"rationales", "evidence", "highlight", "highlights"},
}


_FLAGS = {role: f"--{role}-column (data.{role}_column in a config)" for role in ("text", "label")}
_FLAGS |= {"rating": "--label-column", "rationale": "--rationale-column", "by": "--by", "description": "that name"}
_FLAGS |= {"stars": "--stars"}


class ColumnRequest(NamedTuple):
    """A column to find: its `role`, the name the user gave if any, and the name that it had in training.

    Several names, or one such as "title+body" or "title,body", are columns to join.
    """

    role: str
    given: str | tuple[str, ...] = ""
    usual: str = ""

    def names(self) -> list[str]:
        """Every name that was asked for or used in training."""
        given = [self.given] if isinstance(self.given, str) else self.given
        return [part for name in (*given, self.usual) for part in _JOINER.split(name) if part]


def _plain(name: Any) -> str:
    return "".join(str(name).casefold().replace("_", " ").split())


def numbered(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [f"column_{number}" for number in range(1, count + 1)]


def columns_named(names: Sequence[Any], choices: Collection[str]) -> list[int]:
    keys = {_plain(name) for name in choices if name}
    return [index for index, name in enumerate(names) if not is_blank(name) and _plain(name) in keys]


def _matches(names: Sequence[Any], wanted: ColumnRequest) -> tuple[list[list[int]], bool]:
    """Find the columns that fit each wanted name, and say whether the name is sure or just one of the common ones."""
    given = [wanted.given] * bool(wanted.given) if isinstance(wanted.given, str) else list(wanted.given)
    first = given or [wanted.usual]
    for parts in (first, _JOINER.split("+".join(first)), given or [wanted.role]):
        exact = ([at for at, name in enumerate(names) if given and name == part] for part in parts)
        if all(found := [fits or columns_named(names, [part]) for part, fits in zip(parts, exact, strict=True)]):
            return found, True
    common = [] if given else columns_named(names, _OTHER_NAMES[wanted.role])
    return [common] * bool(common), False


def names_in(names: Sequence[str], wanted: ColumnRequest) -> list[str]:
    """Those of `names` that could be the wanted column."""
    return [names[at] for fits in _matches(names, wanted)[0] for at in fits]


def find_columns(names: Sequence[str], wanted: ColumnRequest, source: str, *, has_header: bool = True) -> list[int]:
    """The columns that fit, in any letter case, or by number where there is no header."""
    asked = wanted.given if isinstance(wanted.given, str) else "+".join(wanted.given)
    numbers = _JOINER.split(asked)
    made_up = not has_header and all(name.startswith("column_") for name in names)
    if made_up and all(part.isdecimal() for part in numbers):
        wanted = wanted._replace(given=tuple(f"column_{int(part)}" for part in numbers))
    if not has_header and len(names) == 1 and wanted.role == "text" and asked in ("", "1"):
        return [0]
    found, _ = _matches(names, wanted)
    if found and all(len(fits) == 1 for fits in found):
        return [fits[0] for fits in found]
    flag = _FLAGS[wanted.role]
    if made_up:
        last = names[-1].removeprefix("column_")
        raise ProtoLensError(f"{source} has no header. Give a column's number, from 1 to {last}, with {flag}.")
    if found:
        problem = (
            f"more than one column could hold the {wanted.role}s ({listing([names[i] for i in max(found, key=len)])})"
        )
    else:
        problem = f"no column is named {asked or wanted.role!r}"
    raise no_such_column(problem, names, wanted.role, source, may_be_data=has_header and not found)


def no_such_column(problem: str, names: Sequence[str], role: str, source: str, *, may_be_data: bool) -> ProtoLensError:
    """The error for a column that cannot be found. `may_be_data` says that the `names` could be a row of data."""
    shown = listing([one_line(name, 60) for name in names], 40)
    message = f"In {source}, {problem}. Its columns are {shown}. Choose one with {_FLAGS[role]}."
    if may_be_data:
        message += " If the first row is data, pass --no-header and the column's number."
    return ProtoLensError(message)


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
    return "number" if _NUMBER.fullmatch(text) else text and unicodedata.category(text[0])


def _columns_below(rows: Sequence[Sequence[Any]], at: int) -> list[list[str]]:
    below = [row for row in rows[at + 1 :] if list(row) != list(rows[at])]
    columns = range(min(len(rows[at]), _COLUMNS_COMPARED))
    return [[str(row[c])[:200] for row in below if c < len(row) and not is_blank(row[c])] for c in columns]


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
    return (among_labels and phrase) or (_plain(rows[at][column]) != "text" and "number" in map(shape, rows[at]))


def _is_title(rows: Sequence[Sequence[Any]], at: int, column: int) -> bool:
    """Whether the next row looks like the header: it is wider than a lone first cell, or it stands over numbers."""
    after = next((place for place in range(at + 1, len(rows)) if filled(rows[place]) > 1), None)
    if after is None or "number" in map(shape, rows[after]) or _plain(rows[at][column]) == "text":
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
        (found, sure), above = _matches(row, text), [size for size in sizes[:at] if size]
        if not found or any(list(row) == list(earlier) for earlier in rows[:at]):
            continue
        labelled, below = bool(_matches(row, label)[0]), [size for size in sizes[at + 1 :] if size]
        # Where lone cells stand above and below, the table has one column and this is a text with a comma in it.
        set_off = not above or not sizes[at - 1] or (max(above) < sizes[at] and max(below, default=2) > 1)
        contrasts = _contrasts(rows, at) if sure and len(above) <= 3 and "number" not in map(shape, row) else set()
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
    if not (found := dict(_candidates(rows, text, label))):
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
            doubt = (
                "rows {} and {} could each be the header. Delete the rows above it, or name the column with "
                "--text-column."
            ).format(*sorted([best.place + 1, rivals[0].place + 1]))
    return Header(best.place, True, best.sure or best.labelled, doubt)
