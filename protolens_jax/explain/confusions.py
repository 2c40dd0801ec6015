"""Which classes a model mistakes for which, and in which rows."""

import collections
from typing import Any, NamedTuple

import numpy as np

PAIRS_SHOWN = 10


class Confusion(NamedTuple):
    """`places` are the positions, among the scored texts, of those of class `truth` that were called `predicted`."""

    truth: Any
    predicted: Any
    places: list[int]
    rows: list[int]
    """The same texts, by their row numbers."""


def commonest_confusions(
    logits: np.ndarray, labels: np.ndarray, classes: np.ndarray, rows: np.ndarray
) -> list[Confusion]:
    """The pairs of classes with the most mistakes, most first."""
    predicted, names = logits.argmax(axis=1), classes.tolist()
    pairs = collections.defaultdict(list)
    for place in np.flatnonzero(predicted != labels).tolist():
        pairs[labels[place], predicted[place]].append(place)
    commonest = sorted(pairs.items(), key=lambda item: (-len(item[1]), item[0]))[:PAIRS_SHOWN]
    return [Confusion(names[a], names[b], places, [int(rows[at]) for at in places]) for (a, b), places in commonest]
