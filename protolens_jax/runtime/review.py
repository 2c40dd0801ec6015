"""Which predictions a person should see: the unsure ones, and those for texts unlike any that the model knows."""

import math
import numbers
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.quoting import without
from ..text.traits import TURN_WORDS
from .coverage import coverage
from .errors import ProtoLensError, ProtoLensWarning
from .model import Model
from .prediction import Prediction
from .predictor import Predictor
from .targets import Rating

_USUAL_CONFIDENCE = 0.8
_UNFAMILIAR_SHARE = 0.04
"""A text is unfamiliar if it is less familiar than all but this share of the held-out rows."""
_LEAST_FAMILIARITY = 0.25
"""The floor under that bar, and the bar of a model that has no record of held-out rows."""
_AMPLE_EVIDENCE = 12.0
_OPPOSITION, _BACKING = 0.05, 1.0
"""Times the strongest window's support: what the others must take away to oppose it, or add to outweigh a "but"."""
_FEW_WINDOWS = 6
"""In a longer text there is other evidence, and the confidence can be trusted."""
_CONTRAST = re.compile(rf"\b(?:{'|'.join(sorted(TURN_WORDS - {'because'}))})\b", re.IGNORECASE)
_TURN_OF_PHRASE = re.compile(
    r"\b(?:wish(?:ed)?|if only|(?:would|could|should)(?: have|'ve)|supposed to|used to be|expected|hoped|hoping"
    r"|promised|thought (?:\w+ ){1,3}would|so much for|far from|(?:can|could)(?:n?'t| ?not) (?:\w+ ){1,4}"
    r"(?:enough|more|less|better|worse))\b",
    re.IGNORECASE,
)
"""Words that say what was not so, or that mean the opposite of the words after them."""
_MOST_MOODS = 3
"""With more classes than that, they are seldom opposites, and a turn of phrase does not reverse the answer."""
WHY = {
    "unfamiliar": "It is unlike the texts that the model learned from, in its subject or its language.",
    "no evidence": "Nothing in it resembles a prototype.",
    "divided": "The verdict rests on a clause or two, and the text seems to pull both ways.",
    "turn of phrase": "It has a turn of phrase, such as a wish, and may mean the opposite of its words.",
    "unsure": "The model is not confident enough.",
}


class Bar(NamedTuple):
    """The least `confidence` and `familiarity` of a text that needs no review."""

    confidence: float
    familiarity: float


class Assessment(NamedTuple):
    """Arrays with an entry for each text."""

    confidence: np.ndarray
    familiarity: np.ndarray
    needs_review: np.ndarray


def review_bar(model: Model, accuracy: float | None) -> Bar:
    """The bar over which the held-out rows reach `accuracy`, or with None a fixed confidence."""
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
        return Bar(_USUAL_CONFIDENCE, _LEAST_FAMILIARITY)
    familiarity = max(float(np.quantile(held_out.familiarity, _UNFAMILIAR_SHARE)) - 1e-3, _LEAST_FAMILIARITY)
    if accuracy is None:
        return Bar(_USUAL_CONFIDENCE, familiarity)
    familiar = held_out.familiarity[: len(held_out.correct)] >= familiarity
    least = coverage(held_out.confidence[familiar], held_out.correct[familiar], accuracy).confidence
    if least is None:
        message = (
            f"The model's {len(familiar):,} held-out rows cannot show an accuracy of {accuracy:.1%} at any "
            "confidence, so every text needs review. Ask for less, or train on more rows."
        )
        warnings.warn(message, ProtoLensWarning, stacklevel=3)
    return Bar(math.inf if least is None else least, familiarity)


