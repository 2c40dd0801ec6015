"""Make a model as sure as it is right, from its held-out rows."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, logit

from protolens_jax.evaluate.held_out import as_read
from protolens_jax.evaluate.metrics import measure
from protolens_jax.inference.predictors import as_validated, predictor_of
from protolens_jax.runtime.heads import Head
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.provenance import HeldOut, ValidationOutputs
from protolens_jax.runtime.review import familiarity_of, familiarity_terms
from protolens_jax.runtime.score import Prediction
from protolens_jax.runtime.student import MOST_UNKNOWN, student_uncertainty
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.text.ragged import lengths
from protolens_jax.text.words import text_keys
from protolens_jax.training.heads import Scored

# Make a head as sure as it is right, by scaling its weights. The sum stays exact, since nothing follows the head.

_SPREAD = 0.7
"""The spread of a normal prior on the log scale and the shift. Without it, a few right rows give an endless scale."""
_BEYOND_CHANCE = 3.0
"""A map must gain this much log likelihood, which is the 5% point of a test of two parameters."""


def calibrated(head: Head, held_out: Scored, targets: Targets, keep: Callable[[Head], Head]) -> Head:
    """Scale `head` so that the held-out labels are likeliest. Several labels get a shift as well.

    `keep` puts back the weights that the user has set.
    """

    def adjusted(x: np.ndarray) -> Head:
        return keep(head.rescaled(math.exp(x[0]), x[1:].sum()))

    def loss(x: np.ndarray) -> float:
        losses, _ = targets.loss_and_gradient(adjusted(x).logits(held_out.scores).astype(np.float64), held_out.labels)
        return float(losses @ held_out.weights + np.square(x / _SPREAD).sum() / 2)

    start = np.zeros(2 if targets.several else 1)
    options = {"initial_simplex": np.vstack([start, 0.3 * np.eye(len(start))]), "xatol": 0.003, "fatol": 1e9}
    return adjusted(minimize(loss, start, method="Nelder-Mead", options=options).x)


def confidence_map(confidence: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
    """A slope and a shift for the log odds of being right, if the held-out rows show that they need one.

    The product of several labels' probabilities does, and so may a model whose weights were set by hand.
    """
    odds = logit(confidence.clip(1e-9, 1 - 1e-9))

    def loss(x: np.ndarray) -> float:
        mapped = math.exp(x[0]) * odds + x[1]
        return float(-log_expit(np.where(correct, mapped, -mapped)).sum() + np.square(x / (2 * _SPREAD)).sum() / 2)

    best = minimize(loss, np.zeros(2))
    return (math.exp(best.x[0]), float(best.x[1])) if loss(np.zeros(2)) - best.fun > _BEYOND_CHANCE else (1.0, 0.0)


# Refit all that depends on a model's weights. Training, every edit and `speed_up` end here.

_AIM = 2 / 3
"""The student's threshold aims at this share of `max_loss`. Its estimate rests on a few dozen texts, and needs room."""
_STUDENTS_SAY = 1 / 3
"""The student's share in the logits that foretell a label. On the held-out rows of four sets, 0.39 to 0.56 was best."""


def validation_outputs_of(
    model: Model, texts: Sequence[str], labels: np.ndarray, *found: Prediction
) -> ValidationOutputs:
    """Score held-out texts with each of the model's encoders. `labels` are those of the first texts."""
    if not found:
        readers = [as_validated(model.without_student())] + [model.student_alone()] * bool(
            model.student and model.encoder
        )
        found = tuple(predictor_of(reader, cached=True).predict(texts) for reader in readers)
    scores, likeness = (
        np.stack([x.scores for x in found]),
        np.stack([familiarity_terms(model, texts, x) for x in found]),
    )
    return ValidationOutputs(
        text_keys(texts), labels, np.array(False), lengths(texts), scores, likeness, found[-1].unknown
    )


