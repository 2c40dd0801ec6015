"""Labels as users give them: one for each text, a list for each text, or a 0/1 matrix."""

import ast
import contextlib
import functools
import itertools
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.runtime.errors import ProtoLensError, listing
from protolens_jax.runtime.inputs import as_column, is_blank
from protolens_jax.runtime.targets import ONE_LABEL, SeveralLabels, Targets


@functools.lru_cache(maxsize=4096, typed=True)
def label_key(label: Any) -> str:
    """What is left of a label when case, spaces, Unicode form, a final full stop and its type are ignored."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    folded = unicodedata.normalize("NFKC", str(label)).casefold()
    key = "".join(filter(str.isprintable, folded)).replace(" ", "")
    without_zero_decimals = re.sub(r"^(-?\d+)\.0+$", r"\1", key)
    return without_zero_decimals.rstrip(".") or key


NO_SEPARATOR = "none"
"""The `data.label_separator` that says that every cell is one label, however it looks."""
MISSING = frozenset(["nan", "null", "<na>", "#n/a", "nat", "\\n", "undefined"])
"""What programs write for a missing value, as `label_key` gives it."""
PERHAPS_MISSING = frozenset(["na", "n/a", "n.a", "none", "nil", "-", "--", "?"])
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.+-]+)\s*,?""")


class LabelMatrix(NamedTuple):
    """Booleans, [texts, labels], and the columns' names if they have any."""

    values: np.ndarray
    names: list[Any] | None


Labels = Sequence[Any] | LabelMatrix
"""A matrix, or a sequence that holds a string, a number, a boolean or a tuple of them for each text."""


def has_several(labels: Labels) -> bool:
    return isinstance(labels, LabelMatrix) or any(isinstance(label, tuple) for label in labels[:1])


def as_label(cell: Any, where: str) -> Any:
    """A plain string, number or boolean, or a tuple of them with no repeat."""
    if isinstance(cell, list | tuple | Set | np.ndarray):
        in_order = sorted(cell, key=str) if isinstance(cell, Set) else cell
        items = [as_label(item, where) for item in in_order]
        if any(isinstance(item, tuple) or is_blank(item) for item in items):
            raise ProtoLensError(f"{where} has a blank or a list within its list of labels. For no label, give [].")
        return tuple(dict.fromkeys(items))
    label = cell.item() if isinstance(cell, np.generic) else cell
    if not (isinstance(label, str | int | float) or is_blank(label)):
        raise ProtoLensError(
            f"{where} has a {type(label).__name__} as its label. A label is a string, a number or a boolean."
        )
    return label


def check_one_form(labels: Sequence[Any], row_name: Callable[[int], str]) -> None:
    lists = [isinstance(label, tuple) for label in labels]
    if any(lists) and not all(lists):
        raise ProtoLensError(
            f"The labels mix two forms: {row_name(lists.index(False))} has a single label and "
            f"{row_name(lists.index(True))} has a list. Give every text a list, or every text one label."
        )


def in_one_type(labels: list[Any]) -> list[Any]:
    """Make all labels text if some are. A CSV file holds a bare 2 as text, and JSON or a workbook as a number."""
    distinct = distinct_labels(labels)
    texts = {label_key(label): label for label in distinct if isinstance(label, str)}
    if not texts or all(isinstance(label, str) for label in distinct):
        return labels

    def as_text(label: Any) -> Any:
        if isinstance(label, tuple):
            return tuple(map(as_text, label))
        return label if isinstance(label, str) else texts.get(label_key(label), str(label))

    return list(map(as_text, labels))


def _are_zeros_and_ones(cells: Iterable[Any]) -> bool:
    return all(isinstance(cell, numbers.Real | np.bool_) and cell in (0, 1) for cell in cells)


def _table_as_matrix(values: Any) -> LabelMatrix:
    table = values.to_pandas() if hasattr(values, "to_pandas") else values
    array = np.asarray(table.toarray() if hasattr(table, "toarray") else table)
    if not _are_zeros_and_ones(set(array.ravel().tolist())):
        raise ProtoLensError("A matrix of labels must hold only 0 and 1. For names, give a list for each text.")
    names = list(table.columns) if hasattr(table, "columns") else None
    return LabelMatrix(array.astype(bool), names)


def as_matrix(values: Any) -> LabelMatrix | None:
    """Read `values` as a matrix of labels, if they are a table of several columns or equal lists of only 0 and 1."""
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        return _table_as_matrix(values)
    rows = as_column(values, "labels")
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        return None
    widths = set(map(len, rows))
    is_rectangular = len(widths) == 1 and min(widths) > 1
    if is_rectangular and _are_zeros_and_ones(itertools.chain.from_iterable(rows)):
        return LabelMatrix(np.array(rows, bool), None)
    return None


def as_labels(values: Any, n_texts: int) -> Labels:
    """The labels that Python code gave, checked."""
    values = list(values) if isinstance(values, Iterator) else values
    matrix = as_matrix(values)
    cells: Any = matrix.values if matrix else as_column(values, "labels")
    if len(cells) != n_texts:
        raise ProtoLensError(f"There are {n_texts:,} texts but {len(cells):,} labels.")
    if matrix:
        return matrix
    labels = [as_label(cell, f"Row {row} (counting from 0)") for row, cell in enumerate(cells)]
    blank = [row for row, label in enumerate(labels) if is_blank(label) or label_key(label) in MISSING]
    if blank:
        raise ProtoLensError(f"Labels are missing in rows {listing(blank)} (counting from 0). Fill or drop those rows.")
    check_one_form(labels, lambda row: f"row {row} (counting from 0)")
    return labels


def written_list(cell: str) -> list[Any] | None:
    """The items of a cell such as ['a', 'b'], ('a', 'b') or ['a' 'b'], as pandas writes a list, tuple or array."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
        if cell.startswith(("[", "(")) and len(cell) < 10_000:
            items = ast.literal_eval(_ITEM.sub(r"\1,", cell))
            if isinstance(items, list | tuple):
                is_a_word_in_brackets = cell[0] == "(" and "," not in cell and len(items) > 0
                return None if is_a_word_in_brackets else list(items)
    return None


def split_labels(cell: str, separator: str) -> list[Any]:
    written = written_list(cell.strip())
    return [part for part in cell.split(separator) if part.strip()] if written is None else written


def distinct_labels(labels: Labels) -> list[Any]:
    if isinstance(labels, LabelMatrix):
        return labels.names or list(range(labels.values.shape[1]))
    as_tuples = (label if isinstance(label, tuple) else (label,) for label in labels)
    return list(dict.fromkeys(itertools.chain.from_iterable(as_tuples)))


def targets_for(labels: Labels) -> Targets:
    """Choose the kind of label that suits labels as the user gave them."""
    return SeveralLabels(as_matrix=isinstance(labels, LabelMatrix)) if has_several(labels) else ONE_LABEL


def check_form(targets: Targets, labels: Labels) -> None:
    if (isinstance(labels, LabelMatrix) or labels) and has_several(labels) != targets.several:
        if targets.several:
            raise ProtoLensError(
                "The model takes a list of labels for each text, and the data has one label. Give the labels in the "
                "model's form (in a table, with --label-separator), or train a new model."
            )
        raise ProtoLensError(
            "The model takes one label for each text, and the data has a list of labels. Give the labels in the "
            "model's form, or train a new model."
        )
