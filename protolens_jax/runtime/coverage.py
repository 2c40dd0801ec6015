"""How many rows a model can answer at a given accuracy, if it leaves the least confident to a person."""

from typing import NamedTuple

import numpy as np

LEVEL = 0.95
"""The confidence level of the bound behind every stated accuracy."""


class Coverage(NamedTuple):
    """The rows whose confidence is at least `confidence` are the share `answered`, and reach `accuracy`."""

    accuracy: float
    answered: float
    confidence: float | None


def _allowed_mistakes(rows: int, accuracy: float) -> np.ndarray:
    """For each number of rows, find the most mistakes at which the Clopper-Pearson bound reaches `accuracy`, or -1."""
    allowed = np.empty(rows, np.int64)
    mistakes = 0
    exactly = at_most = 1.0  # The chances of so many `mistakes` so far, if the accuracy were no higher.
    for count in range(1, rows + 1):
        at_most -= exactly * (1 - accuracy)
        exactly *= accuracy * count / (count - mistakes)
        while at_most <= 1 - LEVEL:
            exactly *= (count - mistakes) / (mistakes + 1) * (1 - accuracy) / accuracy
            at_most += exactly
            mistakes += 1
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
    share = (last + 1) / len(order)
    least_confidence = confidence[order[last]]
    return Coverage(accuracy, float(share), float(least_confidence))
