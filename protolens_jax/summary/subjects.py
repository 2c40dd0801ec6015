"""The table of subjects, which is their whole definition: each has a name, words and examples."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from protolens_jax.data.columns import ColumnRequest, columns_named
from protolens_jax.data.source import ReadOptions, UndecodableError
from protolens_jax.data.tables import Table
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.runtime.visible import one_line
from protolens_jax.summary.terms import Term, stem_of, words_in

GENERAL = "general"
"""The subject of a clause that has none."""
MAX_SUBJECTS = 1000
"""A table with more rows is probably not a table of subjects."""
MAX_EXAMPLES = 20_000
"""Every clause is compared with every example."""
_LONGEST_TERM = 4
"""A subject's word may be a run of this many words. A longer one has probably lost its commas."""


class Subject(NamedTuple):
    """Each of the `words` may be a run of up to four. Each of the `examples` is a clause."""

    words: list[str]
    examples: list[str]


class Subjects:
    """Subjects by their names. `terms` has the number of the subject that lists each word."""

    def __init__(self, subjects: Mapping[str, Subject]) -> None:
        self.names = list(subjects)
        self.words = {name: list(dict.fromkeys(own.words)) for name, own in subjects.items()}
        self.examples = {name: list(dict.fromkeys(own.examples)) for name, own in subjects.items()}
        self.terms: dict[Term, int] = {}
        self._owners: dict[object, int] = {}
        for number, name in enumerate(self.names):
            for word in self.words[name]:
                self._add_term(word, number)

    def _add_term(self, word: str, number: int) -> None:
        name = one_line(self.names[number], 60)
        term = words_in(word)
        if not term or len(word.split()) > _LONGEST_TERM:
            raise ProtoLensError(
                f"{one_line(word, 60)!r}, of the subject {name!r}, must be one to {_LONGEST_TERM} words. Put commas "
                "between a subject's words."
            )
        # "Bed" and "beds" are one word. "New" and "news", or "bill" and "billing", may be of two subjects.
        forms = tuple((stem_of(part), part.removesuffix("s")) for part in term)
        other = self._owners.setdefault(forms, number)
        if other != number:
            raise ProtoLensError(
                f"The word {one_line(word, 60)!r} is in both {one_line(self.names[other], 60)!r} and {name!r}. "
                "Keep it in one."
            )
        self.terms[term] = number

    def as_table(self) -> pd.DataFrame:
        words = [", ".join(own) for own in self.words.values()]
        examples = [" | ".join(own) for own in self.examples.values()]
        return pd.DataFrame({"subject": self.names, "words": words, "examples": examples})


class _Row(NamedTuple):
    name: Any
    words: Any
    examples: Any


def _unescape(cell: Any) -> Any:
    """Drop the apostrophe that a summary's CSV puts before what a spreadsheet would run."""
    return re.sub("^'(?=[=+@-])", "", cell) if isinstance(cell, str) else cell


def _open_file(path: Path, encoding: str) -> Table:
    """In a workbook, the sheet of subjects is the one that has words or, failing that, examples."""

    def open_by(column: str) -> Table:
        return Table(path, ColumnRequest("description", (column,)), ColumnRequest("label"), ReadOptions(encoding))

    try:
        return open_by("words")
    except UndecodableError:
        raise
    except ProtoLensError as without_words:
        try:
            return open_by("examples")
        except ProtoLensError:
            raise without_words from None


def _rows_in_file(path: Path, encoding: str) -> list[_Row]:
    table = _open_file(path, encoding)
    names = table.columns(ColumnRequest("description", "subject"))
    columns = [names, columns_named(table.names, ["words"]), columns_named(table.names, ["examples"])]
    rows = []
    for record in table.records():
        cells = [_unescape(record.cells[own[0]]) if own else None for own in columns]
        rows.append(_Row(*cells))
    return rows


def _rows_of(table: Any, encoding: str) -> Iterable[_Row]:
    if isinstance(table, str | Path):
        try:  # A summary writes its own table of subjects in UTF-8, whatever the encoding of its texts.
            return _rows_in_file(Path(table), "utf-8")
        except UndecodableError:
            return _rows_in_file(Path(table), encoding)
    problem = "The subjects must be a table with the columns `subject` and `words`, or `subject` and `examples`."
    try:
        frame = pd.DataFrame(table).rename(columns=lambda name: str(name).strip().lower())
    except (TypeError, ValueError) as error:
        raise ProtoLensError(problem) from error
    if "subject" not in frame or not {"words", "examples"} & set(frame) or frame.columns.has_duplicates:
        raise ProtoLensError(problem)
    return map(_Row._make, frame.reindex(columns=["subject", "words", "examples"]).itertuples(index=False))


def _items_in(cell: Any, separators: str) -> list[str]:
    if isinstance(cell, Iterable) and not isinstance(cell, str):
        cell = "\n".join(map(str, cell))
    items = [] if is_blank(cell) else re.split(f"[{separators}\n]", str(cell))
    return [item.strip() for item in items if item.strip()]


def read_subjects(table: Any, encoding: str = "utf-8") -> Subjects:
    """Read a file or a data frame of subjects. Rows of one name merge, and a name alone is its own word."""
    subjects: dict[str, Subject] = {}
    spellings: dict[str, str] = {}
    for row in _rows_of(table, encoding):
        words = _items_in(row.words, ",;|")
        examples = _items_in(row.examples, "|")
        if is_blank(row.name):
            if words or examples:
                raise ProtoLensError(f"{one_line(', '.join(words or examples), 60)!r} have no subject beside them.")
            continue
        name = str(row.name).strip()
        name = spellings.setdefault(name.casefold(), name)
        if name.casefold() == GENERAL:
            raise ProtoLensError(f"{GENERAL!r} stands for the clauses that have no subject. Take another name.")
        if not words and not examples:
            words = _items_in(name, ",;|")
        subject = subjects.setdefault(name, Subject([], []))
        subject.words.extend(words)
        subject.examples.extend(examples)
    if not 0 < len(subjects) <= MAX_SUBJECTS:
        raise ProtoLensError(f"The table must have from 1 to {MAX_SUBJECTS:,} subjects, and has {len(subjects):,}.")
    n_examples = sum(len(subject.examples) for subject in subjects.values())
    if n_examples > MAX_EXAMPLES:
        raise ProtoLensError(f"The subjects have {n_examples:,} examples, and the limit is {MAX_EXAMPLES:,}.")
    return Subjects(subjects)
