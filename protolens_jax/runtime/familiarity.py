"""How like its training texts a model finds a text, from 0 to 1."""

from collections.abc import Sequence

import numpy as np

from ..text.quotes import without
from .model import Model
from .prediction import Prediction

_AMPLE_EVIDENCE = 12.0
"""More evidence than this, in logits, makes a text little more familiar."""


def familiarity_terms(model: Model, texts: Sequence[str], found: Prediction) -> np.ndarray:
    """Give two terms of each text's familiarity, [N, 2]: that of its closeness and wording, and the weight of evidence.

    A window counts by the square of its length. Otherwise a stock phrase such as "can you tell me" would make any
    request familiar. Both terms fade for a text in another language.
    """
    owners = np.repeat(np.arange(len(texts)), found.counts)
    weights = np.square(np.diff(found.offsets)[:, 0], dtype=float)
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
