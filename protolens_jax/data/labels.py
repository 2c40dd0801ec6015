"""Labels as users give them: one for each text, a list for each text, or a 0/1 matrix."""

import ast
import collections
import contextlib
import functools
import numbers
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples, sides
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, listing, one_line
from protolens_jax.runtime.inputs import as_column, is_blank
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import ONE_LABEL, Rating, SeveralLabels, Targets

# Ratings as people write them.

_RATING_NUMBER = r"[-+]?\d{1,9}(?:\.\d+|,(?:\d{1,2}|\d{4,}))?(?!\d)"
_OUT_OF = r"(?:/|out of|of|von|sur|de|su|av|van|af|z|из)"
_WRITTEN = re.compile(
    rf"(?:\D*[\s(:\[])?(?P<number>{_RATING_NUMBER})"
    rf"(?:[ -]?[^\W\d]*\s?{_OUT_OF}\s?(?P<top>{_RATING_NUMBER}))?(?![^\W\d]\b)\D*",
    re.IGNORECASE,
)
"""One number, perhaps with the top of its scale, and any words around them: "Rated 4 out of 5", "5 - Very good"."""
_LONGEST_RATING = 60
"""A cell with more characters is a sentence, and not a rating."""
_STARS = re.compile("(?:[\u2605\u2b50*]\ufe0f?)+\u2606*")
_MOST_STEPS = 11
"""A scale has at most this many steps, as 0 to 10 does."""
_FEWEST_TO_COMPARE = 5
"""Fewer ratings than this cannot show that one of them is far off the scale."""
_SPREAD = 8.0
"""The range of the labels that the network sees, which suits the size of its weights."""


def _read_rating(label: Any) -> tuple[float, float | None] | None:
    """The number, and any top of the scale that is written with it."""
    if isinstance(label, numbers.Real) and not isinstance(label, bool):
        return (float(label), None) if np.isfinite(float(label)) else None
    if not isinstance(label, str):
        return None
    if _STARS.fullmatch(label := label.strip()):
        return float(len(re.sub("[\u2606\ufe0f]", "", label))), None
    if len(label) > _LONGEST_RATING or not (found := _WRITTEN.fullmatch(" ".join(label.split()))):
        return None
    number, top = (float(x.replace(",", ".")) if x else None for x in (found["number"], found["top"]))
    return None if number is None or number > (top or number) else (number, top)


def as_ratings(labels: Any, scale: Rating | None = None) -> np.ndarray:
    """Read each label as a number. With the `scale` of a model, a rating that lies far outside it is refused."""
    if not isinstance(labels, list):
        raise ProtoLensError("A rating is one number for each text, and these are a matrix.")
    read = {label: _read_rating(label) for label in labels}
    if odd := [one_line(label, 40) for label, found in read.items() if found is None]:
        raise ProtoLensError(f"These are not ratings: {listing(odd)}. Write each as a number, such as 4 or 4.5.")
    values = {label: found[0] for label, found in read.items() if found}
    if len(tops := {found[1] for found in read.values() if found and found[1]}) > 1:
        raise ProtoLensError(f"The ratings are on different scales, out of {listing(sorted(tops))}. Use one.")
    ratings = np.array([values[label] for label in labels])
    _refuse_strays(ratings, scale)
    return ratings


def _refuse_strays(ratings: np.ndarray, scale: Rating | None) -> None:
    """Refuse a rating far outside a scale of a few steps. It is a total, or a code for "no answer"."""
    if len(ratings) < _FEWEST_TO_COMPARE and scale is None:
        return
    ordered, spare = np.sort(ratings), len(ratings) // 10 + 1
    low, high = (scale.low, scale.high) if scale else (ordered[spare], ordered[-1 - spare])
    # Most ratings can lie on one or two steps, and the scale still has five or ten.
    reach = 1.5 * (high - low) if scale else 3 * max(high - low, min(abs(high), 4.0))
    strays = np.abs(ratings - (low + high) / 2) > reach
    if strays.any() and reach and (scale or len(np.unique(ratings[~strays])) <= _MOST_STEPS):
        low, high = (low, high) if scale else (ratings[~strays].min(), ratings[~strays].max())
        raise ProtoLensError(
            f"The ratings run from {low:g} to {high:g}, but not {listing(np.unique(ratings[strays]).tolist())}. "
            "Correct or remove those rows."
        )


