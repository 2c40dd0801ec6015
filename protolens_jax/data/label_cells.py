"""Read the cell that holds a row's label, as people and labelling tools write it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from protolens_jax.data.exports import chosen_labels
from protolens_jax.data.labels import (
    MISSING,
    NO_SEPARATOR,
    PERHAPS_MISSING,
    label_key,
    split_labels,
    written_list,
)
from protolens_jax.data.record import Record
from protolens_jax.data.source import ErrorCell, RawTable, Source, UncalculatedCell
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import is_blank


def check_calculated(cell: Any, number: int, path: str) -> None:
    if isinstance(cell, UncalculatedCell):
        raise ProtoLensError(
            f"Row {number} of {path} has a formula with no saved value. Open the workbook in a spreadsheet "
            "program and save it, which works the formulas out."
        )


class LabelCells:
    """Reads the labels of one table, whose columns have these `names` and whose rows `records` gives anew.

    `Table` describes `classes` and `several`.
    """

    def __init__(
        self,
        source: Source,
        grid: RawTable,
        names: Sequence[str],
        records: Callable[[], Iterator[Record]],
        classes: Sequence[Any],
        *,
        several: bool,
    ) -> None:
        self._source = source
        self._grid = grid
        self._names = names
        self._records = records
        self._classes = set(map(label_key, classes))
        self._separator = "" if source.form.label_separator == NO_SEPARATOR else source.form.label_separator
        self._verdict_column = names.index("answer") if grid.tool == "prodigy" else None
        self.several = several or bool(self._separator)

    def read(self, record: Record, column: int) -> Any:
        """Give a label, a list of them, or None."""
        cell = record.cells[column]
        check_calculated(cell, record.number, self._source.name)
        if isinstance(cell, ErrorCell) or self.is_turned_down(record, column):
            return None
        if self._verdict(record, column) == "reject":
            return f"not {self._asked_about}"
        cell = self._name_class(cell, column)
        if self._grid.tool == "doccano" and not cell:  # Nobody has annotated it.
            return None
        cell = self._unpack(cell, record.number)
        if isinstance(cell, list):
            return [label for label in cell if not self._is_missing(label, record.number)]
        return None if self._is_missing(cell, record.number) else cell

    def is_turned_down(self, record: Record, column: int) -> bool:
        verdict = self._verdict(record, column)
        return bool(verdict == "ignore" or (verdict == "reject" and self._asked_about is None))

    def _verdict(self, record: Record, column: int) -> Any:
        """Give Prodigy's answer to the row's label, unless that answer is itself the label that is wanted."""
        if self._verdict_column is None or self._verdict_column == column:
            return None
        return record.cells[self._verdict_column]

    @functools.cached_property
    def _asked_about(self) -> Any:
        """The label, if Prodigy asked of every text whether it has that one label. Otherwise None."""
        if self._verdict_column is None or "accept" in self._names:
            return None
        column = self._names.index("label")
        labels = {str(record.cells[column]) for record in self._records() if not is_blank(record.cells[column])}
        return labels.pop() if len(labels) == 1 else None

    @functools.cached_property
    def _lists_single_labels(self) -> bool:
        """Whether a tool that always writes a list has written at most one label for each text."""
        name = {"doccano": "label", "prodigy": "accept"}.get(self._grid.tool)
        if self.several or name not in self._names:
            return False
        cells = (record.cells[self._names.index(name)] for record in self._records())
        return not any(isinstance(cell, list) and len(cell) > 1 for cell in cells)

    def _name_class(self, cell: Any, column: int) -> Any:
        """Give a `ClassLabel`'s name, in which -1 is none. A model that was trained on the numbers keeps them."""
        names = self._grid.class_names.get(self._names[column])
        if names is None or cell is None:
            return cell
        if isinstance(cell, list):
            return [self._name_class(item, column) for item in cell if item >= 0]
        if not 0 <= cell < len(names):
            return None
        return cell if label_key(cell) in self._classes else names[cell]

    def _unpack(self, cell: Any, number: int) -> Any:
        """Make a list of a cell that holds several labels, and a single label of a tool's list of one."""
        if isinstance(cell, list):
            return next(iter(cell), None) if self._lists_single_labels else cell
        written = self._written_labels(cell)
        if written is not None:
            return written
        if not self._separator:
            return cell
        if is_blank(cell) or self._is_missing(cell, number):
            return []
        return split_labels(str(cell), self._separator)

    def _written_labels(self, cell: Any) -> list[Any] | None:
        """Give the labels of a cell in which a program has written several as text or as an object."""
        if self._source.form.label_separator == NO_SEPARATOR or not isinstance(cell, str | dict):
            return None
        chosen = chosen_labels(cell)
        if chosen is not None or isinstance(cell, dict):
            return chosen
        return None if label_key(cell) in self._classes else written_list(cell.strip())

    def _is_missing(self, label: Any, number: int) -> bool:
        if not isinstance(label, str) or label_key(label) in self._classes:
            return False
        key = label_key(label)
        choice = self._source.form.na_labels
        if key in PERHAPS_MISSING and choice == "ask":
            raise ProtoLensError(
                f"The label {label!r} in row {number} of {self._source} could be a class, or stand for a missing "
                "label. Say which, with --na-labels class or --na-labels missing (data.na_labels)."
            )
        return key in MISSING or (key in PERHAPS_MISSING and choice == "missing")