def uncertainty_threshold(doubts: np.ndarray, losses: np.ndarray, max_loss: float) -> float:
    """Find the highest threshold at which the texts that the student keeps lose at most `max_loss` of accuracy."""
    order = np.argsort(doubts, kind="stable")
    too_much = np.cumsum(losses[order]) > max_loss * len(losses)
    return float(np.nextafter(doubts[order[too_much.argmax()]], -1)) if too_much.any() else 1.0


def student_losses(model: Model, outputs: ValidationOutputs) -> np.ndarray:
    """How much likelier the transformer's answer is to be right than the student's, by what the two say together.

    Labels are left out. On a thousand rows, a few lucky answers of the student would hide a real loss.
    """
    targets, (theirs, ours) = model.targets, map(model.head.logits, outputs.scores)
    together = (1 - _STUDENTS_SAY) * theirs + _STUDENTS_SAY * ours
    chances = [targets.likelihood(together, targets.decide(logits)) for logits in (theirs, ours)]
    return np.maximum(chances[0] - chances[1], 0.0)


def with_thresholds(model: Model, scores: np.ndarray, labels: np.ndarray) -> Model:
    """Set the thresholds of a model with several labels, from its prototypes' scores on held-out rows."""
    baseline = model.head.logits(np.zeros((1, scores.shape[1]), np.float32))[0]
    return dataclasses.replace(model, targets=model.targets.tuned(model.head.logits(scores), labels, baseline))


def recalibrated(model: Model, outputs: ValidationOutputs) -> Model:
    """Set all that depends on the weights from these rows: thresholds, confidence and scores.

    Training, every edit and `speed_up` end here. A model keeps its prototypes' scores for its held-out rows, so this
    needs no texts when only weights have changed.
    """
    labels, known = outputs.labels, slice(len(outputs.labels))
    if len(labels):
        model = with_thresholds(model, outputs.scores[0, known], labels)
    if (student := model.student) is not None and model.encoder is not None:
        doubts = student_uncertainty(model.targets, model.head.logits(outputs.scores[1]), outputs.lengths)
        losses = student_losses(model, outputs) * (outputs.unknown <= MOST_UNKNOWN)
        student = dataclasses.replace(
            student, most_doubt=uncertainty_threshold(doubts, losses, _AIM * student.max_loss)
        )
        model = dataclasses.replace(model, student=student)
    chosen = as_read(model, outputs)
    scores, targets = outputs.scores[chosen], model.targets
    logits = model.head.logits(scores[known])
    correct = targets.correct(logits, labels)
    if not isinstance(targets, Rating):
        stated = targets.likelihood(logits, targets.decide(logits))
        targets = targets.with_confidence_map(confidence_map(stated, correct))
    held_out = HeldOut(targets.confidence(logits), correct, familiarity_of(model, scores, outputs.likeness[chosen]))
    measured = None
    if len(labels) and not outputs.drawn:
        measured = {k: v for k, v in measure(targets, logits, labels, model.classes).items() if k != "confusion_matrix"}
        if outputs.folds is not None and "interval" not in measured:
            measured["folds"] = int(outputs.folds)
        elif outputs.folds is not None:
            # Each fold's model had fewer rows. With few rows, the error falls at most as the root of their number.
            (low, high), folds = measured["interval"], int(outputs.folds)
            measured |= {"folds": folds, "interval": [low, 1 - (1 - high) * (1 - 1 / folds) ** 0.5]}
    provenance = dataclasses.replace(model.provenance, scores=measured, held_out=held_out, validation_outputs=outputs)
    return dataclasses.replace(model, targets=targets, provenance=provenance)


def validation_metrics(model: Model) -> dict[str, Any]:
    """Give the scores that a model has recorded, with the confusion matrix if it holds its held-out rows' outputs."""
    scores = model.provenance.scores
    outputs = model.provenance.validation_outputs
    if scores is None:
        return {"rows": 0, "accuracy": None, "unmeasured": True}
    if outputs is None:
        return dict(scores)
    logits = model.head.logits(outputs.scores[as_read(model, outputs)][: len(outputs.labels)])
    return measure(model.targets, logits, outputs.labels, model.classes) | scores
