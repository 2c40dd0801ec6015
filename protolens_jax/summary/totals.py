"""How many texts are of each class: a model's counts, corrected by the errors that it made on held-out rows.

This is the adjusted count (Forman 2008). It takes the texts of a class to be like those in training, and lets the
classes' shares be anything.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from protolens_jax.evaluate.held_out import held_out_scores
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.summary.groups import Groups
from protolens_jax.summary.labelling import Decisions

COLUMNS = ["group", "label", "predicted", "estimate", "low", "high", "no_match"]
_DEVIATIONS = float(stats.norm.ppf(0.975))
_FEWEST_HELD_OUT = 20
"""Fewer rows say next to nothing of a model's errors."""
_UNSEEN_ERRORS = 1.0
"""An interval allows for this many more errors in each class than its held-out rows had."""
_STEPS = 300
"""Expectation maximisation takes this many."""


class Estimates(NamedTuple):
    """Numbers of texts and their intervals, each [groups, classes]."""

    counts: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _as_shares(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12))


def correct_counts(predicted: np.ndarray, confusion: np.ndarray) -> Estimates:
    """Correct `predicted` counts, [groups, classes], by those of held-out rows, [true class, predicted class]."""
    right = np.eye(len(confusion))
    errors = confusion * (1 - right)
    # Errors that were not seen probably go where those of the other classes went.
    usual_errors = _as_shares((1 - right) * (errors.sum(axis=0) + 1))
    error_rate = (errors.sum() + 0.5) / (confusion.sum() + 1)
    chances = _as_shares(confusion + (1 - error_rate) * right + error_rate * usual_errors)

    sizes = predicted.sum(axis=1, keepdims=True)
    counts = np.broadcast_to(sizes / len(confusion), predicted.shape)
    for _ in range(_STEPS):
        counts = counts * ((predicted / np.maximum(counts @ chances, 1e-12)) @ chances.T)

    # A prediction adds its row of the inverse to the corrected counts. That varies among the texts of one class, both
    # in the texts that are counted and in the held-out rows.
    cautious = _as_shares(confusion + right + _UNSEEN_ERRORS * usual_errors)
    inverse = np.linalg.pinv(chances)
    variances = cautious @ inverse**2 - (cautious @ inverse) ** 2
    held_out = confusion.sum(axis=1) + 1
    margins = _DEVIATIONS * np.sqrt(((counts + 1 + counts**2 / held_out) @ variances).clip(0))
    if np.linalg.matrix_rank(chances, tol=1e-3) < len(chances):  # The model cannot tell some classes apart.
        margins = np.full_like(margins, np.inf)
    return Estimates(counts, (counts - margins).clip(0), np.minimum(counts + margins, sizes))


def _correct_each_label(predicted: np.ndarray, sizes: np.ndarray, truth: np.ndarray, decided: np.ndarray) -> Estimates:
    """With several labels to a text, each label is a choice between two classes."""
    each = []
    for counts, has, got in zip(predicted.T, truth.T, decided.T, strict=True):
        confusion = np.bincount(2 * has + got, minlength=4).reshape(2, 2)
        found = correct_counts(np.column_stack([sizes - counts, counts]), confusion)
        each.append([figures[:, 1] for figures in found])
    return Estimates(*np.transpose(each, (1, 2, 0)))


def too_few_held_out(model: Model) -> str | None:
    """Say so, if the model's totals cannot be corrected."""
    n_rows = len(held_out_scores(model)[1])
    if n_rows >= _FEWEST_HELD_OUT or isinstance(model.targets, Rating):
        return None
    return (
        f"The model has {n_rows} held-out row(s) with a label, which are too few to correct its totals. They are plain "
        "counts of its predictions, and may be far off. Train it on more rows."
    )


def _estimate(model: Model, predicted: np.ndarray, matched: np.ndarray, no_match: np.ndarray) -> Estimates:
    scores, labels = held_out_scores(model)
    n_classes = len(model.classes)
    truth = model.targets.indicators(labels, n_classes)
    decided = model.targets.indicators(model.targets.decide(model.head.logits(scores)), n_classes)
    has_a_match = scores.any(axis=1)
    if model.targets.several:
        found = _correct_each_label(predicted, matched, truth[has_a_match], decided[has_a_match])
    else:
        found = correct_counts(predicted, truth[has_a_match].T.astype(float) @ decided[has_a_match])

    # Some of the texts that match nothing are probably of the class too.
    odds_of_no_match = (truth[~has_a_match].sum(axis=0) + 1) / (truth[has_a_match].sum(axis=0) + 1)
    return found._replace(high=found.high + np.minimum(found.high * odds_of_no_match, no_match[:, None]))


def totals_table(model: Model, decisions: Decisions, groups: Groups) -> pd.DataFrame:
    """Give a row for each group and class. A rating has no classes to count."""
    if isinstance(model.targets, Rating):
        return pd.DataFrame(columns=COLUMNS)
    names = groups.names or [None]
    n_classes = len(model.classes)
    predicted = np.zeros((len(names), n_classes), np.int64)
    counted = decisions.matched[decisions.texts]
    np.add.at(predicted, (groups.numbers[decisions.texts[counted]], decisions.labels[counted]), 1)
    matched = np.bincount(groups.numbers[decisions.matched], minlength=len(names))
    no_match = np.bincount(groups.numbers) - matched

    if too_few_held_out(model):
        found = Estimates(*np.full((3, *predicted.shape), np.nan))
    else:
        found = _estimate(model, predicted, matched, no_match)
    columns = {
        "group": np.repeat(np.array(names, object), n_classes),
        "label": np.tile(model.classes, len(names)),
        "predicted": predicted.ravel(),
        "estimate": found.counts.round().ravel(),
        "low": np.floor(found.low).ravel(),
        "high": np.ceil(found.high.round(6)).ravel(),
        "no_match": np.repeat(no_match, n_classes),
    }
    return pd.DataFrame(columns)
