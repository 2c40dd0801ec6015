"""Guess labels for unlabelled rows: a kernel regression, smoothed over nearest neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from protolens_jax.runtime.arithmetic import normalised

_GUESSED_WEIGHT = 0.4
"""What a guessed row weighs beside a labelled one, if the guesses for held-out rows were all right."""
_SUREST_SHARE = 0.75
"""The share of each class's guesses, the surest, that is learned from."""
_NEIGHBOURS = 16
"""A guess is smoothed over this many nearest texts."""
_CANDIDATES = 48
"""Each text's neighbours are chosen among this many, which are found once for all folds."""
_SMOOTHING = 0.8
"""The share of a text's chances that comes from its neighbours."""
_SMOOTHINGS = 6
"""It is smoothed this many times, so that a label reaches the neighbours of neighbours."""
_STRANGE = 0.03
"""A text is of no class if it is further from the labelled ones than all but this share of those are."""
_ENOUGH_TO_COMPARE = 10
"""Fewer labelled texts cannot show how far apart texts usually lie."""
_LIKELY_ENOUGH = 0.4
"""With several labels, the chance at which one is guessed."""


class Guesses(NamedTuple):
    """For every text, its `labels` as indicators, [N, C], and whether the guess is `sure` enough to learn from."""

    labels: np.ndarray
    sure: np.ndarray


