"""How well logits agree with labels."""

import itertools
from typing import Any

import numpy as np
from scipy.stats import binomtest, rankdata
from sklearn.metrics import precision_recall_fscore_support

from protolens_jax.data.splits import Examples
from protolens_jax.runtime.coverage import coverage
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating, SeveralLabels, Targets

_ACCURACIES = (0.9, 0.95, 0.98, 0.99)
"""The accuracies for which a report says how many texts the model can answer."""


def _auc(truth: np.ndarray, scores: np.ndarray) -> float:
    """Compute the AUC from ranks, which is many times faster than scikit-learn's checks on each of many classes."""
    mean_rank = rankdata(scores)[truth].mean()
    mean_rank_among_themselves = (truth.sum() + 1) / 2
    negatives_below = mean_rank - mean_rank_among_themselves
    return float(negatives_below / (~truth).sum())


def _of_ratings(scale: Rating, logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    errors = (scale.decide(logits) - labels) * scale.unit
    spread = float(labels.var()) * scale.unit**2
    return {
        "rows": len(labels),
        "mae": float(np.abs(errors).mean()),
        "mae_of_the_median": float(np.abs(labels - np.median(labels)).mean() * scale.unit),
        "r2": 1 - float(np.square(errors).mean()) / spread if spread else None,
        "accuracy": float(scale.correct(logits, labels).mean()),
        "tolerance": scale.tolerance,
    }


def measure(targets: Targets, logits: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """Score logits against labels.

    `accuracy` is the share of texts whose labels are all right, with its 95% `interval`. Macro F1 is over the classes
    that occur or are predicted. AUC is the mean one-against-rest AUC of the classes that occur, and None if only one
    does. The confusion matrix has a row for each true class.
    """
    if isinstance(targets, Rating):
        return _of_ratings(targets, logits, labels)
    truth = targets.indicators(labels, len(classes))
    predicted = targets.indicators(targets.decide(logits), len(classes))
    precision, recall, f1, support = precision_recall_fscore_support(truth, predicted, average=None, zero_division=0)
    probabilities = targets.probabilities(logits)
    confidence = targets.confidence(logits)
    correct = targets.correct(logits, labels)
    in_some_rows = np.flatnonzero((support > 0) & (support < len(labels)))
    areas = [_auc(truth[:, c], probabilities[:, c]) for c in in_some_rows]
    present = (truth | predicted).any(axis=0)
    per_class = {
        str(name): {"precision": float(p), "recall": float(r), "f1": float(f), "rows": int(n)}
        for name, p, r, f, n in zip(classes.tolist(), precision, recall, f1, support, strict=True)
    }
    interval = binomtest(int(correct.sum()), len(correct)).proportion_ci()
    metrics = {
        "rows": len(labels),
        "accuracy": float(correct.mean()),
        "interval": [float(interval.low), float(interval.high)],
        "macro_f1": float(f1[present].mean()) if present.any() else 1.0,
        "auc": float(np.mean(areas)) if areas else None,
        "mean_confidence": float(confidence.mean()),
        "coverage": [coverage(confidence, correct, accuracy)._asdict() for accuracy in _ACCURACIES],
        "classes": classes.tolist(),
        "per_class": per_class,
    }
    if not isinstance(targets, SeveralLabels):
        matrix = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(matrix, (labels, targets.decide(logits)), 1)
        return metrics | {"confusion_matrix": matrix.tolist()}
    for scores, threshold in zip(per_class.values(), itertools.cycle(targets.thresholds), strict=False):
        scores["threshold"] = threshold
    sizes = predicted.sum() + truth.sum()
    return {"micro_f1": float(2 * (predicted & truth).sum() / sizes) if sizes else 1.0} | metrics


def metrics_of(model: Model, logits: np.ndarray, examples: Examples) -> dict[str, Any]:
    return measure(model.targets, logits, examples.labels, model.classes)
