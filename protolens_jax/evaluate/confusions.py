"""Which classes a model mistakes for which, and in which rows."""

import collections

import numpy as np

from protolens_jax.runtime.records import PAIRS_SHOWN, Confusion


def commonest_confusions(
    predicted: np.ndarray, labels: np.ndarray, classes: np.ndarray, rows: np.ndarray
) -> list[Confusion]:
    """The pairs of classes with the most mistakes, most first."""
    names = classes.tolist()
    pairs = collections.defaultdict(list)
    for place in np.flatnonzero(predicted != labels).tolist():
        pairs[labels[place], predicted[place]].append(place)
    commonest = sorted(pairs.items(), key=lambda item: (-len(item[1]), item[0]))[:PAIRS_SHOWN]
    return [Confusion(names[a], names[b], places, [int(rows[at]) for at in places]) for (a, b), places in commonest]
