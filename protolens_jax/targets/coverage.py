"""How many rows a model can answer at a given accuracy, if it leaves the least confident to a person."""

from typing import NamedTuple

import numpy as np


class Coverage(NamedTuple):
    """The rows whose confidence is at least `confidence` are the share `answered`, and reach `accuracy`."""

    accuracy: float
    answered: float
    confidence: float | None


def coverage(confidence: np.ndarray, correct: np.ndarray, accuracy: float, *, caution: float = 0.0) -> Coverage:
    """The most rows that reach `accuracy`, even with `caution` standard errors more mistakes among them."""
    order = np.argsort(-confidence, kind="stable")
    taken = np.arange(1, len(order) + 1)
    allowed = (1 - accuracy) * taken
    enough = np.cumsum(~correct[order]) <= allowed - caution * np.sqrt(allowed) + 1e-9
    enough &= np.diff(confidence[order], append=-1.0) != 0  # Rows of equal confidence go together.
    if not enough.any():
        return Coverage(accuracy, 0.0, None)
    last = np.flatnonzero(enough)[-1]
    return Coverage(accuracy, float(taken[last] / len(order)), float(confidence[order[last]]))
