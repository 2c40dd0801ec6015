"""Guess labels for unlabelled rows: a kernel regression, smoothed over nearest neighbours."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import softmax

from protolens_jax.data.splits import Examples, Origin, Subset, stratified_sample
from protolens_jax.runtime.space import normalised
from protolens_jax.training.sample import embeddings_of
from protolens_jax.training.setup import Setup, task_of

BLOCK = 15_000
"""Unlabelled rows that see each other. More go a block at a time, so time and memory grow with the rows."""
_MOST_LABELLED, _ENOUGH_TO_COMPARE = 4000, 10
_NEIGHBOURS, _SMOOTHING, _SMOOTHINGS = 16, 0.8, 6
_KEPT, _STRANGE = 0.75, 0.03
_WEIGHT = 0.4
"""Of a guessed row, beside a labelled one."""


def _regression(known: np.ndarray, wanted: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Kernel ridge regression's scores for the `others`."""
    kernel = np.exp(1.5 * (known @ known.T - 1)) + 0.1 * np.eye(len(known), dtype=np.float32)
    return np.exp(1.5 * (others @ known.T - 1)) @ np.linalg.solve(kernel, wanted - wanted.mean(axis=0))


def _smoothed(vectors: np.ndarray, wanted: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """`chances`, each mixed with its neighbours' again and again. The first `vectors` have the labels `wanted`."""
    k, places, weights = min(_NEIGHBOURS, len(vectors) - 1), [], []
    for start in range(0, len(vectors), 1000):
        cosines = vectors[start : start + 1000] @ vectors.T
        np.fill_diagonal(cosines[:, start:], -1.0)
        places.append(np.argpartition(cosines, -k)[:, -k:].copy())
        weights.append(np.take_along_axis(cosines, places[-1], axis=1).clip(1e-3) ** 3)
    graph = sparse.csr_array(
        (np.vstack(weights).ravel(), np.vstack(places).ravel(), k * np.arange(len(vectors) + 1)), (len(vectors),) * 2
    )
    graph, smooth = (graph + graph.T)[len(wanted) :], chances
    for _ in range(_SMOOTHINGS):
        around = graph @ np.vstack([wanted, smooth]) / graph.sum(axis=1)[:, None]
        smooth = _SMOOTHING * around + (1 - _SMOOTHING) * chances
    return smooth


def _surest(sureness: np.ndarray, groups: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The same share of each group's `allowed` rows."""
    members = (np.flatnonzero(allowed & (groups == group)) for group in np.unique(groups))
    return np.concatenate([own[np.argsort(-sureness[own])[: round(_KEPT * len(own))]] for own in members])


def _discriminating(vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the `vectors`, less the ways in which the `rows` of one class differ, and each class's centre there."""
    centres = labels.T @ vectors[rows] / np.maximum(labels.sum(axis=0), 1)[:, None]
    spread = vectors[rows] - labels @ centres
    variances, axes = np.linalg.eigh(spread.T @ spread)
    whitening = axes / np.sqrt(variances + variances.mean() + 1e-6)
    return normalised(vectors @ whitening), normalised(centres @ whitening)


def _like_the_labelled(labelled: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A text that is further from the labelled ones than they are from each other probably has none of the classes."""
    if len(labelled) < _ENOUGH_TO_COMPARE:
        return np.ones(len(others), bool)
    nearest = np.concatenate([(x @ labelled.T).max(axis=1) for x in np.array_split(others, len(others) // 1000 + 1)])
    return nearest >= np.quantile(np.sort(labelled @ labelled.T)[:, -2], _STRANGE)


def guess(
    known: np.ndarray, wanted: np.ndarray, typed: np.ndarray, others: np.ndarray, *, several: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the `others` that are worth learning from, and their labels. `wanted` are indicators, [N, C].

    Names and descriptions share a style that no text has, so the `typed` ones among the `known` lose their mean.
    """
    n, vectors = len(known), np.vstack([known, others])
    vectors -= vectors.mean(axis=0)
    vectors[:n][typed] -= vectors[:n][typed].sum(axis=0) / (typed.sum() + _ENOUGH_TO_COMPARE)
    vectors = normalised(vectors)
    allowed = _like_the_labelled(vectors[:n][~typed], vectors[n:])
    scores = _regression(vectors[:n], wanted, vectors[n:])
    if several:
        chances = _smoothed(vectors, wanted, (scores + wanted.mean(axis=0)).clip(0, 1))
        kept = _surest(np.abs(chances - 0.4).min(axis=1), chances.argmax(axis=1), allowed)
        return kept, chances[kept] > 0.4
    space, scores = vectors, scores / (scores.std() + 1e-9)
    for last in (False, True):
        chances = softmax(scores, axis=1)
        chances *= np.sqrt(wanted.mean(axis=0) / chances.mean(axis=0))  # Some classes would otherwise swallow others.
        chances = _smoothed(space, wanted, chances / chances.sum(axis=1, keepdims=True))
        kept = _surest(chances.max(axis=1), guesses := chances.argmax(axis=1), allowed)
        if not last:
            labels = np.vstack([wanted, np.eye(wanted.shape[1], dtype=np.float32)[guesses[kept]]])
            space, centres = _discriminating(vectors, np.append(np.arange(n), n + kept), labels)
            by_rows, by_centres = _regression(space[:n], wanted, space[n:]), space[n:] @ centres.T
            scores = by_rows / (by_rows.std() + 1e-9) + by_centres / (by_centres.std() + 1e-9)
    return kept, guesses[kept]


def with_guessed_rows(setup: Setup, *, progress: bool) -> Setup:
    if not len(setup.unlabelled):
        return setup
    rows, encoder = stratified_sample(setup.train, _MOST_LABELLED, 0), setup.encoder(progress=progress)
    task = task_of(setup._replace(train=rows, validation=rows.take(np.arange(0))), encoder, 2, verbose=progress)

    def means(texts: Sequence[str]) -> np.ndarray:
        """Of each text's windows."""
        read = encoder.read(texts)
        owners = np.repeat(np.arange(len(texts)), read.sizes[:, 0])
        members = sparse.csr_array(
            (np.ones(len(owners), np.float32), (owners, np.arange(len(owners)))), (len(texts), len(owners))
        )
        return normalised(members @ embeddings_of(task, read).astype(np.float32))

    known, train = means(rows.texts), setup.train
    wanted = setup.targets.indicators(rows.labels, len(setup.classes)).astype(np.float32)
    for block in np.array_split(np.arange(len(setup.unlabelled)), -(-len(setup.unlabelled) // BLOCK)):
        kept, labels = guess(
            known,
            wanted,
            rows.of_origin(Origin.TYPED),
            means(Subset(setup.unlabelled, block)),
            several=setup.targets.several,
        )
        weights, origins = np.full(len(kept), _WEIGHT), np.full(len(kept), Origin.GUESSED, np.int8)
        train = train.then(Examples(Subset(setup.unlabelled, block[kept]), labels, weights, origins))
    return setup._replace(train=train, unlabelled=())
