"""Which predictions a person should see: the unsure ones, and those for texts unlike any that the model knows."""

import math
import numbers
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.quotes import without
from .errors import ProtoLensError, ProtoLensWarning
from .model import Model
from .predictor import Predictor
from .score import Prediction, normalised
from .targets import Rating

# How many rows a model can answer at a given accuracy, if it leaves the least confident to a person.

LEVEL = 0.95
"""The confidence level of the bound behind every stated accuracy."""


class Coverage(NamedTuple):
    """The rows whose confidence is at least `confidence` are the share `answered`, and reach `accuracy`."""

    accuracy: float
    answered: float
    confidence: float | None


def _allowed_mistakes(rows: int, accuracy: float) -> np.ndarray:
    """For each number of rows, find the most mistakes at which the Clopper-Pearson bound reaches `accuracy`, or -1."""
    allowed, mistakes = np.empty(rows, np.int64), 0
    exactly = at_most = 1.0  # The chances of so many `mistakes` so far, if the accuracy were no higher.
    for count in range(1, rows + 1):
        at_most -= exactly * (1 - accuracy)
        exactly *= accuracy * count / (count - mistakes)
        while at_most <= 1 - LEVEL:
            exactly *= (count - mistakes) / (mistakes + 1) * (1 - accuracy) / accuracy
            at_most, mistakes = at_most + exactly, mistakes + 1
        allowed[count - 1] = mistakes - 1
    return allowed


def coverage(confidence: np.ndarray, correct: np.ndarray, accuracy: float) -> Coverage:
    """Find the largest share of the rows, most confident first, for which a confidence bound supports `accuracy`."""
    order = np.argsort(-confidence, kind="stable")
    enough = np.cumsum(~correct[order]) <= _allowed_mistakes(len(order), accuracy)
    enough &= np.diff(confidence[order], append=-1.0) != 0  # Rows of equal confidence go together.
    if not enough.any():
        return Coverage(accuracy, 0.0, None)
    last = np.flatnonzero(enough)[-1]
    return Coverage(accuracy, float((last + 1) / len(order)), float(confidence[order[last]]))


# The thresholds for a review, and the texts that fall under them.

_USUAL_CONFIDENCE = 0.8
"""Unless the user names an accuracy, a prediction with less confidence needs review."""
_UNFAMILIAR_SHARE = 0.04
"""A text is unfamiliar if it is less familiar than all but this share of the held-out rows."""
_LEAST_FAMILIARITY = 0.25
"""The threshold of familiarity is never lower than this, even for a model with no held-out rows."""
_AMPLE_EVIDENCE = 12.0
"""More evidence than this, in logits, makes a text little more familiar."""
_OPPOSITION = 0.05
"""The other windows oppose the strongest if they take away this share of its support."""
_FEW_WINDOWS = 6
"""A text with more windows has other evidence, so its confidence can be trusted."""
_MOST_MOODS = 3
"""Unless they are known to be moods, more classes than this are seldom opposites that a contrast could reverse."""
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
    familiarity = max(float(np.quantile(held_out.familiarity, _UNFAMILIAR_SHARE)) - 1e-3, _LEAST_FAMILIARITY)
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


def familiarity_terms(model: Model, texts: Sequence[str], found: Prediction) -> np.ndarray:
    """Give two terms of each text's familiarity, [N, 2]: that of its closeness and wording, and the weight of evidence.

    A window counts by the square of its length. Otherwise a stock phrase such as "can you tell me" would make any
    request familiar. Both terms fade for a text in another language.
    """
    owners, weights = (
        np.repeat(np.arange(len(texts)), found.counts),
        np.square(np.diff(found.offsets)[:, 0], dtype=float),
    )
    totals = np.bincount(owners, found.closeness.clip(0, 1) * weights, len(texts))
    closeness = totals / np.maximum(np.bincount(owners, weights, len(texts)), 1)
    if model.provenance.vocabulary is None:
        return np.column_stack([0.75 * closeness, np.full(len(texts), 0.25)])
    texts = [without(text, model.cutter.quotes(text)) for text in texts]
    predicted = model.targets.direction(model.head.logits(found.scores)) > 0
    used, native = model.provenance.vocabulary.coverage(texts, predicted, model.classes.tolist())
    return np.column_stack([(0.6 * closeness + 0.2 * used) * native, 0.2 * native])


