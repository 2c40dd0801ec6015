"""Set all that depends on a model's weights from its held-out rows. Training, every edit and `speed_up` end here."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.evaluate.held_out import as_read
from protolens_jax.evaluate.metrics import measure
from protolens_jax.inference.predictors import as_validated, predictor_of
from protolens_jax.runtime.familiarity import familiarity_of, familiarity_terms
from protolens_jax.runtime.heads import Head, Linear, LinearHead
from protolens_jax.runtime.model import Model, StoredPrototype
from protolens_jax.runtime.provenance import HeldOut, ValidationOutputs
from protolens_jax.runtime.student import MOST_UNKNOWN, student_uncertainty
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.text.copies import text_keys
from protolens_jax.text.ragged import lengths
from protolens_jax.training.head_task import Scored
from protolens_jax.training.scaling import calibrate_head, confidence_map

_AIM = 2 / 3
"""The student's threshold aims at this share of `max_loss`. Its estimate rests on a few dozen texts, and needs room."""
_STUDENTS_SAY = 1 / 3
"""The student's share in the logits that foretell a label. On the held-out rows of four sets, 0.39 to 0.56 was best."""


def validation_outputs_of(model: Model, texts: Sequence[str], labels: np.ndarray) -> ValidationOutputs:
    """Score held-out texts with each of the model's encoders. `labels` are those of the first texts."""
    stages = [as_validated(model.without_student())]
    if model.student and model.encoder:
        stages.append(model.student_alone())
    predictions = [predictor_of(stage, cached=True).predict(texts) for stage in stages]
    return ValidationOutputs(
        keys=text_keys(texts),
        labels=labels,
        drawn=np.array(False),
        lengths=lengths(texts),
        scores=np.stack([prediction.scores for prediction in predictions]),
        likeness=np.stack([familiarity_terms(model, texts, prediction) for prediction in predictions]),
        unknown=predictions[-1].unknown,
    )


def uncertainty_threshold(doubts: np.ndarray, losses: np.ndarray, max_loss: float) -> float:
    """Find the highest threshold at which the texts that the student keeps lose at most `max_loss` of accuracy."""
    order = np.argsort(doubts, kind="stable")
    too_much = np.cumsum(losses[order]) > max_loss * len(losses)
    if not too_much.any():
        return 1.0
    first_too_many = order[too_much.argmax()]
    return float(np.nextafter(doubts[first_too_many], -1))


def student_losses(model: Model, outputs: ValidationOutputs) -> np.ndarray:
    """How much likelier the transformer's answer is to be right than the student's, by what the two say together.

    Labels are left out. On a thousand rows, a few lucky answers of the student would hide a real loss.
    """
    targets = model.targets
    transformers, students = (model.head.logits(scores) for scores in outputs.scores)
    together = (1 - _STUDENTS_SAY) * transformers + _STUDENTS_SAY * students
    transformer_is_right = targets.likelihood(together, targets.decide(transformers))
    student_is_right = targets.likelihood(together, targets.decide(students))
    return np.maximum(transformer_is_right - student_is_right, 0.0)


def with_thresholds(model: Model, scores: np.ndarray, labels: np.ndarray) -> Model:
    """Set the thresholds of a model with several labels, from its prototypes' scores on held-out rows."""
    baseline = model.head.logits(np.zeros((1, scores.shape[1]), np.float32))[0]
    return dataclasses.replace(model, targets=model.targets.tuned(model.head.logits(scores), labels, baseline))


def _with_student_threshold(model: Model, outputs: ValidationOutputs) -> Model:
    """Set the doubt above which a student in front of a transformer passes a text on."""
    student = model.student
    if student is None or model.encoder is None:
        return model
    doubts = student_uncertainty(model.targets, model.head.logits(outputs.scores[1]), outputs.lengths)
    losses = student_losses(model, outputs) * (outputs.unknown <= MOST_UNKNOWN)
    most_doubt = uncertainty_threshold(doubts, losses, _AIM * student.max_loss)
    return dataclasses.replace(model, student=dataclasses.replace(student, most_doubt=most_doubt))


def _scores_to_record(
    targets: Targets, logits: np.ndarray, outputs: ValidationOutputs, classes: np.ndarray
) -> dict[str, Any] | None:
    if not len(outputs.labels) or outputs.drawn:
        return None
    scores = measure(targets, logits, outputs.labels, classes)
    scores.pop("confusion_matrix", None)
    if outputs.folds is not None:
        scores["folds"] = int(outputs.folds)
        if "interval" in scores:
            # Each fold's model had fewer rows. With few rows, the error falls at most as the root of their number.
            low, high = scores["interval"]
            scores["interval"] = [low, 1 - (1 - high) * (1 - 1 / scores["folds"]) ** 0.5]
    return scores


def recalibrate(model: Model, outputs: ValidationOutputs) -> Model:
    """Set all that depends on the weights from these rows: thresholds, confidence and scores.

    A model keeps its prototypes' scores for its held-out rows, so this needs no texts when only weights have changed.
    """
    labels = outputs.labels
    if len(labels):
        model = with_thresholds(model, outputs.scores[0, : len(labels)], labels)
    model = _with_student_threshold(model, outputs)

    readings = as_read(model, outputs)
    scores = outputs.scores[readings]
    logits = model.head.logits(scores[: len(labels)])
    targets = model.targets
    correct = targets.correct(logits, labels)
    if not isinstance(targets, Rating):
        stated = targets.likelihood(logits, targets.decide(logits))
        targets = targets.with_confidence_map(confidence_map(stated, correct))

    familiarity = familiarity_of(model, scores, outputs.likeness[readings])
    provenance = dataclasses.replace(
        model.provenance,
        scores=_scores_to_record(targets, logits, outputs, model.classes),
        held_out=HeldOut(targets.confidence(logits), correct, familiarity),
        validation_outputs=outputs,
    )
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


def with_fixed_weights(head: Head, prototypes: Sequence[StoredPrototype]) -> Head:
    """Put back the weights that the user has set. The logits of a text that matches nothing stay as they are."""
    fixed = [(place, prototype) for place, prototype in enumerate(prototypes) if prototype.fixed_weight is not None]
    if not fixed or not isinstance(head, LinearHead):
        return head
    before, bias, mean_score = head.layer
    kernel = before.copy()
    for place, prototype in fixed:
        kernel[place] = 0.0
        kernel[place, prototype.owner] = prototype.fixed_weight
    return type(head)(Linear(kernel, bias + mean_score @ (kernel - before), mean_score))


def with_calibrated_head(model: Model, head: Head, held_out: Scored) -> Model:
    """Give the model this `head`, with its probabilities calibrated and its thresholds set on these rows."""
    head = calibrate_head(
        head, held_out, model.targets, functools.partial(with_fixed_weights, prototypes=model.prototypes)
    )
    return with_thresholds(model.with_head(head), held_out.scores, held_out.labels)