def _regress(known: np.ndarray, wanted: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Kernel ridge regression's scores for the `others`."""
    kernel = np.exp(1.5 * (known @ known.T - 1)) + 0.1 * np.eye(len(known), dtype=np.float32)
    return np.exp(1.5 * (others @ known.T - 1)) @ np.linalg.solve(kernel, wanted - wanted.mean(axis=0))


def _standardise(scores: np.ndarray) -> np.ndarray:
    return scores / (scores.std() + 1e-9)


def _mark_surest(sureness: np.ndarray, groups: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Whether each row is among the surest of its group's `allowed` rows."""
    sure = np.zeros(len(groups), bool)
    for group in np.unique(groups):
        own = np.flatnonzero(allowed & (groups == group))
        surest_first = own[np.argsort(-sureness[own])]
        n_kept = round(_SUREST_SHARE * len(own))
        sure[surest_first[:n_kept]] = True
    return sure


def _discriminate(vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove from the `vectors` the ways in which one class's `rows` differ. Also give each class's centre there."""
    centres = labels.T @ vectors[rows] / np.maximum(labels.sum(axis=0), 1)[:, None]
    spread = vectors[rows] - labels @ centres
    variances, axes = np.linalg.eigh(spread.T @ spread)
    whitening = axes / np.sqrt(variances + variances.mean() + 1e-6)
    return normalised(vectors @ whitening), normalised(centres @ whitening)


def _balance(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Move `chances` towards these `shares` of the classes. Some classes would otherwise swallow others."""
    chances = chances * np.sqrt(shares / (chances.mean(axis=0) + 1e-9))
    return chances / chances.sum(axis=1, keepdims=True)


class Guesser:
    """Guesses labels by kernel regression, smoothed over nearest neighbours.

    It holds one vector for each text, labelled or not. The `typed` ones are names and descriptions.
    """

    def __init__(self, vectors: np.ndarray, typed: np.ndarray, *, several: bool) -> None:
        vectors = vectors - vectors.mean(axis=0)
        # Names and descriptions share a style that no text has.
        vectors[typed] -= vectors[typed].sum(axis=0) / (typed.sum() + _ENOUGH_TO_COMPARE)
        self._vectors = normalised(vectors)
        self._typed = typed
        self._several = several
        k = min(_CANDIDATES, len(vectors) - 1)
        near = []
        for start in range(0, len(vectors), 1000):
            cosines = self._vectors[start : start + 1000] @ self._vectors.T
            np.fill_diagonal(cosines[:, start:], -2.0)
            near.append(np.argpartition(cosines, -k)[:, -k:].copy())
        self._near = np.vstack(near)
        self._first_graph = self._build_graph(self._vectors)

    def _build_graph(self, space: np.ndarray) -> sparse.csr_array:
        """Each text's nearest neighbours in `space`, with weights that add up to one."""
        n = len(space)
        k = min(_NEIGHBOURS, self._near.shape[1])
        blocks = np.array_split(np.arange(n), n // 64 + 1)
        products = [space[self._near[rows]] @ space[rows, :, None] for rows in blocks]
        cosines = np.vstack(products)[..., 0]
        best = np.argpartition(cosines, -k)[:, -k:]
        weights = np.take_along_axis(cosines.clip(1e-3) ** 3, best, axis=1).ravel()
        places = np.take_along_axis(self._near, best, axis=1).ravel()
        graph = sparse.csr_array((weights, places, k * np.arange(n + 1)), (n, n))
        graph += graph.T
        return sparse.csr_array(graph / graph.sum(axis=1)[:, None])

    def _like_the_labelled(self, known: np.ndarray) -> np.ndarray:
        labelled = self._vectors[known[~self._typed[known]]]
        if len(labelled) < _ENOUGH_TO_COMPARE:
            return np.ones(len(self._vectors), bool)
        nearest = (self._vectors @ labelled.T).max(axis=1)
        nearest_other = np.sort(labelled @ labelled.T)[:, -2]
        return nearest >= np.quantile(nearest_other, _STRANGE)

    def guess(self, known: np.ndarray, wanted: np.ndarray) -> Guesses:
        """Guess every text's labels from those at the places `known`, whose labels are the indicators `wanted`."""
        vectors = self._vectors
        allowed = self._like_the_labelled(known)
        allowed[known] = False

        def smooth_chances(graph: sparse.csr_array, chances: np.ndarray) -> np.ndarray:
            smooth = chances.copy()
            for _ in range(_SMOOTHINGS):
                smooth[known] = wanted
                smooth = _SMOOTHING * (graph @ smooth) + (1 - _SMOOTHING) * chances
            return smooth

        def decide(graph: sparse.csr_array, scores: np.ndarray) -> Guesses:
            chances = smooth_chances(graph, _balance(softmax(scores, axis=1), wanted.mean(axis=0)))
            best = chances.argmax(axis=1)
            return Guesses(
                best[:, None] == np.arange(wanted.shape[1]), _mark_surest(chances.max(axis=1), best, allowed)
            )

        scores = _regress(vectors[known], wanted, vectors)
        if self._several:
            chances = smooth_chances(self._first_graph, (scores + wanted.mean(axis=0)).clip(0, 1))
            sureness = np.abs(chances - _LIKELY_ENOUGH).min(axis=1)
            return Guesses(chances > _LIKELY_ENOUGH, _mark_surest(sureness, chances.argmax(axis=1), allowed))
        # The first guesses show how one class's texts vary, and the second are made without those directions.
        first = decide(self._first_graph, _standardise(scores))
        rows = np.append(known, np.flatnonzero(first.sure))
        labels = np.vstack([wanted, first.labels[first.sure]])
        space, centres = _discriminate(vectors, rows, labels.astype(np.float32))
        by_rows = _regress(space[known], wanted, space)
        by_centres = space @ centres.T
        return decide(self._build_graph(space), _standardise(by_rows) + _standardise(by_centres))


def guessed_weight(guessed: np.ndarray, truth: np.ndarray) -> float:
    """What a guessed row weighs beside a labelled one, from the guesses for held-out rows whose `truth` is known.

    It falls with the square of the guesses' skill, which is 0 if they are no better than chance and 1 if all are right.
    """
    if not truth.any():
        return _GUESSED_WEIGHT
    f1 = 2 * (guessed & truth).sum() / (guessed.sum() + truth.sum())
    by_chance = truth.mean(axis=0) @ truth.mean(axis=0) / truth.mean(axis=0).sum()
    skill = float(np.clip((f1 - by_chance) / (1 - by_chance + 1e-9), 0, 1))
    return _GUESSED_WEIGHT * skill**2
