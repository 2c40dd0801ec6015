"""A user's table: its texts, its labels, and a notice for every row that is passed over."""

import collections
import contextlib
import errno
import functools
import hashlib
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from protolens_jax.data.exports import as_annotated, chosen_labels, without_survey_rows
from protolens_jax.data.formats import read
from protolens_jax.data.header import ColumnRequest, columns_named, filled, find_columns
from protolens_jax.data.labels import (
    MISSING,
    NO_SEPARATOR,
    PERHAPS_MISSING,
    as_label,
    as_matrix,
    check_one_form,
    in_one_type,
    label_key,
    split_labels,
    written_list,
)
from protolens_jax.data.prose import find_text_columns
from protolens_jax.data.source import MAX_COLUMNS, ErrorCell, ReadOptions, Source, UncalculatedCell
from protolens_jax.data.splits import TextSpool
from protolens_jax.data.writing import Styled, column_types
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, first_line, listing
from protolens_jax.runtime.inputs import MAX_CHARACTERS, check_length, is_blank
from protolens_jax.text.markup import shows_nothing

_UNREADABLE = (OSError, ValueError, LookupError, EOFError, SyntaxError, RecursionError, zipfile.BadZipFile, zlib.error)
_SHORT_TEXT = 5
"""Two people may well write the same text of this many words."""
_TOTAL = re.compile(r"\W*(?:(?:grand|sub) ?)?(?:totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
_AVERAGE = re.compile(r"\W*(?:average|avg|mean)(?: \w+)?\W*", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*%?")


def _is_a_footer(cells: Sequence[Any]) -> bool:
    """Whether a row holds only a word such as "Total" and numbers. A review that says "Average" has whole stars."""
    filled_cells = [str(cell).strip() for cell in cells if not is_blank(cell)]
    words = [cell for cell in filled_cells if not _NUMBER.fullmatch(cell)]
    if len(words) != 1 or len(filled_cells) == 1 or len(words[0]) > 20:
        return False
    fractional = any(re.search(r"\d[.,]\d*[1-9]", cell) for cell in filled_cells)
    return bool(_TOTAL.fullmatch(words[0]) or (fractional and _AVERAGE.fullmatch(words[0])))


class Labelled(NamedTuple):
    texts: Sequence[str]
    labels: Any
    """A label or a tuple of them for each text, or a `LabelMatrix`."""


class Record(NamedTuple):
    number: int
    text: str
    cells: Sequence[Any]
    formats: Sequence[str] = ()

    def styled(self) -> list[Any]:
        """The cells, with a workbook's number formats."""
        pairs = itertools.zip_longest(self.cells, self.formats, fillvalue="General")
        return [cell if style == "General" else Styled(cell, style) for cell, style in pairs]

    def extended(self, more: Sequence[Any], *, styled: bool) -> "Record":
        """Put `more` cells after its own, which are `styled` if so asked."""
        return Record(self.number, self.text, [*(self.styled() if styled else self.cells), *more])


def _notice(message: str) -> None:
    warnings.warn(message, ProtoLensWarning, stacklevel=3)


class Table:
    """A source in one of the formats of `READERS`, read row by row. `path` is how messages name it.

    `classes` are those of the model that it is for, which are never taken for missing labels. `several` says that
    this model takes several labels for a text.
    """

    def __init__(
        self,
        path: Path,
        text: ColumnRequest,
        label: ColumnRequest,
        form: ReadOptions | None = None,
        classes: Sequence[Any] = (),
        *,
        several: bool = False,
    ) -> None:
        self._source, self._label = Source(path, form or ReadOptions()), label
        self._several = several or self._source.form.label_separator not in ("", NO_SEPARATOR)
        self._classes = set(map(label_key, classes))
        self.path = self._source.name
        with self._reading():
            self._grid = read(self._source, text, label)
            if len(self._grid.names) > MAX_COLUMNS:
                raise ProtoLensError(f"{self.path} is over the limit of {MAX_COLUMNS:,} columns.")
            self.names = ["" if is_blank(name) else str(name) for name in self._grid.names]
            self._grid = without_survey_rows(self._grid)
            text_columns = find_text_columns(self._grid, self.names, text, self.path)
            self._grid = as_annotated(self._grid, text_columns)
            self._kept = self._columns_in_use()
        self.names = [self.names[at] for at in self._kept]
        self.text_columns = [self._kept.index(at) for at in text_columns]
        self.text_name = "+".join(self.names[at] for at in self.text_columns)
        self._verdicts = self.names.index("answer") if self._grid.tool == "prodigy" else None
        if self._grid.above:
            _notice(f"{self.path}: skipped {self._grid.above} row(s) above the header.")

    def columns(self, wanted: ColumnRequest) -> list[int]:
        return find_columns(self.names, wanted, self.path, has_header=self._grid.has_header)

    def _columns_in_use(self) -> list[int]:
        """All but those with no name and nothing in them."""
        unused = {at for at, name in enumerate(self.names) if not name and self._grid.schema is None}
        for row in self._grid.rows() if unused else ():
            if row.formats or any(row.cells[min(unused) :]):
                unused -= {at for at, cell in enumerate(row.cells) if not is_blank(cell)}
            if not unused:
                break
        return [at for at in range(len(self.names)) if at not in unused]

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ProtoLensError:
            raise
        except UnicodeError as error:
            raise self._source.undecodable() from error
        except _UNREADABLE as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise
            raise ProtoLensError(f"Cannot read {self.path}: {first_line(error)}") from error

    def records(self, *, notices: bool = True) -> Iterator[Record]:
        """Every row that holds anything. With a single column, an empty row above the last is a blank text."""
        width, names, single = len(self._grid.names), list(self._grid.names), len(self.names) == 1
        empty: list[int] = []
        skipped: list[int] = []
        footers: list[Record] = []
        with self._reading():
            for number, row, formats in self._grid.rows():
                if any(row[width:]) and filled(row[width:]):
                    raise ProtoLensError(
                        f"Row {number} of {self.path} has more cells than the first row's {width}. "
                        "A text that holds the separator must be in quotes."
                    )
                if all(map(is_blank, row)) and not (width == 1 and row):
                    empty.append(number)
                    continue
                if single:
                    yield from (Record(blank, "", [None]) for blank in empty)
                else:
                    skipped += empty
                empty = []
                if not single and list(row[:width]) == names:
                    skipped.append(number)
                    continue
                cells = [row[at] if at < len(row) else None for at in self._kept]
                record = Record(number, self._text(cells, number), cells, formats)
                if len(record.text) <= 20 and _is_a_footer(cells):  # It is one only if no other row follows.
                    footers.append(record)
                    continue
                yield from footers
                yield record
                footers.clear()
        if skipped and notices:
            _notice(f"{self.path}: skipped rows that are empty or repeat the header: {listing(skipped)}.")
        if footers and notices:
            _notice(f"{self.path}: skipped the totals under the table, in rows {listing([x.number for x in footers])}.")
        for notice in self._grid.notices if notices else ():
            _notice(f"{self.path}: {notice}")

    def distinct_records(self) -> Iterator[Record]:
        """Yield `records`, but not those that repeat an earlier one in every column. A notice lists those.

        In a table of texts alone, nothing tells two people who both wrote "Great" apart, so short texts all count.
        Nor is a row with no text ever a repeat.
        """
        seen, repeats, alone = set[bytes](), [], len(self.names) == len(self.text_columns)

        def may_come_twice(text: str) -> bool:
            return shows_nothing(text) or (alone and len(text.split()) <= _SHORT_TEXT)

        for record in self.records():
            key = hashlib.blake2b(ascii(list(record.cells)).encode(), digest_size=12).digest()
            if key in seen and not may_come_twice(record.text):
                repeats.append(record.number)
            else:
                seen.add(key)
                yield record
        if repeats:
            _notice(
                f"{self.path}: {len(repeats):,} rows repeat an earlier one in every column, and count only once: "
                f"rows {listing(repeats)}."
            )

    def _check_calculated(self, cell: Any, number: int) -> None:
        if isinstance(cell, UncalculatedCell):
            raise ProtoLensError(
                f"Row {number} of {self.path} has a formula with no saved value. Open the workbook in a spreadsheet "
                "program and save it, which works the formulas out."
            )

    def _text(self, cells: Sequence[Any], number: int) -> str:
        parts = []
        for at in self.text_columns:
            cell = cells[at]
            if type(cell) is not str:
                cell = self._as_text(cell, number)
            if not is_blank(cell):
                parts.append(cell)
        text = "\n\n".join(parts)
        if len(text) > MAX_CHARACTERS:
            check_length(text, f"The text in row {number} of {self.path}")
        return text

    def _as_text(self, cell: Any, number: int) -> str:
        self._check_calculated(cell, number)
        if is_blank(cell) or type(cell) is ErrorCell:
            return ""
        if isinstance(cell, list | dict):
            raise ProtoLensError(f"The text in row {number} of {self.path} is a {type(cell).__name__}, not text.")
        return cell.decode() if isinstance(cell, bytes) else str(cell)

    def types(self) -> list[Any]:
        """Each column's Arrow type, or None for text. It may read the whole file."""
        if self._grid.schema is not None:
            return list(self._grid.schema.types)
        return column_types((record.cells for record in self.records(notices=False)), len(self.names))

    def check(self) -> int:
        """Read the whole file once, so that a fault shows before any long work. Returns the number of rows."""
        count, blank = 0, []
        for record in self.records():
            count += 1
            if not record.text:
                blank.append(record.number)
        if blank:
            _notice(f"{self.path}: the text is blank in rows {listing(blank)}. They keep their place in the output.")
        return count

    def label_name(self) -> str:
        return self.names[self._label_column()]

    def has_filled(self, name: str) -> bool:
        """Whether it has a column of this name with anything in it."""
        columns = columns_named(self.names, [name])
        records = self.records(notices=False) if columns else ()
        return any(not is_blank(record.cells[at]) for record in records for at in columns)

    def optional_label_column(self) -> int | None:
        """The label column, if the user named one or exactly one column fits."""
        try:
            return self._label_column()
        except ProtoLensError:
            if self._label.given:
                raise
            return None

    def _label_column(self) -> int:
        chosen = self._grid.tool == "prodigy" and "accept" in self.names and not self._label.given
        column, *more = self.columns(ColumnRequest("label", "accept") if chosen else self._label)
        if more:
            raise ProtoLensError("The labels must be in one column.")
        if column in self.text_columns:
            raise ProtoLensError(f"The column {self.names[column]!r} cannot hold both the texts and the labels.")
        return column

    def _is_missing(self, label: Any, number: int) -> bool:
        if not isinstance(label, str) or (key := label_key(label)) in self._classes:
            return False
        choice = self._source.form.na_labels
        if key in PERHAPS_MISSING and choice == "ask":
            raise ProtoLensError(
                f"The label {label!r} in row {number} of {self.path} could be a class, or stand for a missing label. "
                "Say which, with --na-labels class or --na-labels missing (data.na_labels)."
            )
        return key in MISSING or (key in PERHAPS_MISSING and choice == "missing")

    @functools.cached_property
    def _asked_about(self) -> Any:
        """The label, if Prodigy asked of every text whether it has that one label. Otherwise None."""
        if self._verdicts is None or "accept" in self.names:
            return None
        at = self.names.index("label")
        labels = {str(record.cells[at]) for record in self.records(notices=False) if not is_blank(record.cells[at])}
        return labels.pop() if len(labels) == 1 else None

    def _verdict(self, record: Record, column: int) -> Any:
        return None if self._verdicts in (None, column) else record.cells[self._verdicts or 0]

    def _is_turned_down(self, record: Record, column: int) -> bool:
        verdict = self._verdict(record, column)
        return bool(verdict == "ignore" or (verdict == "reject" and self._asked_about is None))

    @functools.cached_property
    def _lists_single_labels(self) -> bool:
        """Whether a tool that always writes a list has written at most one label for each text."""
        name = {"doccano": "label", "prodigy": "accept"}.get(self._grid.tool)
        if self._several or name not in self.names:
            return False
        cells = (record.cells[self.names.index(name)] for record in self.records(notices=False))
        return not any(isinstance(cell, list) and len(cell) > 1 for cell in cells)

    def _named(self, cell: Any, column: int) -> Any:
        """A `ClassLabel`'s name, in which -1 is none. A model that was trained on the numbers keeps them."""
        if (names := self._grid.class_names.get(self.names[column])) is None or cell is None:
            return cell
        if isinstance(cell, list):
            return [self._named(item, column) for item in cell if item >= 0]
        return None if not 0 <= cell < len(names) else cell if label_key(cell) in self._classes else names[cell]

    def _written_labels(self, cell: Any) -> list[Any] | None:
        """The labels of a cell in which a program has written several as text or as an object."""
        if self._source.form.label_separator == NO_SEPARATOR or not isinstance(cell, str | dict):
            return None
        if (chosen := chosen_labels(cell)) is not None or isinstance(cell, dict):
            return chosen
        return None if label_key(cell) in self._classes else written_list(cell.strip())

    def label_cell(self, record: Record, column: int) -> Any:
        """A label, a list of them, or None."""
        cell, separator = record.cells[column], self._source.form.label_separator
        self._check_calculated(cell, record.number)
        if isinstance(cell, ErrorCell) or self._is_turned_down(record, column):
            return None
        cell = self._named(cell, column)
        if self._verdict(record, column) == "reject":
            return f"not {self._asked_about}"
        if self._grid.tool == "doccano" and not cell:  # Nobody has annotated it.
            return None
        if isinstance(cell, list) and self._lists_single_labels:
            cell = cell[0] if cell else None
        elif (written := self._written_labels(cell)) is not None:
            cell = written
        elif separator not in ("", NO_SEPARATOR) and not isinstance(cell, list):
            cell = [] if is_blank(cell) or self._is_missing(cell, record.number) else split_labels(str(cell), separator)
        if isinstance(cell, list):
            return [label for label in cell if not self._is_missing(label, record.number)]
        return None if self._is_missing(cell, record.number) else cell

    def label_in(self, record: Record, column: int) -> Any:
        """A row's label, or its tuple of them. With a separator, a blank cell is a text with no label."""
        label = as_label(self.label_cell(record, column), f"Row {record.number} of {self.path}")
        if isinstance(label, tuple):
            return tuple(dict.fromkeys(item.strip() if isinstance(item, str) else item for item in label))
        return label

    def texts(self) -> Sequence[str]:
        """The texts that are not blank."""
        texts, blank = TextSpool(), []
        for record in self.records():
            texts.append(record.text, record.number) if record.text else blank.append(record.number)
        if blank:
            _notice(f"{self.path}: the text is blank in rows {listing(blank)}, so they are left out.")
        return texts

    def has_all_labels(self) -> bool:
        """Whether there is a label for every text. If only some have one, a notice says that none is used."""
        if (column := self.optional_label_column()) is None:
            return False
        if blank := [r.number for r in self.records(notices=False) if r.text and is_blank(self.label_in(r, column))]:
            _notice(f"{self.path}: the label is blank in rows {listing(blank)}, so all texts are taken without labels.")
        return not blank

    def labelled(self, *, notices: bool = True, needed: bool = True) -> Labelled:
        """The rows that have both a text and a label. There must be some, if they are `needed`."""
        column, texts, labels = self._label_column(), TextSpool(), []
        lists: list[Any] = []
        left_out: dict[str, list[int]] = collections.defaultdict(list)
        several = False
        for record in self.records(notices=notices):
            if self._is_turned_down(record, column):
                left_out["the label was rejected or ignored"].append(record.number)
            elif not record.text or is_blank(label := self.label_in(record, column)):
                left_out[f"the {'label' if record.text else 'text'} is blank"].append(record.number)
            else:
                texts.append(record.text, record.number)
                labels.append(label)
                if isinstance(label, tuple):
                    lists.append(self.label_cell(record, column))
                    several = several or not isinstance(record.cells[column], list)
        if several:  # A program that writes lists as text may write one label bare.
            labels = [label if isinstance(label, tuple) else (label,) for label in labels]
        elif notices and lists and not self._several and max(map(len, lists)) < 2:
            _notice(
                f"{self.path}: the labels are lists, so a text may have several or none, though no row has two. "
                "For one label to a text, write each label without its list."
            )
        check_one_form(labels, lambda at: f"row {texts.rows[at]} of {self.path}")
        for why, numbers in left_out.items() if notices else ():
            _notice(f"{self.path}: {why} in rows {listing(numbers)}, so these {len(numbers):,} are left out.")
        if not labels and needed:
            raise ProtoLensError(f"{self.path} has no row with both a text and a label.")
        if labels and len(lists) == len(labels) and (matrix := as_matrix(lists)):
            return Labelled(texts, matrix)
        labels = in_one_type(labels)
        # Spaces around a label are layout, unless they are all that sets two labels apart: that gets a message.
        stripped = {label: label.strip() if isinstance(label, str) else label for label in set(labels)}
        return Labelled(
            texts, [stripped[x] for x in labels] if len(set(stripped.values())) == len(stripped) else labels
        )
