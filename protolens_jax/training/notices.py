"""What a user must know before believing a score. Each notice says what to do, and clean data gets none."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.tree import DecisionTreeClassifier

from protolens_jax.data.labels import class_counts
from protolens_jax.data.ratings import scale_notices
from protolens_jax.data.splits import Examples, strata, stratified_order, stratified_sample
from protolens_jax.report.info import shortcut_text
from protolens_jax.runtime.errors import listing
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.provenance import Split
from protolens_jax.text.copies import text_keys
from protolens_jax.text.display import one_line

_MANY_COPIES = 0.05
_FEWEST_OF_A_CLASS, _FEWEST_HELD_OUT = 10, 20
_LENGTH_GAIN = 0.5
"""Length tells the label if it gets this far from chance to a perfect balanced accuracy."""
_SURELY_LEARNED = 0.85


def _copies(parts: Sequence[Examples]) -> Iterator[str]:
    keys = np.concatenate([text_keys(part.texts) for part in parts])
    if (copies := len(keys) - len(np.unique(keys))) >= max(_MANY_COPIES * len(keys), 1):
        yield f"{copies:,} of the {len(keys):,} rows are copies of other texts. " + (
            "No other rows could be held out, so the validation scores mean nothing. Add different texts."
            if np.isin(keys[len(parts[0]) :], keys[: len(parts[0])]).any()
            else "Copies are kept on one side of the split, but each still counts in training. Remove them, unless "
            "they are meant to count more."
        )
    texts = [(part, at) for part in parts for at in range(len(part))]
    groups = collections.defaultdict(list)
    values, counts = np.unique(keys, return_counts=True)
    for place in np.flatnonzero(np.isin(keys, values[counts > 1])).tolist():
        part, at = texts[place]
        groups[" ".join(part.texts[at].casefold().split())].append((part.labels[at].tobytes(), part.texts[at]))
    if clashes := [one_line(group[0][1], 60) for group in groups.values() if len({label for label, _ in group}) > 1]:
        yield (
            f"The same text has contradictory labels in {len(clashes):,} case(s): {listing(clashes, 3)}. Correct them "
            "or, if a text can have several labels, give it one row with all of them."
        )


def _length(train: Examples) -> Iterator[str]:
    """Fit a small tree to the lengths of half the rows, and score it on the other half."""
    some = stratified_sample(train, 20_000, 0)
    lengths, labels = np.array([[len(text.split())] for text in some.texts]), strata(some.labels)
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    order = stratified_order(labels, 0)
    order = order[counts[labels[order]] >= 2 * _FEWEST_OF_A_CLASS]
    if (n_classes := len(np.unique(labels[order]))) < 2:
        return
    fitting, held = np.array_split(order, 2)
    tree = DecisionTreeClassifier(
        max_leaf_nodes=2 * n_classes, min_samples_leaf=5, class_weight="balanced", random_state=0
    )
    score = balanced_accuracy_score(labels[held], tree.fit(lengths[fitting], labels[fitting]).predict(lengths[held]))
    if score - 1 / n_classes >= _LENGTH_GAIN * (1 - 1 / n_classes):
        yield (
            f"Length alone predicts the label, with a balanced accuracy of {score:.2f}, where guessing gives "
            f"{1 / n_classes:.2f}. The model may lean on it. If new texts will differ, sample the classes alike."
        )


def data_notices(train: Examples, validation: Examples, classes: np.ndarray, *, known: bool = False) -> list[str]:
    """Before any long work. If a model has `known` some classes before, these rows need not have them."""
    notices = [*_copies([train, validation]), *_length(train)]
    notices += scale_notices(classes.tolist()) * (train.labels.ndim == 1)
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
    """For a test split that the user made."""
    if (copies := np.isin(text_keys(test.texts), text_keys(train.texts)).sum()) < _MANY_COPIES * len(test):
        return []
    return [
        f"{copies:,} of the {len(test):,} test texts are copies of training texts, so the test score will be too "
        "high. Remove them from one of the two tables."
    ]


def result_notices(metrics: Mapping[str, Any]) -> list[str]:
    """Whether the AUC on held-out rows is within two standard errors of what random scores would give."""
    if metrics.get("unmeasured"):
        return ["No row has a label, so the model's accuracy is unmeasured. Label the rows that `suggest` picks."]
    if "mae" in metrics:
        return ["The model is no better than giving every text the median rating."] * (
            metrics["mae"] >= metrics["mae_of_the_median"]
        )
    rows, sizes = metrics["rows"], [scores["rows"] for scores in metrics["per_class"].values()]
    variances = [(rows + 1) / (12 * size * (rows - size)) for size in sizes if 0 < size < rows]
    if not variances:
        return []
    independent = len(variances) - ("confusion_matrix" in metrics)  # Rival classes' probabilities add up to one.
    if metrics["auc"] >= min(0.5 + 2 * math.sqrt(np.mean(variances) / max(independent, 1)), _SURELY_LEARNED):
        return []
    return [
        f"As far as {rows:,} held-out rows can tell, the model is no better than guessing (AUC {metrics['auc']:.2f}). "
        "Check that the labels belong to the texts and that the encoder reads their language, or add rows."
    ]


def shortcut_notices(model: Model) -> list[str]:
    if not (shortcuts := model.provenance.shortcuts):
        return []
    shown = "; ".join(map(shortcut_text, shortcuts[:3]))
    return [
        f"Boilerplate gives the label away: {shown}{f', and {len(shortcuts) - 3} more' * (len(shortcuts) > 3)}. If new "
        "texts will lack it, make the model ignore it with `protolens edit ignore`, or in Python `model.ignore`."
    ]


def leak_notices(split: Split | None, held_out: Examples) -> list[str]:
    """For rows that are held out from a model that has trained before, on this `split`."""
    advice = "Measure it on a test table."
    if split is None:
        return [
            f"The model has no record of its training texts. If these include them, its scores are too high. {advice}"
        ]
    if np.isin(text_keys(held_out.texts), split.train).any():
        return [f"The model has trained on all of these texts, so its scores on them are too high. {advice}"]
    return []
