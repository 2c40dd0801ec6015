"""Find a table's header row, and its text and label columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from protolens_jax.data.values import is_blank
from protolens_jax.errors import ProtoLensError, listing

_OTHER_NAMES = {
    "text": {"texts", "review", "reviewtext", "sentence", "comment", "content", "message", "body", "document", "tweet"},
    "label": {"labels", "class", "category", "sentiment", "target", "intent", "topic"},
    "rationale": {"rationales", "evidence", "highlight", "highlights"},
}


class Wanted(NamedTuple):
    """A column to find: its `role`, the name the user gave if any, and the name that it had in training.

    `separator` divides a cell into several labels.
    """

    role: str
    given: str = ""
    usual: str = ""
    separator: str = ""


def _plain(name: Any) -> str:
    return "".join(str(name).casefold().replace("_", " ").split())


def _matches(names: Sequence[Any], wanted: Wanted) -> list[int]:
    if wanted.given and wanted.given in names:
        return [index for index, name in enumerate(names) if name == wanted.given]
    choices = [{wanted.given}] if wanted.given else [{wanted.usual}, {wanted.role}, _OTHER_NAMES[wanted.role]]
    for choice in choices:
        keys = {_plain(name) for name in choice if name}
        if found := [index for index, name in enumerate(names) if _plain(name) in keys]:
            return found
    return []


def find_column(names: Sequence[str], wanted: Wanted, source: str) -> int:
    """The one column that fits, in any letter case."""
    found = _matches(names, wanted)
    if len(found) == 1:
        return found[0]
    if found:
        problem = f"more than one column could hold the {wanted.role}s ({listing([names[i] for i in found])})"
    else:
        problem = f"no column is named {wanted.given or wanted.role!r}"
    setting = "" if wanted.role == "rationale" else f" (data.{wanted.role}_column in a config)"
    raise ProtoLensError(
        f"In {source}, {problem}. Its columns are {listing([name[:60] for name in names], 40)}. "
        f"Choose one with --{wanted.role}-column{setting}, or fix the header row."
    )


def filled(row: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in row)


def find_header(rows: Sequence[Sequence[Any]], text: Wanted, label: Wanted) -> int | None:
    """The first of a table's rows that names the text column, if any does.

    A data row can hold a word such as "comment" too. So a lower row counts only if it also names the label
    column, is wider than all above it, or follows an empty row. A lone cell may be a title or a header, and
    gives way only to a row that is plainly a header.
    """
    lone = None
    for index, row in enumerate(rows):
        if not _matches(row, text):
            continue
        labelled = bool(_matches(row, label))
        if not (labelled or all(filled(above) < filled(row) for above in rows[:index]) or not filled(rows[index - 1])):
            continue
        if filled(row) == 1:
            lone = index if lone is None else lone
        elif lone is None or labelled or _matches(row, text._replace(given=text.given or text.role)):
            return index
    return lone