def likeness_of(model: Model, texts: Sequence[str], found: Prediction) -> np.ndarray:
    """[N, 2]: the part of each text's familiarity that its closeness and wording give, and the part left for evidence.

    A window counts by the square of its length. Otherwise a stock phrase such as "can you tell me" would make any
    request familiar. Both parts fade for a text in another language.
    """
    owners, weights = (
        np.repeat(np.arange(len(texts)), found.counts),
        np.square(np.diff(found.offsets)[:, 0], dtype=float),
    )
    totals = np.bincount(owners, found.closeness.clip(0, 1) * weights, len(texts))
    closeness = totals / np.maximum(np.bincount(owners, weights, len(texts)), 1)
    if model.provenance.wording is None:
        return np.column_stack([0.75 * closeness, np.full(len(texts), 0.25)])
    texts = [without(text, model.cutter.quotes(text)) for text in texts]
    predicted = model.targets.direction(model.head.logits(found.scores)) > 0
    used, native = model.provenance.wording.coverage(texts, predicted, model.classes.tolist())
    return np.column_stack([(0.6 * closeness + 0.2 * used) * native, 0.2 * native])


def familiarity_of(model: Model, scores: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    evidence = (scores @ model.summary.kernel).max(axis=1).clip(0)
    return likeness[:, 0] + likeness[:, 1] * np.tanh(evidence / _AMPLE_EVIDENCE)


def _divided(model: Model, texts: Sequence[str], found: Prediction) -> np.ndarray:
    """Whether a short text's verdict rests on one window that the others oppose, or on about two beside a "but".

    Each window is read alone, so the model cannot tell which side of a contrast is meant.
    """
    if model.targets.several or isinstance(model.targets, Rating):
        return np.zeros(len(texts), bool)
    rows, windows, prototypes, _, shares = found.matches
    slopes = model.targets.direction(found.logits) @ model.summary.kernel.T
    supports = np.bincount(found.edges[rows] + windows, shares * slopes[rows, prototypes], len(found.offsets))
    owners, strongest = np.repeat(np.arange(len(texts)), found.counts), np.zeros(len(texts))
    np.maximum.at(strongest, owners, supports)
    others = np.bincount(owners, supports, len(texts)) - strongest
    short = (found.counts > 1) & (found.counts <= _FEW_WINDOWS)
    divided = short & (others < -_OPPOSITION * strongest)
    for row in np.flatnonzero(short & (others < _BACKING * strongest) & ~divided).tolist():
        divided[row] = bool(_CONTRAST.search(without(texts[row], model.cutter.quotes(texts[row]))))
    return divided


def _turned(model: Model, texts: Sequence[str], found: Prediction) -> np.ndarray:
    """Whether a text of a clause or two has a turn of phrase, which a small encoder takes at its word."""
    turned = np.zeros(len(texts), bool)
    if len(model.classes) <= _MOST_MOODS and not model.targets.several:
        for row in np.flatnonzero(found.counts <= _FEW_WINDOWS // 2).tolist():
            turned[row] = bool(_TURN_OF_PHRASE.search(texts[row].replace("\u2019", "'")))
    return turned


def concerns(
    model: Model, texts: Sequence[str], found: Prediction, bar: Bar
) -> tuple[Assessment, dict[str, np.ndarray]]:
    """The assessment, and for each of `WHY` the texts that it applies to.

    Familiarity is from 0 to 1: how close a text's windows are to prototypes, their evidence, and its wording.
    """
    confidence = model.targets.confidence(found.logits)
    familiarity = familiarity_of(model, found.scores, likeness_of(model, texts, found))
    causes: dict[str, Any] = {
        "unfamiliar": familiarity < bar.familiarity,
        "no evidence": ~found.scores.any(axis=1) & (not model.targets.several),
        "divided": _divided(model, texts, found),
        "turn of phrase": _turned(model, texts, found),
        "unsure": confidence < bar.confidence,
    }
    return Assessment(confidence, familiarity, np.any(list(causes.values()), axis=0)), causes


def assess(model: Model, texts: Sequence[str], found: Prediction, bar: Bar) -> Assessment:
    return concerns(model, texts, found, bar)[0]


def review_columns(model: Model, texts: Sequence[str], predictor: Predictor, accuracy: float | None) -> dict[str, Any]:
    bar, found = review_bar(model, accuracy), predictor.predict(texts)
    labels, review = (
        model.targets.named(model.targets.decide(found.logits), model.classes),
        assess(model, texts, found, bar),
    )
    if isinstance(model.targets, Rating):
        return {"rating": labels, "familiarity": review.familiarity, "needs_review": review.needs_review}
    return {"label": labels, **review._asdict()}