def scale_of(ratings: np.ndarray, earlier: Rating | None = None) -> Rating:
    """Choose the scale. Its centre is the middle and not the mean, so that mild praise still counts as praise.

    An `earlier` scale keeps its units, and grows to hold these ratings.
    """
    if earlier is not None:
        return Rating(
            earlier.centre,
            earlier.unit,
            float(ratings.min(initial=earlier.low)),
            float(ratings.max(initial=earlier.high)),
        )
    if len(np.unique(ratings)) < 2:
        raise ProtoLensError("Training needs at least two different ratings.")
    low, high = np.quantile(ratings, [0.02, 0.98]).tolist()
    low, high = (low, high) if low < high else (float(ratings.min()), float(ratings.max()))
    return Rating((low + high) / 2, (high - low) / _SPREAD, float(ratings.min()), float(ratings.max()))


def scale_notices(classes: Sequence[Any]) -> list[str]:
    values = [
        found[0] for name in classes if (found := _read_rating(name)) and (found[1] or not str(name)[0].isalpha())
    ]
    if len(values) < max(len(classes), 3):
        return []
    plain = all(str(name).isdigit() for name in classes)
    if plain and (min(values), max(values)) not in ((1, 5), (1, 7), (1, 10), (0, 10)):
        return []
    return [
        "The labels look like a scale, and classes have no order. If they are ratings, train with --rating, or in "
        "Python with ProtoLensRegressor."
    ]


# Classes, and lists of them.

MAX_CLASSES = 500
"""More classes than this mostly mean that the wrong column was chosen."""


@functools.lru_cache(maxsize=4096, typed=True)
def label_key(label: Any) -> str:
    """What is left of a label when case, spaces, Unicode form, a final full stop and its type are ignored."""
    text = str(int(label) if isinstance(label, float) and label.is_integer() else label)
    key = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text).casefold())).replace(" ", "")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key).rstrip(".") or key


_SEPARATORS = ",;|#"
_RARER_SEPARATORS = "/+&\n"
NO_SEPARATOR = "none"
"""The `data.label_separator` that says that every cell is one label, however it looks."""
MISSING = frozenset(["nan", "null", "<na>", "#n/a", "nat", "\\n", "undefined"])
"""What programs write for a missing value, as `label_key` gives it."""
PERHAPS_MISSING = frozenset(["na", "n/a", "n.a", "none", "nil", "-", "--", "?"])
_MOST_STEPS_OF_A_SCALE = 20
"""With more distinct numbers than this, fractions among them show the labels to be amounts."""
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.+-]+)\s*,?""")
UNSEEN = -1
"""The number of a label that the model does not have."""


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
        items = [as_label(item, where) for item in (sorted(cell, key=str) if isinstance(cell, Set) else cell)]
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


def as_matrix(values: Any) -> LabelMatrix | None:
    """Read `values` as a matrix of labels, if they are a table of several columns or equal lists of only 0 and 1."""
    if len(getattr(values, "shape", ())) == 2 and values.shape[1] > 1:
        table = values.to_pandas() if hasattr(values, "to_pandas") else values
        array = np.asarray(table.toarray() if hasattr(table, "toarray") else table)
        if not all(isinstance(x, numbers.Real | np.bool_) and x in (0, 1) for x in set(array.ravel().tolist())):
            raise ProtoLensError("A matrix of labels must hold only 0 and 1. For names, give a list for each text.")
        return LabelMatrix(array.astype(bool), list(table.columns) if hasattr(table, "columns") else None)
    rows = as_column(values, "labels")
    if all(isinstance(row, list | tuple | np.ndarray) for row in rows) and len({len(row) for row in rows}) == 1:
        cells = [cell for row in rows for cell in row]
        if len(rows[0]) > 1 and all(isinstance(x, numbers.Real | np.bool_) and x in (0, 1) for x in cells):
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
    if blank := [row for row, label in enumerate(labels) if is_blank(label) or label_key(label) in MISSING]:
        raise ProtoLensError(f"Labels are missing in rows {listing(blank)} (counting from 0). Fill or drop those rows.")
    check_one_form(labels, lambda row: f"row {row} (counting from 0)")
    return labels


def written_list(cell: str) -> list[Any] | None:
    """The items of a cell such as ['a', 'b'], ('a', 'b') or ['a' 'b'], as pandas writes a list, tuple or array."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
        if cell.startswith(("[", "(")) and len(cell) < 10_000:
            found = ast.literal_eval(_ITEM.sub(r"\1,", cell))
            return (
                list(found)
                if isinstance(found, list | tuple) and (cell[0] == "[" or "," in cell or not found)
                else None
            )
    return None


def split_labels(cell: str, separator: str) -> list[Any]:
    written = written_list(cell.strip())
    return [part for part in cell.split(separator) if part.strip()] if written is None else written


