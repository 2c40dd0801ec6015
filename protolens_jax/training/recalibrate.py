"""Refit all that depends on a model's weights. Training, every edit and `speed_up` end here.

A model keeps its prototypes' scores for its held-out rows, so this needs no texts when only weights have changed.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from protolens_jax.evaluate.metrics import measure
from protolens_jax.heads.calibration import confidence_map
from protolens_jax.predicting import as_validated, predictor_of
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.provenance import HeldOut, Readings
from protolens_jax.runtime.review import familiarity_of, likeness_of
from protolens_jax.runtime.student import MOST_UNKNOWN, doubts_of
from protolens_jax.runtime.targets import Rating
from protolens_jax.text.copies import text_keys
from protolens_jax.text.ragged import lengths

_AIM = 2 / 3
"""Of `max_loss`. The estimate rests on a few dozen disagreements, so it needs room for error."""


def readings_of(model: Model, texts: Sequence[str], labels: np.ndarray, *found: Prediction) -> Readings:
    """`labels` are those of the first texts. `found` is what each reader made of the texts, if that is at hand."""
    if not found:
        readers = [as_validated(model.without_student())] + [model.student_alone()] * bool(
            model.student and model.encoder
        )
        found = tuple(predictor_of(reader, cached=True).predict(texts) for reader in readers)
    scores, likeness = np.stack([x.scores for x in found]), np.stack([likeness_of(model, texts, x) for x in found])
    return Readings(text_keys(texts), labels, np.array(False), lengths(texts), scores, likeness, found[-1].unknown)


def most_doubt(doubts: np.ndarray, losses: np.ndarray, max_loss: float) -> float:
    """The highest bar at which the texts that stay within it lose at most `max_loss` of accuracy, over all texts."""
    order = np.argsort(doubts, kind="stable")
    too_much = np.cumsum(losses[order]) > max_loss * len(losses)
    return float(np.nextafter(doubts[order[too_much.argmax()]], -1)) if too_much.any() else 1.0


def student_losses(model: Model, readings: Readings) -> np.ndarray:
    """How much likelier the transformer's answer is to be right than the student's, by its own probabilities.

    Labels are left out. On a thousand rows, a few lucky answers of the student would hide a real loss.
    """
    targets, (theirs, ours) = model.targets, map(model.head.logits, readings.scores)
    chances = [targets.likelihood(theirs, targets.decide(logits)) for logits in (theirs, ours)]
    return np.maximum(chances[0] - chances[1], 0.0)


def passed_on(model: Model, readings: Readings) -> np.ndarray:
    """Whether the model's own encoder reads each row, and not a student in front of it."""
    if model.student is None or model.encoder is None:
        return np.ones(len(readings.keys), bool)
    doubts = doubts_of(model.targets, model.head.logits(readings.scores[1]), readings.lengths)
    return model.student.passes_on(doubts, readings.unknown)


def recalibrated(model: Model, readings: Readings) -> Model:
    """`model` with its thresholds, its student's bar, its confidence, its review bar and its scores from these rows."""
    labels, known = readings.labels, slice(len(readings.labels))
    if len(labels):
        model = dataclasses.replace(
            model, targets=model.targets.tuned(model.head.logits(readings.scores[0, known]), labels)
        )
    if (student := model.student) is not None and model.encoder is not None:
        doubts = doubts_of(model.targets, model.head.logits(readings.scores[1]), readings.lengths)
        losses = student_losses(model, readings) * (readings.unknown <= MOST_UNKNOWN)
        student = dataclasses.replace(student, most_doubt=most_doubt(doubts, losses, _AIM * student.max_loss))
        model = dataclasses.replace(model, student=student)
    chosen = np.where(passed_on(model, readings), 0, 1), np.arange(len(readings.keys))
    scores, targets = readings.scores[chosen], model.targets
    logits = model.head.logits(scores[known])
    correct = targets.correct(logits, labels)
    if not isinstance(targets, Rating):
        stated = targets.likelihood(logits, targets.decide(logits))
        targets = targets.with_confidence_map(confidence_map(stated, correct))
    held_out = HeldOut(targets.confidence(logits), correct, familiarity_of(model, scores, readings.likeness[chosen]))
    measured = None
    if len(labels) and not readings.drawn:
        measured = {k: v for k, v in measure(targets, logits, labels, model.classes).items() if k != "confusion_matrix"}
        if readings.folds is not None and "interval" not in measured:
            measured["folds"] = int(readings.folds)
        elif readings.folds is not None:
            # Each fold's model had fewer rows. With few rows, the error falls at most as the root of their number.
            (low, high), folds = measured["interval"], int(readings.folds)
            measured |= {"folds": folds, "interval": [low, 1 - (1 - high) * (1 - 1 / folds) ** 0.5]}
    provenance = dataclasses.replace(model.provenance, scores=measured, held_out=held_out, readings=readings)
    return dataclasses.replace(model, targets=targets, provenance=provenance)