def familiarity_of(model: Model, scores: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    evidence = (scores @ model.linear_layer.kernel).max(axis=1).clip(0)
    return likeness[:, 0] + likeness[:, 1] * np.tanh(evidence / _AMPLE_EVIDENCE)


def _window_supports(found: Prediction, slopes: np.ndarray) -> np.ndarray:
    """Add up what each window gives its text's verdict. `slopes` are what a unit of each score does, [N, K]."""
    rows, windows, prototypes, _, shares = found.matches
    return np.bincount(found.edges[rows] + windows, shares * slopes[rows, prototypes], len(found.offsets))


def _main_sentence(text: str, sentences: np.ndarray, windows: list[list[int]], strongest: int) -> str | None:
    """Give the sentence that holds the `strongest` of the `windows`, unless it holds no other. Both are offsets."""
    for start, end in sentences.tolist():
        inside = [start <= first and last <= end for first, last in windows]
        if inside[strongest] and sum(inside) > 1:
            return text[start:end]
    return None


def _gainsay(predictor: Predictor, sentences: Sequence[str], slopes: np.ndarray) -> np.ndarray:
    """Read each sentence as one window, and say whether it matches nothing, or a prototype against the verdict."""
    model = predictor.model
    cosines = predictor.embed(sentences) @ normalised(model.params["prototypes"]).T
    is_against = slopes[np.arange(len(sentences)), cosines.argmax(axis=1)] <= 0
    return is_against | (cosines.max(axis=1) <= model.settings["model.match_threshold"])


def _divided_and_contrasted(
    predictor: Predictor, texts: Sequence[str], found: Prediction
) -> tuple[np.ndarray, np.ndarray]:
    """Say whether a short text's verdict rests on a window that the others oppose, and else if its sentence does.

    Each window is read alone, so the sum cannot tell which side of a contrast is meant.
    """
    model = predictor.model
    divided, contrasted = np.zeros((2, len(texts)), bool)
    if model.targets.several or isinstance(model.targets, Rating):
        return divided, contrasted
    may_be_opposites = "reader" in model.params or len(model.classes) <= _MOST_MOODS
    slopes = model.targets.direction(found.logits) @ model.linear_layer.kernel.T
    supports = _window_supports(found, slopes)
    edges = found.edges

    strongest_windows = {}
    for row in np.flatnonzero((found.counts > 1) & (found.counts <= _FEW_WINDOWS)).tolist():
        own = supports[edges[row] : edges[row + 1]].tolist()
        strongest = max(*own, 0.0)
        divided[row] = sum(own) - strongest < -_OPPOSITION * strongest
        if may_be_opposites and strongest and not divided[row]:
            strongest_windows[row] = own.index(strongest)

    sentences = {}
    their_sentences = model.cutter.sentence_offsets(texts[row] for row in strongest_windows)
    for (row, window), offsets in zip(strongest_windows.items(), their_sentences, strict=True):
        windows = found.offsets[edges[row] : edges[row + 1]].tolist()
        sentences[row] = _main_sentence(texts[row], offsets, windows, window)

    for reader in set(found.readers):
        rows = [row for row, sentence in sentences.items() if sentence and found.readers[row] == reader]
        if rows:
            contrasted[rows] = _gainsay(predictor.by(reader), [str(sentences[row]) for row in rows], slopes[rows])
    return divided, contrasted


def _asks(found: Prediction) -> np.ndarray:
    """Say whether a text of a clause or two has one that the opinion reader takes for a request or a wish."""
    owners = np.repeat(np.arange(len(found.counts)), found.counts)
    has_a_request = np.bincount(owners, found.requests, len(found.counts)) > 0
    return has_a_request & (found.counts <= _FEW_WINDOWS // 2)


def concerns(
    predictor: Predictor, texts: Sequence[str], found: Prediction, thresholds: ReviewThresholds
) -> tuple[Assessment, dict[str, np.ndarray]]:
    """Assess the texts, and say which of them each cause in `WHY` applies to.

    Familiarity is from 0 to 1: how close a text's windows are to prototypes, their evidence, and its wording.
    """
    model = predictor.model
    confidence = model.targets.confidence(found.logits)
    familiarity = familiarity_of(model, found.scores, familiarity_terms(model, texts, found))
    divided, contrasted = _divided_and_contrasted(predictor, texts, found)
    causes: dict[str, Any] = {
        "unfamiliar": familiarity < thresholds.familiarity,
        "no evidence": ~found.scores.any(axis=1) & (not model.targets.several),
        "divided": divided,
        "contrast": contrasted,
        "request": _asks(found),
        "unsure": confidence < thresholds.confidence,
    }
    return Assessment(confidence, familiarity, np.any(list(causes.values()), axis=0)), causes


def assess(predictor: Predictor, texts: Sequence[str], found: Prediction, thresholds: ReviewThresholds) -> Assessment:
    return concerns(predictor, texts, found, thresholds)[0]


def review_columns(model: Model, texts: Sequence[str], predictor: Predictor, accuracy: float | None) -> dict[str, Any]:
    thresholds, found = review_thresholds(model, accuracy), predictor.predict(texts)
    labels, review = (
        model.targets.named(model.targets.decide(found.logits), model.classes),
        assess(predictor, texts, found, thresholds),
    )
    if isinstance(model.targets, Rating):
        return {"rating": labels, "familiarity": review.familiarity, "needs_review": review.needs_review}
    return {"label": labels, **review._asdict()}
