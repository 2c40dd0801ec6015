"""What a user must know before believing a score. Each notice says what to do, and clean data gets none."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.tree import DecisionTreeClassifier

from protolens_jax.data.classes import class_counts
from protolens_jax.data.ratings import scale_notices
from protolens_jax.data.splits import Examples, strata, stratified_order, stratified_sample
from protolens_jax.report.model_text import shortcut_text
from protolens_jax.runtime.errors import listing
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.provenance import Split
from protolens_jax.runtime.visible import one_line
from protolens_jax.text.copies import text_keys

_MANY_COPIES = 0.05
"""Copies get a notice from this share of the rows, where they start to move the scores."""
_FEWEST_OF_A_CLASS = 10
"""A class with fewer rows has hardly one held out."""
_FEWEST_HELD_OUT = 20
"""With fewer held-out rows, each is worth over five points of accuracy."""
_LENGTH_GAIN = 0.5
"""Length tells the label if it gets this far from chance to a perfect balanced accuracy."""
_SURELY_LEARNED = 0.85
"""An AUC above this gets no notice, however few the rows."""


def _contradiction_notices(parts: Sequence[Examples], keys: np.ndarray) -> Iterator[str]:
    rows = [(part, at) for part in parts for at in range(len(part))]
    distinct_keys, counts = np.unique(keys, return_counts=True)
    first_spellings: dict[str, str] = {}
    labels = collections.defaultdict(set)
    for place in np.flatnonzero(np.isin(keys, distinct_keys[counts > 1])).tolist():
        part, at = rows[place]
        folded = " ".join(part.texts[at].casefold().split())
        first_spellings.setdefault(folded, part.texts[at])
        labels[folded].add(part.labels[at].tobytes())
    clashes = [one_line(text, 60) for folded, text in first_spellings.items() if len(labels[folded]) > 1]
    if clashes:
        yield (
            f"The same text has contradictory labels in {len(clashes):,} case(s): {listing(clashes, 3)}. Correct them "
            "or, if a text can have several labels, give it one row with all of them."
        )


def _copy_notices(parts: Sequence[Examples]) -> Iterator[str]:
    """Check the training and the validation rows, in that order, for copies."""
    keys = np.concatenate([text_keys(part.texts) for part in parts])
    n_copies = len(keys) - len(np.unique(keys))
    if n_copies >= max(_MANY_COPIES * len(keys), 1):
        n_train = len(parts[0])
        if np.isin(keys[n_train:], keys[:n_train]).any():
            advice = "No other rows could be held out, so the validation scores mean nothing. Add different texts."
        else:
            advice = (
                "Copies are kept on one side of the split, but each still counts in training. Remove them, unless "
                "they are meant to count more."
            )
        yield f"{n_copies:,} of the {len(keys):,} rows are copies of other texts. {advice}"
    yield from _contradiction_notices(parts, keys)


def _length_notices(train: Examples) -> Iterator[str]:
    """Fit a small tree to the lengths of half the rows, and score it on the other half."""
    some = stratified_sample(train, 20_000, 0)
    lengths = np.array([[len(text.split())] for text in some.texts])
    _, labels, counts = np.unique(strata(some.labels), return_inverse=True, return_counts=True)
    order = stratified_order(labels, 0)
    order = order[counts[labels[order]] >= 2 * _FEWEST_OF_A_CLASS]
    n_classes = len(np.unique(labels[order]))
    if n_classes < 2:
        return
    fitting, held = np.array_split(order, 2)
    tree = DecisionTreeClassifier(
        max_leaf_nodes=2 * n_classes, min_samples_leaf=5, class_weight="balanced", random_state=0
    )
    tree.fit(lengths[fitting], labels[fitting])
    score = balanced_accuracy_score(labels[held], tree.predict(lengths[held]))
    if score - 1 / n_classes >= _LENGTH_GAIN * (1 - 1 / n_classes):
        yield (
            f"Length alone predicts the label, with a balanced accuracy of {score:.2f}, where guessing gives "
            f"{1 / n_classes:.2f}. The model may lean on it. If new texts will differ, sample the classes alike."
        )


def data_notices(train: Examples, validation: Examples, classes: np.ndarray, *, known: bool = False) -> list[str]:
    """Check the rows before any long work.

    If a model has `known` some classes before, these rows need not have them.
    """
    notices = [*_copy_notices([train, validation]), *_length_notices(train)]
    if train.labels.ndim == 1:
        notices += scale_notices(classes.tolist())
    if not len(validation):  # Cross-validation follows, and gives an interval.
        return notices
    counts = sum(class_counts(part.labels, len(classes)) for part in (train, validation))
    if rare := classes[(counts < _FEWEST_OF_A_CLASS) & ((counts > 0) | (not known))].tolist():
        notices.append(
            f"These classes have fewer than {_FEWEST_OF_A_CLASS} rows, too few to learn or to judge: {listing(rare)}. "
            "Add rows, or merge each with a similar class."
        )
    if len(validation) < _FEWEST_HELD_OUT:
        notices.append(
            f"Only {len(validation)} rows are held out, too few to judge the model or its confidence. "
            "Add rows, or measure it on a test table or by cross-validation."
        )
    return notices


def overlap_notices(train: Examples, test: Examples) -> list[str]:
    """Check a test split that the user made for copies of training texts."""
    copies = np.isin(text_keys(test.texts), text_keys(train.texts)).sum()
    if copies < _MANY_COPIES * len(test):
        return []
    return [
        f"{copies:,} of the {len(test):,} test texts are copies of training texts, so the test score will be too "
        "high. Remove them from one of the two tables."
    ]


def result_notices(metrics: Mapping[str, Any]) -> list[str]:
    """Check that the model beats guessing: its AUC must be two standard errors above that of random scores."""
    if metrics.get("unmeasured"):
        return ["No row has a label, so the model's accuracy is unmeasured. Label the rows that `suggest` picks."]
    if "mae" in metrics:
        is_useless = metrics["mae"] >= metrics["mae_of_the_median"]
        return ["The model is no better than giving every text the median rating."] if is_useless else []
    rows = metrics["rows"]
    sizes = [scores["rows"] for scores in metrics["per_class"].values()]
    variances = [(rows + 1) / (12 * size * (rows - size)) for size in sizes if 0 < size < rows]
    if not variances:
        return []
    independent = len(variances) - ("confusion_matrix" in metrics)  # Rival classes' probabilities add up to one.
    standard_error = math.sqrt(np.mean(variances) / max(independent, 1))
    if metrics["auc"] >= min(0.5 + 2 * standard_error, _SURELY_LEARNED):
        return []
    return [
        f"As far as {rows:,} held-out rows can tell, the model is no better than guessing (AUC {metrics['auc']:.2f}). "
        "Check that the labels belong to the texts and that the encoder reads their language, or add rows."
    ]


def shortcut_notices(model: Model) -> list[str]:
    shortcuts = model.provenance.shortcuts
    if not shortcuts:
        return []
    shown = "; ".join(map(shortcut_text, shortcuts[:3]))
    if len(shortcuts) > 3:
        shown += f", and {len(shortcuts) - 3} more"
    return [
        f"Boilerplate gives the label away: {shown}. If new texts will lack it, make the model ignore it with "
        "`protolens edit ignore`, or in Python `model.ignore`."
    ]


def leak_notices(split: Split | None, held_out: Examples) -> list[str]:
    """Check that rows which are held out from an earlier model were not among its training rows."""
    advice = "Measure it on a test table."
    if split is None:
        return [
            f"The model has no record of its training texts. If these include them, its scores are too high. {advice}"
        ]
    if np.isin(text_keys(held_out.texts), split.train).any():
        return [f"The model has trained on all of these texts, so its scores on them are too high. {advice}"]
    return []
