"""The folds that judge a model, and the labels that each fold guesses for unlabelled texts."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from protolens_jax.data.splits import Examples, Origin, Subset, folds_of, stratified_order
from protolens_jax.encoders.base import Encoder
from protolens_jax.runtime.errors import notify
from protolens_jax.runtime.score import normalised
from protolens_jax.text.words import text_keys
from protolens_jax.training.setup import Setup
from protolens_jax.training.task import embeddings_of, task_of

# Guess labels for unlabelled rows: a kernel regression, smoothed over nearest neighbours.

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


def _regression(known: np.ndarray, wanted: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Kernel ridge regression's scores for the `others`."""
    kernel = np.exp(1.5 * (known @ known.T - 1)) + 0.1 * np.eye(len(known), dtype=np.float32)
    return np.exp(1.5 * (others @ known.T - 1)) @ np.linalg.solve(kernel, wanted - wanted.mean(axis=0))


def _surest(sureness: np.ndarray, groups: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Whether each row is among the surest of its group's `allowed` rows."""
    sure = np.zeros(len(groups), bool)
    for group in np.unique(groups):
        own = np.flatnonzero(allowed & (groups == group))
        sure[own[np.argsort(-sureness[own])[: round(_SUREST_SHARE * len(own))]]] = True
    return sure


def _discriminating(vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove from the `vectors` the ways in which one class's `rows` differ. Also give each class's centre there."""
    centres = labels.T @ vectors[rows] / np.maximum(labels.sum(axis=0), 1)[:, None]
    spread = vectors[rows] - labels @ centres
    variances, axes = np.linalg.eigh(spread.T @ spread)
    whitening = axes / np.sqrt(variances + variances.mean() + 1e-6)
    return normalised(vectors @ whitening), normalised(centres @ whitening)


def _balanced(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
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
        self._vectors, self._typed, self._several = normalised(vectors), typed, several
        k, near = min(_CANDIDATES, len(vectors) - 1), []
        for start in range(0, len(vectors), 1000):
            cosines = self._vectors[start : start + 1000] @ self._vectors.T
            np.fill_diagonal(cosines[:, start:], -2.0)
            near.append(np.argpartition(cosines, -k)[:, -k:].copy())
        self._near = np.vstack(near)
        self._first_graph = self._graph(self._vectors)

    def _graph(self, space: np.ndarray) -> sparse.csr_array:
        """Each text's nearest neighbours in `space`, with weights that add up to one."""
        n, k = len(space), min(_NEIGHBOURS, self._near.shape[1])
        blocks = np.array_split(np.arange(n), n // 64 + 1)
        cosines = np.vstack([(space[self._near[rows]] @ space[rows, :, None])[..., 0] for rows in blocks])
        best = np.argpartition(cosines, -k)[:, -k:]
        weights, places = (np.take_along_axis(x, best, axis=1).ravel() for x in (cosines.clip(1e-3) ** 3, self._near))
        graph = sparse.csr_array((weights, places, k * np.arange(n + 1)), (n, n))
        graph += graph.T
        return sparse.csr_array(graph / graph.sum(axis=1)[:, None])

    def _like_the_labelled(self, known: np.ndarray) -> np.ndarray:
        labelled = self._vectors[known[~self._typed[known]]]
        if len(labelled) < _ENOUGH_TO_COMPARE:
            return np.ones(len(self._vectors), bool)
        nearest = (self._vectors @ labelled.T).max(axis=1)
        return nearest >= np.quantile(np.sort(labelled @ labelled.T)[:, -2], _STRANGE)

    def guess(self, known: np.ndarray, wanted: np.ndarray) -> Guesses:
        """Guess every text's labels from those at the places `known`, whose labels are the indicators `wanted`."""
        vectors, allowed = self._vectors, self._like_the_labelled(known)
        allowed[known] = False

        def smoothed(graph: sparse.csr_array, chances: np.ndarray) -> np.ndarray:
            smooth = chances.copy()
            for _ in range(_SMOOTHINGS):
                smooth[known] = wanted
                smooth = _SMOOTHING * (graph @ smooth) + (1 - _SMOOTHING) * chances
            return smooth

        def decided(graph: sparse.csr_array, scores: np.ndarray) -> Guesses:
            chances = smoothed(graph, _balanced(softmax(scores, axis=1), wanted.mean(axis=0)))
            best = chances.argmax(axis=1)
            return Guesses(best[:, None] == np.arange(wanted.shape[1]), _surest(chances.max(axis=1), best, allowed))

        scores = _regression(vectors[known], wanted, vectors)
        if self._several:
            chances = smoothed(self._first_graph, (scores + wanted.mean(axis=0)).clip(0, 1))
            sureness = np.abs(chances - _LIKELY_ENOUGH).min(axis=1)
            return Guesses(chances > _LIKELY_ENOUGH, _surest(sureness, chances.argmax(axis=1), allowed))
        # The first guesses show how one class's texts vary, and the second are made without those directions.
        first = decided(self._first_graph, scores / (scores.std() + 1e-9))
        rows, labels = np.append(known, np.flatnonzero(first.sure)), np.vstack([wanted, first.labels[first.sure]])
        space, centres = _discriminating(vectors, rows, labels.astype(np.float32))
        by_rows, by_centres = _regression(space[known], wanted, space), space @ centres.T
        return decided(self._graph(space), by_rows / (by_rows.std() + 1e-9) + by_centres / (by_centres.std() + 1e-9))


def guessed_weight(guessed: np.ndarray, truth: np.ndarray) -> float:
    """What a guessed row weighs beside a labelled one, from the guesses for held-out rows whose `truth` is known.

    It falls with the square of the guesses' skill, which is 0 if they are no better than chance and 1 if all are right.
    """
    if not truth.any():
        return _GUESSED_WEIGHT
    f1 = 2 * (guessed & truth).sum() / (guessed.sum() + truth.sum())
    by_chance = truth.mean(axis=0) @ truth.mean(axis=0) / truth.mean(axis=0).sum()
    return _GUESSED_WEIGHT * float(np.clip((f1 - by_chance) / (1 - by_chance + 1e-9), 0, 1)) ** 2


# The rows that judge a model, each scored by a model that has not learned it, and the rows that each fold learns.

_FOLDS = 5
"""Few rows are judged by cross-validation in this many folds."""
_FEWEST_TO_JUDGE = 4
"""With fewer distinct texts, the model is left unmeasured."""
_MOST_UNLABELLED = 15_000
"""Labels are guessed for at most this many texts, since each is compared with all the others."""
_MOST_LABELLED = 4000
"""Guesses are made from at most this many labelled rows, since the regression's work grows with their cube."""
_LEAST_WEIGHT = 0.06
"""Guesses that earn less weight are more often wrong than right, and cost accuracy on the loan complaints."""


class Fold(NamedTuple):
    """The rows that are `held` out, and the `labels` and `weights` of the training rows without them.

    `held` are the validation rows, or else some of the training rows, whose weight is then zero.
    """

    held: Examples
    labels: np.ndarray
    weights: np.ndarray


def _held_places(setup: Setup) -> list[np.ndarray]:
    """Where each fold's rows lie among the training rows. The fold of the validation rows has none there."""
    if len(setup.validation):
        return [np.arange(0)]
    labelled = np.flatnonzero(setup.train.of_origin(Origin.LABELLED))
    if len(np.unique(text_keys(Subset(setup.train.texts, labelled)))) < _FEWEST_TO_JUDGE:
        return []
    numbers = folds_of(setup.train.take(labelled), _FOLDS, setup.config.train.seed)
    return [labelled[numbers == number] for number in np.unique(numbers)]


def _text_vectors(setup: Setup, encoder: Encoder, texts: Sequence[str]) -> np.ndarray:
    """The mean of each text's windows."""
    nothing = setup.train.take(np.arange(0))
    task, read = task_of(dataclasses.replace(setup, train=nothing, validation=nothing), encoder, 2), encoder.read(texts)
    owners = np.repeat(np.arange(len(texts)), read.sizes[:, 0])
    members = sparse.csr_array(
        (np.ones(len(owners), "f4"), (owners, np.arange(len(owners)))), (len(texts), len(owners))
    )
    return normalised(members @ embeddings_of(task, read).astype(np.float32))


def _guessed(setup: Setup, encoder: Encoder, places: list[np.ndarray]) -> list[Examples]:
    """The guessed rows for the whole model, and then the same texts as each fold guesses them from its own rows."""
    if len(setup.unlabelled) > _MOST_UNLABELLED:
        notify(
            [f"Guessing labels for a random {_MOST_UNLABELLED:,} of the {len(setup.unlabelled):,} unlabelled texts."]
        )
    train, unlabelled, n_classes = setup.train, setup.unlabelled[:_MOST_UNLABELLED], len(setup.classes)
    given = np.sort(stratified_order(train.labels, 0)[:_MOST_LABELLED])
    rows = train.take(given).then(setup.validation.take(np.arange(min(len(setup.validation), _MOST_LABELLED))))
    typed = np.append(rows.of_origin(Origin.TYPED), np.zeros(len(unlabelled), bool))
    guesser = Guesser(_text_vectors(setup, encoder, [*rows.texts, *unlabelled]), typed, several=setup.targets.several)
    truth = setup.targets.indicators(rows.labels, n_classes)

    whole = guesser.guess(np.arange(len(given)), truth[: len(given)].astype(np.float32))
    each, judged = [whole], [(whole.labels[len(given) : len(rows)], truth[len(given) :])]
    for held in (np.flatnonzero(np.isin(given, own)) for own in places):
        known = np.setdiff1d(np.arange(len(given)), held)
        each.append(guesser.guess(known, truth[known].astype(np.float32)) if len(held) else whole)
        judged.append((each[-1].labels[held], truth[held]))
    weight = guessed_weight(*map(np.concatenate, zip(*judged, strict=True)))
    if weight < _LEAST_WEIGHT:
        notify(["Guessed labels were too often wrong on the labelled rows, so the model does without them."])
    kept = np.flatnonzero(whole.sure[len(rows) :] & (weight >= _LEAST_WEIGHT))
    texts, origins = Subset(unlabelled, kept), np.full(len(kept), Origin.GUESSED, np.int8)
    return [
        Examples(texts, labels if setup.targets.several else labels.argmax(axis=1), weight * sure, origins)
        for labels, sure in ((x[len(rows) + kept] for x in guesses) for guesses in each)
    ]


def with_guesses_and_folds(setup: Setup, encoder: Encoder) -> tuple[Setup, list[Fold]]:
    """Add any guessed rows to the training rows, and make the folds. There are five, one or none."""
    places, nothing = _held_places(setup), setup.train.take(np.arange(0))
    whole, *of_folds = _guessed(setup, encoder, places) if len(setup.unlabelled) else [nothing] * (len(places) + 1)
    folds = []
    for held, guessed in zip(places, of_folds, strict=True):
        rows = dataclasses.replace(setup.train, texts=()).then(dataclasses.replace(guessed, texts=()))
        weights = rows.row_weights(setup.class_weights).copy()
        weights[held] = 0.0
        folds.append(Fold(setup.train.take(held) if len(held) else setup.validation, rows.labels, weights))
    return dataclasses.replace(setup, train=setup.train.then(whole)), folds
