"""The rows that judge a model, each scored by a model that has not learned it, and the rows that each fold learns."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from protolens_jax.data.splits import Examples, Origin, Subset, folds_of, stratified_order
from protolens_jax.encoders.base import Encoder
from protolens_jax.runtime.errors import give
from protolens_jax.runtime.space import normalised
from protolens_jax.text.copies import text_keys
from protolens_jax.training.guessing import Guesser, guessed_weight
from protolens_jax.training.sample import embeddings_of
from protolens_jax.training.setup import Setup, task_of

_FOLDS = 5
_FEWEST_TO_JUDGE = 4
_MOST_UNLABELLED = 15_000
"""Each is compared with all the others, and more would add little."""
_MOST_LABELLED = 4000
"""The rows that guesses are made from."""
_LEAST_WEIGHT = 0.06
"""Guesses that earn less are wrong more often than right, and cost accuracy on complaints with noisy labels."""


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
    task, read = task_of(setup._replace(train=nothing, validation=nothing), encoder, 2), encoder.read(texts)
    owners = np.repeat(np.arange(len(texts)), read.sizes[:, 0])
    members = sparse.csr_array(
        (np.ones(len(owners), "f4"), (owners, np.arange(len(owners)))), (len(texts), len(owners))
    )
    return normalised(members @ embeddings_of(task, read).astype(np.float32))


def _guessed(setup: Setup, encoder: Encoder, places: list[np.ndarray]) -> list[Examples]:
    """The guessed rows for the whole model, and then the same texts as each fold guesses them from its own rows."""
    if len(setup.unlabelled) > _MOST_UNLABELLED:
        give([f"Guessing labels for a random {_MOST_UNLABELLED:,} of the {len(setup.unlabelled):,} unlabelled texts."])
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
        give(["Guessed labels were too often wrong on the labelled rows, so the model does without them."])
    kept = np.flatnonzero(whole.sure[len(rows) :] & (weight >= _LEAST_WEIGHT))
    texts, origins = Subset(unlabelled, kept), np.full(len(kept), Origin.GUESSED, np.int8)
    return [
        Examples(texts, labels if setup.targets.several else labels.argmax(axis=1), weight * sure, origins)
        for labels, sure in ((x[len(rows) + kept] for x in guesses) for guesses in each)
    ]


def with_folds(setup: Setup, encoder: Encoder) -> tuple[Setup, list[Fold]]:
    """`setup` with any guessed rows among its training rows, and its folds: five, one or none."""
    places, nothing = _held_places(setup), setup.train.take(np.arange(0))
    whole, *of_folds = _guessed(setup, encoder, places) if len(setup.unlabelled) else [nothing] * (len(places) + 1)
    folds = []
    for held, guessed in zip(places, of_folds, strict=True):
        rows = dataclasses.replace(setup.train, texts=()).then(dataclasses.replace(guessed, texts=()))
        weights = rows.row_weights(setup.class_weights).copy()
        weights[held] = 0.0
        folds.append(Fold(setup.train.take(held) if len(held) else setup.validation, rows.labels, weights))
    return setup._replace(train=setup.train.then(whole)), folds
