"""Find short texts whose clauses may mislead the sum: those that pull both ways, and those that only ask."""

from collections.abc import Sequence

import numpy as np

from .arithmetic import normalised
from .prediction import Prediction
from .predictor import Predictor
from .targets import Rating

_OPPOSITION = 0.05
"""The other windows oppose the strongest if they take away this share of its support."""
_FEW_WINDOWS = 6
"""A text with more windows has other evidence, so its confidence can be trusted."""
_MOST_MOODS = 3
"""Unless they are known to be moods, more classes than this are seldom opposites that a contrast could reverse."""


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


def _contradicts(predictor: Predictor, sentences: Sequence[str], slopes: np.ndarray) -> np.ndarray:
    """Read each sentence as one window, and say whether it matches nothing, or a prototype against the verdict."""
    model = predictor.model
    cosines = predictor.embed(sentences) @ normalised(model.params["prototypes"]).T
    is_against = slopes[np.arange(len(sentences)), cosines.argmax(axis=1)] <= 0
    return is_against | (cosines.max(axis=1) <= model.settings["model.match_threshold"])


def find_contrasts(predictor: Predictor, texts: Sequence[str], found: Prediction) -> tuple[np.ndarray, np.ndarray]:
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
            own_sentences = [str(sentences[row]) for row in rows]
            contrasted[rows] = _contradicts(predictor.by(reader), own_sentences, slopes[rows])
    return divided, contrasted


def find_requests(found: Prediction) -> np.ndarray:
    """Say whether a text of a clause or two has one that the opinion reader takes for a request or a wish."""
    owners = np.repeat(np.arange(len(found.counts)), found.counts)
    has_a_request = np.bincount(owners, found.requests, len(found.counts)) > 0
    return has_a_request & (found.counts <= _FEW_WINDOWS // 2)
