"""A user's table: its texts, its labels, and a notice for every row that is passed over."""

import contextlib
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from protolens_jax.data.formats import READERS
from protolens_jax.data.header import Wanted, filled, find_column
from protolens_jax.data.labels import as_label, as_matrix, check_one_form, split_labels
from protolens_jax.data.spool import TextSpool
from protolens_jax.data.values import check_length, is_blank
from protolens_jax.errors import ProtoLensError, ProtoLensWarning, first_line, listing


class Labelled(NamedTuple):
    texts: Sequence[str]
    labels: Any
    """A label or a tuple of them for each text, or a `LabelMatrix`."""


class Record(NamedTuple):
    number: int
    text: str
    cells: Sequence[Any]


def _notice(message: str) -> None:
    warnings.warn(message, ProtoLensWarning, stacklevel=3)


class Table:
    """A file in one of the formats of `READERS`, read row by row."""

    def __init__(self, path: Path, text: Wanted, label: Wanted) -> None:
        self.path, self._label = path, label
        if not path.is_file():
            raise ProtoLensError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
        reader = next((reader for ending, reader in READERS.items() if path.name.lower().endswith(ending)), None)
        if reader is None:
            raise ProtoLensError(f"Cannot tell the format of {path}. Its name must end in one of {', '.join(READERS)}.")
        with self._reading():
            self._grid = reader(path, text, label)
        self.names = ["" if is_blank(name) else str(name) for name in self._grid.names]
        self.schema = self._grid.schema
        self._text = find_column(self.names, text, str(path))
        self.text_name = self.names[self._text]
        if self._grid.above:
            _notice(f"{path}: skipped {self._grid.above} row(s) above the header.")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ProtoLensError:
            raise
        except UnicodeError as error:
            raise ProtoLensError(f"{self.path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from error
        except (OSError, ValueError, KeyError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
            raise ProtoLensError(f"Cannot read {self.path}: {first_line(error)}") from error

    def records(self, *, notices: bool = True) -> Iterator[Record]:
        """Every row that holds anything. With a single column, an empty row is a blank text."""
        width, names = len(self.names), list(self._grid.names)
        empty: list[int] = []
        skipped: list[int] = []
        with self._reading():
            for number, row in self._grid.rows():
                cells, text = row[:width], row[self._text]
                if any(row[width:]) and filled(row[width:]):
                    raise ProtoLensError(
                        f"Row {number} of {self.path} has more cells than the header's {width}. "
                        "A text that holds the separator must be in quotes."
                    )
                written = width == 1 and (text == "" or not self._grid.loose_end)
                if is_blank(text) and not filled(cells) and not written:
                    empty.append(number)
                    continue
                if width == 1:
                    yield from (Record(blank, "", [None]) for blank in empty)
                else:
                    skipped += empty
                empty = []
                if width > 1 and cells == names:
                    skipped.append(number)
                else:
                    yield Record(number, self._as_text(text, number), cells)
        if skipped and notices:
            _notice(f"{self.path}: skipped rows that are empty or repeat the header: {listing(skipped)}.")

    def _as_text(self, cell: Any, number: int) -> str:
        if isinstance(cell, list | dict):
            raise ProtoLensError(f"The text in row {number} of {self.path} is a {type(cell).__name__}, not text.")
        text = "" if is_blank(cell) else cell.decode() if isinstance(cell, bytes) else str(cell)
        check_length(text, f"The text in row {number} of {self.path}")
        return text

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

    def optional_label_column(self) -> int | None:
        """The label column, if the user named one or exactly one column fits."""
        try:
            return self._label_column()
        except ProtoLensError:
            if self._label.given:
                raise
            return None

    def _label_column(self) -> int:
        column = find_column(self.names, self._label, str(self.path))
        if column == self._text:
            raise ProtoLensError(f"The column {self.text_name!r} cannot hold both the texts and the labels.")
        return column

    def label_cell(self, record: Record, column: int) -> Any:
        cell, separator = record.cells[column], self._label.separator
        if separator and not isinstance(cell, list):
            return [] if is_blank(cell) else split_labels(str(cell), separator)
        return cell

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

    def labelled(self, *, notices: bool = True) -> Labelled:
        """The rows that have both a text and a label."""
        column, texts, labels = self._label_column(), TextSpool(), []
        lists: list[Any] = []
        blank: dict[str, list[int]] = {"text": [], "label": []}
        for record in self.records(notices=notices):
            if not record.text or is_blank(label := self.label_in(record, column)):
                blank["label" if record.text else "text"].append(record.number)
            else:
                texts.append(record.text, record.number)
                labels.append(label)
                if isinstance(label, tuple):
                    lists.append(self.label_cell(record, column))
        check_one_form(labels, lambda at: f"row {texts.rows[at]} of {self.path}")
        for what, numbers in blank.items():
            if numbers and notices:
                _notice(f"{self.path}: the {what} is blank in rows {listing(numbers)}, so they are left out.")
        if not labels:
            raise ProtoLensError(f"{self.path} has no row with both a text and a label.")
        if lists and (matrix := as_matrix(lists)):
            return Labelled(texts, matrix)
        # Spaces around a label are layout, unless they are all that sets two labels apart: that gets a message.
        stripped = {label: label.strip() if isinstance(label, str) else label for label in set(labels)}
        return Labelled(
            texts, [stripped[x] for x in labels] if len(set(stripped.values())) == len(stripped) else labels
        )
