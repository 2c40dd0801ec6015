"""From labels to numbered classes, with their counts and weights."""

import collections
import contextlib
import numbers
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from protolens_jax.data.labels import (
    NO_SEPARATOR,
    LabelMatrix,
    Labels,
    check_form,
    distinct_labels,
    has_several,
    label_key,
    written_list,
)
from protolens_jax.data.ratings import as_ratings
from protolens_jax.data.splits import Examples, sides
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, listing
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating

MAX_CLASSES = 500
"""More classes than this mostly mean that the wrong column was chosen."""
_SEPARATORS = ",;|#"
_RARER_SEPARATORS = "/+&\n"
_MOST_STEPS_OF_A_SCALE = 20
"""With more distinct numbers than this, fractions among them show the labels to be amounts."""
UNSEEN = -1
"""The number of a label that the model does not have."""


def _find_joined_label(labels: Sequence[Any]) -> tuple[str, str] | None:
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
    if joined := _find_joined_label(distinct):
        raise ProtoLensError(
            f"Labels such as {joined[1]!r} look like several labels joined together. For several labels, pass "
            f"--label-separator '{joined[0]}' (data.label_separator), or in Python give lists. If each is a class of "
            f"its own, set that to {NO_SEPARATOR}."
        )


def _check_not_continuous(distinct: Sequence[Any]) -> None:
    """Refuse labels that are amounts. In a file, a few labels such as "3.5" may be versions or half stars."""
    fractions = [label for label in distinct if isinstance(label, float) and not label.is_integer()]
    are_numbers = all(re.fullmatch(r"[-+]?\d+([.,]\d+)?", str(label)) for label in distinct)
    if are_numbers and len(distinct) > _MOST_STEPS_OF_A_SCALE:
        fractions += [label for label in distinct if re.search(r"[.,]\d*[1-9]", str(label))]
    if fractions:
        raise ProtoLensError(
            f"Unknown label type: continuous. Labels such as {fractions[0]!r} are amounts, and a classifier needs "
            "classes. For ratings, train with --rating or ProtoLensRegressor. Or round them to whole numbers."
        )


def _sort_classes(distinct: Sequence[Any]) -> np.ndarray:
    _check_not_continuous(distinct)
    if len(distinct) < 2:
        found = f"only {distinct[0]!r}" if distinct else "no labelled rows"
        raise ProtoLensError(f"Training needs at least two classes, and the data has {found}.")
    if len(distinct) > MAX_CLASSES:
        raise ProtoLensError(f"There are {len(distinct):,} labels; the limit is {MAX_CLASSES}. Check the label column.")
    spellings = collections.defaultdict(list)
    for label in distinct:
        spellings[label_key(label)].append(label)
    clashes = [" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]
    if clashes:
        raise ProtoLensError(
            f"Some labels differ only in case, spaces or form: {'; '.join(clashes[:10])}. Spell each one way."
        )
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise ProtoLensError(f"The labels mix text and numbers: {listing(distinct)}. Use one kind.")
    return np.array(sorted(distinct))


def _convert_like(label: Any, known: Sequence[Any]) -> Any:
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
    distinct = distinct_labels(labels)
    keys = {label_key(label) for label in known}
    if isinstance(labels, LabelMatrix) and set(known) - set(distinct):
        raise ProtoLensError(
            f"The matrix of labels must have a column for each of the model's labels ({listing(known)}), and has "
            f"{len(distinct)}. Give a DataFrame with the labels as its columns, or a list for each text."
        )
    every = [*known, *(_convert_like(label, known) for label in distinct if label_key(label) not in keys)]
    if not has_several(labels) and separator != NO_SEPARATOR and len(every) > len(known):
        _check_not_joined(every)
    classes = _sort_classes(every)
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
    unseen = [label for label, number in found.items() if number == UNSEEN]
    if unseen and not allow_unseen:
        raise ProtoLensError(
            f"Labels that were not in the training data: {listing(unseen)}. The classes are {listing(known)}."
        )
    spelled = {label: known[number] for label, number in found.items() if number != UNSEEN}
    respelled = [
        f"{given!r} as {name!r}"
        for given, name in spelled.items()
        if isinstance(given, str) and isinstance(name, str) and given != name
    ]
    if respelled:
        warnings.warn(f"Reading the label {', '.join(respelled[:10])}.", ProtoLensWarning, stacklevel=2)
    if not has_several(labels):
        return np.array([found[label] for label in labels], np.int64)
    matrix = np.zeros((len(labels), len(known)), np.int8 if unseen else bool)
    for row, own in enumerate(labels):
        columns = [found[label] for label in own or ()]
        if UNSEEN in columns:
            matrix[row] = UNSEEN
        else:
            matrix[row, columns] = 1
    return matrix


def _is_a_positive_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and 0 < float(value) < np.inf


def weigh_classes(choice: Any, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A weight for each class, from None, "balanced" or a mapping, scaled so that an average label weighs one."""
    counts = class_counts(labels, len(classes))
    if not counts.any():
        counts = np.ones(len(classes))
    weights = np.ones(len(classes))
    if isinstance(choice, Mapping):
        if not all(map(_is_a_positive_number, choice.values())):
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


def examples_for(model: Model, texts: Sequence[str], labels: Labels, **options: bool) -> Examples:
    """Labelled texts for a finished model. The `options` are those of `number_labels`."""
    check_form(model.targets, labels)
    if isinstance(model.targets, Rating):
        return Examples(texts, model.targets.numbered(as_ratings(labels, model.targets)))
    return Examples(texts, number_labels(labels, model.classes, **options))
