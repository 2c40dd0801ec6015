"""A user's table: its texts, its labels, and a notice for every row that is passed over."""

import collections
import contextlib
import errno
import functools
import hashlib
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from protolens_jax.data.column_types import column_types
from protolens_jax.data.columns import ColumnRequest, columns_named, find_columns
from protolens_jax.data.exports import as_annotated
from protolens_jax.data.formats import read
from protolens_jax.data.header import filled
from protolens_jax.data.label_cells import LabelCells, check_calculated
from protolens_jax.data.labels import (
    as_label,
    as_matrix,
    check_one_form,
    in_one_type,
)
from protolens_jax.data.prose import find_text_columns
from protolens_jax.data.record import Record
from protolens_jax.data.source import (
    MAX_COLUMNS,
    ErrorCell,
    ReadOptions,
    Source,
)
from protolens_jax.data.spool import TextSpool
from protolens_jax.data.surveys import without_survey_rows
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


def _strip_labels(labels: list[Any]) -> list[Any]:
    """Spaces around a label are layout, unless they are all that sets two labels apart: that gets a message later."""
    stripped = {label: label.strip() if isinstance(label, str) else label for label in set(labels)}
    if len(set(stripped.values())) < len(stripped):
        return labels
    return [stripped[label] for label in labels]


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
        self._source = Source(path, form or ReadOptions())
        self._label = label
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
        self._label_cells = LabelCells(
            self._source,
            self._grid,
            self.names,
            functools.partial(self.records, notices=False),
            classes,
            several=several,
        )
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
        names = list(self._grid.names)
        width = len(names)
        single = len(self.names) == 1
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
        seen: set[bytes] = set()
        repeats = []
        alone = len(self.names) == len(self.text_columns)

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
        check_calculated(cell, number, self.path)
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
        count = 0
        blank = []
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

    def label_cell(self, record: Record, column: int) -> Any:
        """A label, a list of them, or None."""
        return self._label_cells.read(record, column)

    def label_in(self, record: Record, column: int) -> Any:
        """A row's label, or its tuple of them. With a separator, a blank cell is a text with no label."""
        label = as_label(self.label_cell(record, column), f"Row {record.number} of {self.path}")
        if isinstance(label, tuple):
            return tuple(dict.fromkeys(item.strip() if isinstance(item, str) else item for item in label))
        return label

    def texts(self) -> Sequence[str]:
        """The texts that are not blank."""
        texts = TextSpool()
        blank = []
        for record in self.records():
            if record.text:
                texts.append(record.text, record.number)
            else:
                blank.append(record.number)
        if blank:
            _notice(f"{self.path}: the text is blank in rows {listing(blank)}, so they are left out.")
        return texts

    def has_all_labels(self) -> bool:
        """Whether there is a label for every text. If only some have one, a notice says that none is used."""
        column = self.optional_label_column()
        if column is None:
            return False
        with_text = (record for record in self.records(notices=False) if record.text)
        if blank := [record.number for record in with_text if is_blank(self.label_in(record, column))]:
            _notice(f"{self.path}: the label is blank in rows {listing(blank)}, so all texts are taken without labels.")
        return not blank

    def labelled(self, *, notices: bool = True, needed: bool = True) -> Labelled:
        """The rows that have both a text and a label. There must be some, if they are `needed`."""
        column = self._label_column()
        texts = TextSpool()
        labels = []
        lists: list[Any] = []
        left_out: dict[str, list[int]] = collections.defaultdict(list)
        has_lists_as_text = False
        for record in self.records(notices=notices):
            if self._label_cells.is_turned_down(record, column):
                left_out["the label was rejected or ignored"].append(record.number)
                continue
            if not record.text:
                left_out["the text is blank"].append(record.number)
                continue
            label = self.label_in(record, column)
            if is_blank(label):
                left_out["the label is blank"].append(record.number)
                continue
            texts.append(record.text, record.number)
            labels.append(label)
            if isinstance(label, tuple):
                lists.append(self.label_cell(record, column))
                has_lists_as_text |= not isinstance(record.cells[column], list)

        if has_lists_as_text:  # A program that writes lists as text may write one label bare.
            labels = [label if isinstance(label, tuple) else (label,) for label in labels]
        elif notices and lists and not self._label_cells.several and max(map(len, lists)) < 2:
            _notice(
                f"{self.path}: the labels are lists, so a text may have several or none, though no row has two. "
                "For one label to a text, write each label without its list."
            )
        check_one_form(labels, lambda at: f"row {texts.rows[at]} of {self.path}")
        for why, numbers in left_out.items() if notices else ():
            _notice(f"{self.path}: {why} in rows {listing(numbers)}, so these {len(numbers):,} are left out.")
        if not labels and needed:
            raise ProtoLensError(f"{self.path} has no row with both a text and a label.")
        matrix = as_matrix(lists) if labels and len(lists) == len(labels) else None
        return Labelled(texts, matrix or _strip_labels(in_one_type(labels)))
