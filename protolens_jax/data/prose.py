"""Find the column of texts: by its name, or by what it holds where no name tells."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import regex

from protolens_jax.data.columns import ColumnRequest, find_columns, names_in, no_such_column
from protolens_jax.data.header import filled_cells, shape
from protolens_jax.data.source import RawTable
from protolens_jax.runtime.errors import listing, notify
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.runtime.visible import one_line
from protolens_jax.text.words import UNSPACED

_SAMPLED_ROWS = 1000
"""Columns are judged by this many rows. A survey's comments are mostly blank, so a few dozen would be too few."""
_WORD = regex.compile(rf"{UNSPACED}{{1,2}}|(?<!\S)\p{{P}}*+\p{{L}}[\p{{L}}\p{{M}}'\u2019-]*+\p{{P}}*+(?!\S)", regex.V1)
"""A word of letters alone, so that a link or a code has none. In a script without spaces, two characters make one."""
_CHARACTERS_COUNTED = 1000
"""The start of a cell is enough to show that it is prose."""
_PROSE_WORDS = 4.0
"""The cells of a column of prose have this many words on average."""
_PERHAPS_PROSE_WORDS = 2.0
"""A column with this many may hold short answers, or else names and places."""
_FEW_CHOICES = 10
"""A long column with fewer distinct cells than this holds choices from a list."""


def _sampled_rows(grid: RawTable) -> Iterator[list[Any]]:
    for row in itertools.islice(grid.rows(), _SAMPLED_ROWS):
        yield [cell[:_CHARACTERS_COUNTED] if isinstance(cell, str) else cell for cell in row.cells]


def _are_numbers(cells: Iterable[Any]) -> bool:
    """Whether some cells are filled, and all of those are numbers or dates. It stops at the first that is not."""
    found = False
    for cell in itertools.filterfalse(is_blank, cells):
        if not isinstance(cell, bool) and shape(cell) != "number":
            return False
        found = True
    return found


def _word_count(text: str) -> int:
    """Count the words, but not those with a capital after the first, of which names and addresses are made."""
    words = _WORD.findall(text)
    return len(words) - sum(word.istitle() for word in words[1:])


def _mean_words(cells: Sequence[Any]) -> float:
    """The mean words in a column's distinct texts, so that a placeholder such as "N/A" counts only once."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    if not texts or len(texts) < min(_FEW_CHOICES, len(cells) / 3):
        return 0.0
    return statistics.mean(map(_word_count, texts))


def _likely_columns(rows: Sequence[Sequence[Any]], width: int) -> dict[int, float]:
    """The columns that may hold prose, each with the mean words in its cells. The wordiest comes first."""
    words = {column: _mean_words(filled_cells(rows, column)) for column in range(width)}
    ranked = sorted(words, key=words.__getitem__, reverse=True)
    return {column: words[column] for column in ranked if words[column] >= _PERHAPS_PROSE_WORDS}


def _plain_choice(likely: dict[int, float]) -> int | None:
    """The one column of prose among the `_likely_columns`, or None if there is none or another comes near it."""
    if not likely:
        return None
    (best, words), *others = likely.items()
    has_a_rival = any(own >= min(_PROSE_WORDS, words / 2) for _, own in others)
    return best if words >= _PROSE_WORDS and not has_a_rival else None


def _is_plainly_a_header(names: Sequence[str], rows: Sequence[Sequence[Any]], column: int) -> bool:
    """Whether a first row cannot be data, although the `column` with the prose has no known name.

    None of its cells is a number or comes again below. One of them stands over numbers or dates, is a usual name for
    labels, or is written as programs name a column.
    """
    if not names[column] or names[column].rstrip().endswith((".", "!")):
        return False
    named_columns = [(name, filled_cells(rows, at)) for at, name in enumerate(names) if name]
    if any(shape(name) == "number" or name in cells for name, cells in named_columns):
        return False
    stands_over_numbers = any(_are_numbers(cells) for _, cells in named_columns)
    names_labels = any(names_in(names, ColumnRequest(role)) for role in ("label", "rating"))
    return stands_over_numbers or names_labels or ("_" in names[column] and names[column].isidentifier())


def find_text_columns(grid: RawTable, names: Sequence[str], wanted: ColumnRequest, source: str) -> list[int]:
    """Find the texts by their column's name or, if the user gave none and no usual one fits, by what it holds."""
    if wanted.given or wanted.role != "text" or not grid.has_header:
        return find_columns(names, wanted, source, has_header=grid.has_header)
    named = find_columns(names, wanted, source) if names_in(names, wanted) else []
    named_cells = (row[at] for row in _sampled_rows(grid) for at in named if at < len(row))
    if named and not _are_numbers(named_cells):
        return named
    rows = list(_sampled_rows(grid))
    likely = _likely_columns(rows, len(names))
    if named and not likely:
        return named
    chosen = _plain_choice(likely)
    if chosen is not None and (grid.keyed or _is_plainly_a_header(names, rows, chosen)):
        taken = f"{source}: the texts are taken from {one_line(names[chosen], 60)!r}, the one column of prose."
        notify([f"{taken} To choose another, pass --text-column."])
        return [chosen]
    problem = f"the column {names[named[0]]!r} holds only numbers" if named else "no column is named 'text'"
    if likely:
        problem += f", and the texts could be in {listing([one_line(names[at], 60) for at in likely], 5)}"
    raise no_such_column(problem, names, "text", source, may_be_data=not grid.keyed)