def _joined_labels(labels: Sequence[Any]) -> tuple[str, str] | None:
    """A separator, and a label that seems to be others joined by it.

    "Food, drink" may be one class. It looks joined only if its parts are labels too, or also occur in other company.
    """
    distinct = [label for label in labels if isinstance(label, str)]
    if written := [label for label in distinct if written_list(label) is not None]:
        return ",", written[0]
    for separator in _SEPARATORS + _RARER_SEPARATORS:
        parts = {label: {part.strip() for part in label.split(separator)} - {""} for label in distinct}
        spread = collections.Counter(part for own in parts.values() for part in own)
        for label, own in parts.items():
            in_company = separator in _SEPARATORS and all(spread[part] > 1 for part in own)
            if len(own) > 1 and (in_company or own <= parts.keys()):
                return separator, label
    return None


def _check_not_joined(distinct: Sequence[Any]) -> None:
    if joined := _joined_labels(distinct):
        raise ProtoLensError(
            f"Labels such as {joined[1]!r} look like several labels joined together. For several labels, pass "
            f"--label-separator '{joined[0]}' (data.label_separator), or in Python give lists. If each is a class of "
            f"its own, set that to {NO_SEPARATOR}."
        )


def _check_not_continuous(distinct: Sequence[Any]) -> None:
    """Refuse labels that are amounts. In a file, a few labels such as "3.5" may be versions or half stars."""
    fractions = [label for label in distinct if isinstance(label, float) and not label.is_integer()]
    if len(distinct) > _MOST_STEPS_OF_A_SCALE and all(re.fullmatch(r"[-+]?\d+([.,]\d+)?", str(x)) for x in distinct):
        fractions += [label for label in distinct if re.search(r"[.,]\d*[1-9]", str(label))]
    if fractions:
        raise ProtoLensError(
            f"Unknown label type: continuous. Labels such as {fractions[0]!r} are amounts, and a classifier needs "
            "classes. For ratings, train with --rating or ProtoLensRegressor. Or round them to whole numbers."
        )


