"""Find a table's header row, and its text and label columns."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from protolens_jax.data.values import is_blank
from protolens_jax.errors import ProtoLensError, listing

HEAD_ROWS = 30
_NUMBER = re.compile(r"[-+]?\d[\d.,/: -]*")
_OTHER_NAMES = {
    "text": {"texts", "review", "reviewtext", "sentence", "comment", "content", "message", "body", "document", "tweet"},
    "label": {"labels", "class", "category", "sentiment", "target", "intent", "topic"},
    "rationale": {"rationales", "evidence", "highlight", "highlights"},
}


class Wanted(NamedTuple):
    """A column to find: its `role`, the name the user gave if any, and the name that it had in training.

    Several names, or one such as "title+body", are columns to join. `separator` divides a cell into several labels.
    """

    role: str
    given: str | tuple[str, ...] = ""
    usual: str = ""
    separator: str = ""


def _plain(name: Any) -> str:
    return "".join(str(name).casefold().replace("_", " ").split())


def numbered(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [f"column_{number}" for number in range(1, count + 1)]


def _named(names: Sequence[Any], choices: Collection[str]) -> list[int]:
    keys = {_plain(name) for name in choices if name}
    return [index for index, name in enumerate(names) if not is_blank(name) and _plain(name) in keys]


def _matches(names: Sequence[Any], wanted: Wanted) -> tuple[list[list[int]], bool]:
    """For each column to take, those that fit. Also whether the name is sure, and not just one of the common ones."""
    given = [wanted.given] * bool(wanted.given) if isinstance(wanted.given, str) else list(wanted.given)
    first = given or [wanted.usual]
    for parts in (first, "+".join(first).split("+"), given or [wanted.role]):
        exact = ([at for at, name in enumerate(names) if given and name == part] for part in parts)
        if all(found := [fits or _named(names, [part]) for part, fits in zip(parts, exact, strict=True)]):
            return found, True
    common = [] if given else _named(names, _OTHER_NAMES[wanted.role])
    return [common] * bool(common), False


def find_columns(names: Sequence[str], wanted: Wanted, source: str, *, has_header: bool = True) -> list[int]:
    """The columns that fit, in any letter case, or by number where there is no header."""
    asked = wanted.given if isinstance(wanted.given, str) else "+".join(wanted.given)
    numbers = asked.split("+")
    made_up = not has_header and all(name.startswith("column_") for name in names)
    if made_up and all(part.isdecimal() for part in numbers):
        wanted = wanted._replace(given=tuple(f"column_{int(part)}" for part in numbers))
    if not has_header and len(names) == 1 and wanted.role == "text" and asked in ("", "1"):
        return [0]
    found, _ = _matches(names, wanted)
    if found and all(len(fits) == 1 for fits in found):
        return [fits[0] for fits in found]
    flag = f"--{wanted.role}-column" + f" (data.{wanted.role}_column in a config)" * (wanted.role != "rationale")
    if made_up:
        last = names[-1].removeprefix("column_")
        raise ProtoLensError(f"{source} has no header. Give a column's number, from 1 to {last}, with {flag}.")
    if found:
        problem = (
            f"more than one column could hold the {wanted.role}s ({listing([names[i] for i in max(found, key=len)])})"
        )
    else:
        problem = f"no column is named {asked or wanted.role!r}"
    raise ProtoLensError(
        f"In {source}, {problem}. Its columns are {listing([name[:60] for name in names], 40)}. Choose one with {flag}"
        + (". If the first row is data, pass --no-header and the column's number." if has_header and not found else ".")
    )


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


def _words(cell: Any) -> int:
    return 0 if is_blank(cell) else len(str(cell)[:500].split())


def _is_data(row: Sequence[Any], column: int, below: Sequence[Sequence[Any]], *, trusted: bool) -> bool:
    """Whether a word such as "message" is a value here: a label among labels, or in a row with a number."""
    below = [other for other in below if filled(other) and list(other) != list(row)]
    words = [
        [_words(other[at]) if at < len(other) else 0 for other in below] for at in range(min(len(row), 200 + column))
    ]
    wordier = [at for at, counts in enumerate(words) if sum(counts) > sum(words[column]) and max(counts) > 1]
    among_labels = max(words[column], default=0) <= 2 and any(not trusted or _words(row[at]) > 2 for at in wordier)
    return among_labels or (not trusted and any(_NUMBER.fullmatch(str(cell).strip()) for cell in row))


def find_header(rows: Sequence[Sequence[Any]], text: Wanted, label: Wanted) -> Header:
    """The row that names the text column. A title or a row of data can hold a word such as "comment" too."""
    fits: list[tuple[tuple[bool, ...], int]] = []
    sizes, data = list(map(filled, rows)), fits.copy()
    for at, row in enumerate(rows):
        (found, sure), above = _matches(row, text), [size for size in sizes[:at] if size]
        if not found or any(list(row) == list(earlier) for earlier in rows[:at]):
            continue
        labelled, below = bool(_matches(row, label)[0]), [size for size in sizes[at + 1 :] if size]
        # Where lone cells stand above and below, the table has one column and this is a text with a comma in it.
        set_off = not above or not sizes[at - 1] or (max(above) < sizes[at] and max(below, default=2) > 1)
        if set_off or labelled or (sure and len(above) <= 3 and sizes[at] > 1):
            is_data = not (labelled or (set_off and text.given) or sizes[at] == 1) and _is_data(
                row, found[0][0], rows[at + 1 :], trusted=sure and set_off
            )
            (data if is_data else fits).append(((sizes[at] > 1 and set_off, sure, labelled), at))
    if not fits and data:
        doubt = (
            f"row {data[0][1] + 1} ({listing([str(cell)[:40] for cell in rows[data[0][1]]], 6)}) could be the header "
            "or data. If it is the header, name the column with --text-column. If not, pass --no-header and its number."
        )
        return Header(data[0][1], True, doubt=doubt)
    if not fits:  # For the message that lists the columns: the first row with several cells.
        return Header(max(range(len(rows)), key=lambda at: min(sizes[at], 2)), False)
    (rank, best), *others = sorted(fits, key=lambda fit: (all(fit[0][1:]), fit[0], -fit[1]), reverse=True)
    rivals = [
        at
        for other, at in others
        if (other == rank and rank[0] and not all(rank)) or (other[1] > rank[1] and sizes[at] > 1)
    ]
    doubt = "rows {} and {} could each be the header. Delete the rows above it, or name the column with --text-column."
    return Header(best, True, any(rank[1:]), doubt.format(*sorted([best + 1, rivals[0] + 1])) if rivals else "")
