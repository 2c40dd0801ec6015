"""Group unit vectors by meaning. Subjects are coarse groups across labels, and key points fine ones within a label."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.summary.clauses import NONE

MOST_LINKED = 6000
"""At most this many vectors are linked at once, since that takes memory for every pair."""
_VECTORS_AT_ONCE = 2048


def one_of_each(strings: Sequence[str]) -> np.ndarray:
    """Give the place of one copy of each string, whatever its letter case. Copies count once in making groups."""
    places = {string.lower(): place for place, string in enumerate(strings)}
    return np.array(list(places.values()), np.intp)


def _cosine_distances(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(squareform(1 - vectors @ vectors.T, checks=False).clip(0))


def link_by_mean(vectors: np.ndarray, least_cosine: float) -> np.ndarray:
    """Join groups while the mean cosine between their vectors reaches `least_cosine`. Give each vector's group."""
    if len(vectors) < 2:
        return np.zeros(len(vectors), np.intp)
    tree = linkage(_cosine_distances(vectors), "average")
    return np.asarray(fcluster(tree, 1 - least_cosine, "distance") - 1)


def link_by_variance(vectors: np.ndarray, most_groups: int, free_distance: float) -> np.ndarray:
    """Join groups by Ward's method, which keeps their sizes even. Give each vector's group.

    It makes every join up to `free_distance`, and goes on until there are `most_groups`.
    """
    if len(vectors) < 2:
        return np.zeros(len(vectors), np.intp)
    tree = linkage(np.sqrt(2 * _cosine_distances(vectors)), "ward")
    needed = tree[-most_groups, 2] if len(vectors) > most_groups else 0.0
    return np.asarray(fcluster(tree, max(needed, free_distance), "distance") - 1)


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """Give the places of each group's members, in the order of the groups' numbers. `NONE` is no group."""
    places = np.flatnonzero(groups != NONE)
    if not len(places):
        return []
    places = places[np.argsort(groups[places], kind="stable")]
    later_starts = np.flatnonzero(np.diff(groups[places])) + 1
    return np.split(places, later_starts)


def centres_of(vectors: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    means = np.array([vectors[own].mean(axis=0) for own in members], np.float32)
    return normalised(means.reshape(len(members), vectors.shape[1]))


def find_nearest(vectors: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each vector's nearest centre, and their cosine. With no centres, those are `NONE` and -1."""
    nearest = np.full(len(vectors), NONE)
    cosines = np.full(len(vectors), -1, np.float32)
    for start in range(0, len(vectors) if len(centres) else 0, _VECTORS_AT_ONCE):
        some = slice(start, start + _VECTORS_AT_ONCE)
        products = vectors[some] @ centres.T
        nearest[some] = products.argmax(axis=1)
        cosines[some] = products.max(axis=1)
    return nearest, cosines
