"""Check texts and labels as they come from Python or from a table, before any long work."""

import collections
import numbers
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from protolens_jax.errors import ProtoLensError, ProtoLensWarning, listing

MAX_CHARACTERS = 500_000
MAX_CLASSES = 500


def is_blank(value: Any) -> bool:
    """Whether `value` is white space, None, or one of NumPy's and pandas' missing values."""
    if isinstance(value, str):
        return not value or value.isspace()
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, numbers.Real) and value != value)
    )


def check_length(text: str, where: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise ProtoLensError(
            f"{where} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split or shorten it."
        )


def _column(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes):
        raise ProtoLensError(f"Expected a sequence of {what}, not one string. Put it in a list.")
    if isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise ProtoLensError(f"Expected a sequence of {what}, not {type(values).__name__}.")
    shape: Sequence[int] = getattr(values, "shape", (0,))
    if len(shape) == 2 and shape[1] == 1:
        return list(np.asarray(values, object)[:, 0])
    if len(shape) != 1:
        raise ProtoLensError(f"Expected one column of {what}, one for each row, not an array of shape {tuple(shape)}.")
    return list(values)


def as_texts(values: Any) -> list[str]:
    """Plain strings, by position. A missing value counts as an empty text, with a notice."""
    texts, missing = _column(values, "texts"), []
    for row, text in enumerate(texts):
        if type(text) is not str:
            if is_blank(text) and not isinstance(text, str):
                missing.append(row)
                text = ""
            elif not isinstance(text, str):
                raise ProtoLensError(f"The text in row {row} (counting from 0) is {type(text).__name__}, not a string.")
            texts[row] = text = str(text)
        if len(text) > MAX_CHARACTERS:
            check_length(text, f"The text in row {row} (counting from 0)")
    if missing:
        message = f"Missing texts count as empty: rows {listing(missing)} (counting from 0)."
        warnings.warn(message, ProtoLensWarning, stacklevel=3)
    return texts


def as_labels(values: Any, n_texts: int) -> list[Any]:
    """One plain string, number or boolean for each text."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in _column(values, "labels")]
    if len(labels) != n_texts:
        raise ProtoLensError(f"There are {n_texts:,} texts but {len(labels):,} labels.")
    if blank := [row for row, label in enumerate(labels) if is_blank(label)]:
        raise ProtoLensError(f"Labels are missing in rows {listing(blank)} (counting from 0). Fill or drop those rows.")
    for row, label in enumerate(labels):
        check_label(label, f"Row {row} (counting from 0)")
    return labels


def check_label(label: Any, where: str) -> None:
    if not isinstance(label, str | int | float):
        raise ProtoLensError(
            f"{where} has a {type(label).__name__} as its label. Each text takes one string, number or boolean."
        )


def label_key(label: Any) -> str:
    """What is left of a label when case, spaces, Unicode form, a final full stop and its type are ignored."""
    text = str(int(label) if isinstance(label, float) and label.is_integer() else label)
    key = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text).casefold())).replace(" ", "")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key).rstrip(".") or key


def find_classes(labels: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each label's number among them."""
    distinct = list(dict.fromkeys(labels))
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
    classes = np.array(sorted(distinct))
    return classes, number_labels(labels, classes)


def number_labels(labels: Sequence[Any], classes: np.ndarray, *, loosely: bool = False) -> np.ndarray:
    """Each label's number among `classes`. `loosely` matches by `label_key`, as labels read from a file need."""
    known = classes.tolist()
    numbers = {label_key(label) if loosely else label: number for number, label in enumerate(known)}
    found = {label: numbers.get(label_key(label) if loosely else label) for label in dict.fromkeys(labels)}
    if unseen := [label for label, number in found.items() if number is None]:
        raise ProtoLensError(
            f"Labels that were not in the training data: {listing(unseen)}. The classes are {listing(known)}."
        )
    spelled = {label: known[number or 0] for label, number in found.items()}
    if odd := [f"{a!r} as {b!r}" for a, b in spelled.items() if isinstance(a, str) and isinstance(b, str) and a != b]:
        warnings.warn(f"Reading the label {', '.join(odd[:10])}.", ProtoLensWarning, stacklevel=2)
    return np.array([found[label] for label in labels], np.int64)


def weigh_classes(choice: Any, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A weight for each class, from None, "balanced" or a mapping, scaled so that an average row weighs one."""
    counts = np.bincount(labels, minlength=len(classes))
    weights = np.ones(len(classes))
    if isinstance(choice, Mapping):
        if not all(isinstance(weight, numbers.Real) and 0 < float(weight) < np.inf for weight in choice.values()):
            raise ProtoLensError(f"class_weight must hold positive numbers, not {dict(choice)}.")
        weights[number_labels(list(choice), classes)] = list(choice.values())
    elif choice == "balanced":
        weights /= np.maximum(counts, 1)
    elif choice not in (None, "none"):
        raise ProtoLensError(f"class_weight must be None, 'balanced' or a dict from class to weight, not {choice!r}.")
    return weights * len(labels) / (weights @ counts)
