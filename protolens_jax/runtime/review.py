"""Which predictions a person should see: the unsure ones, and those for texts unlike any that the model knows."""

import math
import numbers
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .contrast import find_contrasts, find_requests
from .coverage import coverage
from .errors import ProtoLensError, ProtoLensWarning
from .familiarity import familiarity_of, familiarity_terms
from .model import Model
from .prediction import Prediction
from .predictor import Predictor
from .targets import Rating

_USUAL_CONFIDENCE = 0.8
"""Unless the user names an accuracy, a prediction with less confidence needs review."""
_UNFAMILIAR_SHARE = 0.04
"""A text is unfamiliar if it is less familiar than all but this share of the held-out rows."""
_LEAST_FAMILIARITY = 0.25
"""The threshold of familiarity is never lower than this, even for a model with no held-out rows."""
WHY = {
    "unfamiliar": "It is unlike the texts that the model learned from, in its subject or its language.",
    "no evidence": "Nothing in it resembles a prototype.",
    "divided": "The verdict rests on a clause or two, and the text seems to pull both ways.",
    "contrast": "Read as a whole, its main sentence does not say what its clauses add up to.",
    "request": "It asks or wishes for something, which is no plain praise or complaint.",
    "unsure": "The model is not confident enough.",
}


class ReviewThresholds(NamedTuple):
    """The least `confidence` and `familiarity` of a text that needs no review."""

    confidence: float
    familiarity: float


class Assessment(NamedTuple):
    """Arrays with an entry for each text."""

    confidence: np.ndarray
    familiarity: np.ndarray
    needs_review: np.ndarray


def review_thresholds(model: Model, accuracy: float | None) -> ReviewThresholds:
    """Find the thresholds over which the held-out rows reach `accuracy`. With None, the confidence is a fixed one."""
    held_out = model.provenance.held_out
    if accuracy is not None and isinstance(model.targets, Rating):
        raise ProtoLensError("A rating has no accuracy to promise. Leave that out.")
    if accuracy is not None and not (isinstance(accuracy, numbers.Real) and 0 < accuracy < 1):
        raise ProtoLensError(f"The accuracy must be a share between 0 and 1, such as 0.98, not {accuracy!r}.")
    if accuracy is not None and (held_out is None or not len(held_out.correct)):
        raise ProtoLensError(
            "These weights have not been scored on held-out rows, as an accuracy needs. Refit the head."
        )
    if held_out is None:
        return ReviewThresholds(_USUAL_CONFIDENCE, _LEAST_FAMILIARITY)
    unusual = float(np.quantile(held_out.familiarity, _UNFAMILIAR_SHARE))
    familiarity = max(unusual - 1e-3, _LEAST_FAMILIARITY)
    if accuracy is None:
        return ReviewThresholds(_USUAL_CONFIDENCE, familiarity)
    familiar = held_out.familiarity[: len(held_out.correct)] >= familiarity
    least = coverage(held_out.confidence[familiar], held_out.correct[familiar], accuracy).confidence
    if least is None:
        message = (
            f"The model's {len(familiar):,} held-out rows cannot show an accuracy of {accuracy:.1%} at any "
            "confidence, so every text needs review. Ask for less, or train on more rows."
        )
        warnings.warn(message, ProtoLensWarning, stacklevel=3)
    return ReviewThresholds(math.inf if least is None else least, familiarity)


def concerns(
    predictor: Predictor, texts: Sequence[str], found: Prediction, thresholds: ReviewThresholds
) -> tuple[Assessment, dict[str, np.ndarray]]:
    """Assess the texts, and say which of them each cause in `WHY` applies to.

    Familiarity is from 0 to 1: how close a text's windows are to prototypes, their evidence, and its wording.
    """
    model = predictor.model
    confidence = model.targets.confidence(found.logits)
    familiarity = familiarity_of(model, found.scores, familiarity_terms(model, texts, found))
    divided, contrasted = find_contrasts(predictor, texts, found)
    causes: dict[str, Any] = {
        "unfamiliar": familiarity < thresholds.familiarity,
        "no evidence": ~found.scores.any(axis=1) & (not model.targets.several),
        "divided": divided,
        "contrast": contrasted,
        "request": find_requests(found),
        "unsure": confidence < thresholds.confidence,
    }
    return Assessment(confidence, familiarity, np.any(list(causes.values()), axis=0)), causes


def assess(predictor: Predictor, texts: Sequence[str], found: Prediction, thresholds: ReviewThresholds) -> Assessment:
    return concerns(predictor, texts, found, thresholds)[0]


def review_columns(model: Model, texts: Sequence[str], predictor: Predictor, accuracy: float | None) -> dict[str, Any]:
    thresholds = review_thresholds(model, accuracy)
    found = predictor.predict(texts)
    labels = model.targets.named(model.targets.decide(found.logits), model.classes)
    review = assess(predictor, texts, found, thresholds)
    if isinstance(model.targets, Rating):
        return {"rating": labels, "familiarity": review.familiarity, "needs_review": review.needs_review}
    return {"label": labels, **review._asdict()}
