"""Find a table's text and label columns by their names."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from protolens_jax.runtime.errors import ProtoLensError, listing
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.runtime.visible import one_line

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


_FLAGS = {
    "text": "--text-column (data.text_column in a config)",
    "label": "--label-column (data.label_column in a config)",
    "rating": "--label-column",
    "rationale": "--rationale-column",
    "by": "--by",
    "description": "that name",
    "stars": "--stars",
}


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


def plain_name(name: Any) -> str:
    return "".join(str(name).casefold().replace("_", " ").split())


def numbered(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [f"column_{number}" for number in range(1, count + 1)]


def columns_named(names: Sequence[Any], choices: Collection[str]) -> list[int]:
    keys = {plain_name(name) for name in choices if name}
    return [index for index, name in enumerate(names) if not is_blank(name) and plain_name(name) in keys]


def match_names(names: Sequence[Any], wanted: ColumnRequest) -> tuple[list[list[int]], bool]:
    """Find the columns that fit each wanted name, and say whether the name is sure or just one of the common ones."""
    given = list(filter(None, [wanted.given])) if isinstance(wanted.given, str) else list(wanted.given)

    def find_all(name: str) -> list[int]:
        exact = [at for at, own in enumerate(names) if given and own == name]
        return exact or columns_named(names, [name])

    asked = given or [wanted.usual]
    for parts in (asked, _JOINER.split("+".join(asked)), given or [wanted.role]):
        found = [find_all(part) for part in parts]
        if all(found):
            return found, True
    common = [] if given else columns_named(names, _OTHER_NAMES[wanted.role])
    return ([common] if common else []), False


def names_in(names: Sequence[str], wanted: ColumnRequest) -> list[str]:
    """Those of `names` that could be the wanted column."""
    return [names[at] for fits in match_names(names, wanted)[0] for at in fits]


def find_columns(names: Sequence[str], wanted: ColumnRequest, source: str, *, has_header: bool = True) -> list[int]:
    """The columns that fit, in any letter case, or by number where there is no header."""
    asked = wanted.given if isinstance(wanted.given, str) else "+".join(wanted.given)
    numbers = _JOINER.split(asked)
    made_up = not has_header and all(name.startswith("column_") for name in names)
    if made_up and all(part.isdecimal() for part in numbers):
        wanted = wanted._replace(given=tuple(f"column_{int(part)}" for part in numbers))
    if not has_header and len(names) == 1 and wanted.role == "text" and asked in ("", "1"):
        return [0]
    found, _ = match_names(names, wanted)
    if found and all(len(fits) == 1 for fits in found):
        return [fits[0] for fits in found]
    flag = _FLAGS[wanted.role]
    if made_up:
        last = names[-1].removeprefix("column_")
        raise ProtoLensError(f"{source} has no header. Give a column's number, from 1 to {last}, with {flag}.")
    if found:
        rivals = [names[at] for at in max(found, key=len)]
        problem = f"more than one column could hold the {wanted.role}s ({listing(rivals)})"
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