def _sorted_classes(distinct: Sequence[Any]) -> np.ndarray:
    _check_not_continuous(distinct)
    if len(distinct) < 2:
        found = f"only {distinct[0]!r}" if distinct else "no labelled rows"
        raise ProtoLensError(f"Training needs at least two classes, and the data has {found}.")
    if len(distinct) > MAX_CLASSES:
        raise ProtoLensError(f"There are {len(distinct):,} labels; the limit is {MAX_CLASSES}. Check the label column.")
    spellings = collections.defaultdict(list)
    for label in distinct:
        spellings[label_key(label)].append(label)
    if clashes := [" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]:
        raise ProtoLensError(
            f"Some labels differ only in case, spaces or form: {'; '.join(clashes[:10])}. Spell each one way."
        )
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise ProtoLensError(f"The labels mix text and numbers: {listing(distinct)}. Use one kind.")
    return np.array(sorted(distinct))


def distinct_labels(labels: Labels) -> list[Any]:
    if isinstance(labels, LabelMatrix):
        return labels.names or list(range(labels.values.shape[1]))
    return list(dict.fromkeys(name for label in labels for name in (label if isinstance(label, tuple) else [label])))


def _like(label: Any, known: Sequence[Any]) -> Any:
    """A new label from a file, as a number if the `known` ones are numbers."""
    if isinstance(label, str) and known and not isinstance(known[0], str | bool):
        with contextlib.suppress(ValueError):
            return type(known[0])(label)
    return label


def find_classes(
    labels: Labels, known: Sequence[Any] = (), *, in_order: bool = False, separator: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """The classes, with any that are `known` already, and the labels as `number_labels` gives them.

    The classes are sorted. With `in_order`, the known ones come first, and a matrix keeps the order of its columns.
    """
    distinct, keys = distinct_labels(labels), {label_key(label) for label in known}
    if isinstance(labels, LabelMatrix) and set(known) - set(distinct):
        raise ProtoLensError(
            f"The matrix of labels must have a column for each of the model's labels ({listing(known)}), and has "
            f"{len(distinct)}. Give a DataFrame with the labels as its columns, or a list for each text."
        )
    every = [*known, *(_like(label, known) for label in distinct if label_key(label) not in keys)]
    if not has_several(labels) and separator != NO_SEPARATOR and len(every) > len(known):
        _check_not_joined(every)
    classes = _sorted_classes(every)
    classes = np.array(every) if in_order else classes
    if isinstance(labels, LabelMatrix):
        return classes, labels.values[:, [distinct.index(name) for name in classes.tolist()]]
    return classes, number_labels(labels, classes)


def _matrix_columns(labels: LabelMatrix, known: list[Any]) -> np.ndarray:
    if labels.values.shape[1] != len(known):
        raise ProtoLensError(
            f"The matrix of labels has {labels.values.shape[1]} columns, and the model has {len(known)} labels. "
            "Give one column for each of `classes_`, in that order."
        )
    if labels.names in (None, list(range(len(known)))) and known != labels.names:
        return labels.values
    names = list(map(label_key, labels.names or []))
    if set(names) != set(map(label_key, known)):
        raise ProtoLensError(
            f"The matrix has the columns {listing(labels.names or [])}, and the model has {listing(known)}."
        )
    return labels.values[:, [names.index(label_key(name)) for name in known]]


def number_labels(labels: Labels, classes: np.ndarray, *, allow_unseen: bool = False) -> np.ndarray:
    """Each label's number among `classes`, [N], or with several labels booleans, [N, C].

    Labels match by `label_key`, so "1" is 1. With `allow_unseen`, a row with a label that is not among `classes` is
    all `UNSEEN`, which no prediction equals.
    """
    known = classes.tolist()
    if isinstance(labels, LabelMatrix):
        return _matrix_columns(labels, known)
    places = {name: number for number, label in enumerate(known) for name in (label, label_key(label))}
    found = {label: places.get(label, places.get(label_key(label), UNSEEN)) for label in distinct_labels(labels)}
    if (unseen := [label for label, number in found.items() if number == UNSEEN]) and not allow_unseen:
        raise ProtoLensError(
            f"Labels that were not in the training data: {listing(unseen)}. The classes are {listing(known)}."
        )
    spelled = {label: known[number] for label, number in found.items() if number != UNSEEN}
    if odd := [f"{a!r} as {b!r}" for a, b in spelled.items() if isinstance(a, str) and isinstance(b, str) and a != b]:
        warnings.warn(f"Reading the label {', '.join(odd[:10])}.", ProtoLensWarning, stacklevel=2)
    if not has_several(labels):
        return np.array([found[label] for label in labels], np.int64)
    matrix = np.zeros((len(labels), len(known)), np.int8 if unseen else bool)
    for row, own in enumerate(labels):
        columns = [found[label] for label in own or ()]
        matrix[row, slice(None) if UNSEEN in columns else columns] = UNSEEN if UNSEEN in columns else 1
    return matrix


def weigh_classes(choice: Any, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A weight for each class, from None, "balanced" or a mapping, scaled so that an average label weighs one."""
    counts, weights = class_counts(labels, len(classes)), np.ones(len(classes))
    counts = counts if counts.any() else np.ones(len(classes))
    if isinstance(choice, Mapping):
        if not all(isinstance(weight, numbers.Real) and 0 < float(weight) < np.inf for weight in choice.values()):
            raise ProtoLensError(f"class_weight must hold positive numbers, not {dict(choice)}.")
        weights[number_labels(list(choice), classes)] = list(choice.values())
    elif choice == "balanced":
        weights /= np.maximum(counts, 1)
    elif choice not in (None, "none"):
        raise ProtoLensError(f"class_weight must be None, 'balanced' or a dict from class to weight, not {choice!r}.")
    return weights * counts.sum() / (weights @ counts)


def class_counts(labels: np.ndarray, n_classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Count the rows that have each class, [C], or add up their `weights`."""
    if labels.ndim == 1:
        return np.bincount(sides(labels), weights, n_classes)
    return labels.sum(axis=0) if weights is None else weights @ labels


def targets_for(labels: Labels) -> Targets:
    """Choose the kind of label that suits labels as the user gave them."""
    return SeveralLabels(as_matrix=isinstance(labels, LabelMatrix)) if has_several(labels) else ONE_LABEL


def check_form(targets: Targets, labels: Labels) -> None:
    if (isinstance(labels, LabelMatrix) or labels) and has_several(labels) != targets.several:
        forms, how = ("one label", "a list of labels"), " (in a table, with --label-separator)" * targets.several
        raise ProtoLensError(
            f"The model takes {forms[targets.several]} for each text, and the data has "
            f"{forms[not targets.several]}. Give the labels in the model's form{how}, or train a new model."
        )


def examples_for(model: Model, texts: Sequence[str], labels: Labels, **options: bool) -> Examples:
    """Labelled texts for a finished model. The `options` are those of `number_labels`."""
    check_form(model.targets, labels)
    if isinstance(model.targets, Rating):
        return Examples(texts, model.targets.numbered(as_ratings(labels, model.targets)))
    return Examples(texts, number_labels(labels, model.classes, **options))
