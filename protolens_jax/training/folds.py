"""The folds that judge a model, and the labels that each fold guesses for unlabelled texts."""

import dataclasses
from typing import NamedTuple

import numpy as np

from protolens_jax.data.devices import Devices
from protolens_jax.data.splits import Examples, Origin, Subset, folds_of, stratified_order
from protolens_jax.encoders.base import Encoder
from protolens_jax.runtime.errors import notify
from protolens_jax.text.copies import text_keys
from protolens_jax.training.guesser import Guesser, guessed_weight
from protolens_jax.training.setup import Setup
from protolens_jax.training.windows import text_vectors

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


def _guess_rows(setup: Setup, encoder: Encoder, places: list[np.ndarray]) -> list[Examples]:
    """The guessed rows for the whole model, and then the same texts as each fold guesses them from its own rows."""
    if len(setup.unlabelled) > _MOST_UNLABELLED:
        notify(
            [f"Guessing labels for a random {_MOST_UNLABELLED:,} of the {len(setup.unlabelled):,} unlabelled texts."]
        )
    unlabelled = setup.unlabelled[:_MOST_UNLABELLED]

    # The guesser's texts are the given training rows, then the validation rows, and then the unlabelled texts.
    given = np.sort(stratified_order(setup.train.labels, 0)[:_MOST_LABELLED])
    validation = setup.validation.take(np.arange(min(len(setup.validation), _MOST_LABELLED)))
    labelled = setup.train.take(given).then(validation)
    is_typed = np.append(labelled.of_origin(Origin.TYPED), np.zeros(len(unlabelled), bool))
    devices = Devices(everywhere=setup.config.distributed.enabled)
    vectors = text_vectors(encoder, [*labelled.texts, *unlabelled], devices)
    guesser = Guesser(vectors, is_typed, several=setup.targets.several)
    truth = setup.targets.indicators(labelled.labels, len(setup.classes))

    # Rows that the guesser was not given show how good its guesses are.
    whole = guesser.guess(np.arange(len(given)), truth[: len(given)].astype(np.float32))
    all_guesses = [whole]
    guessed_labels = [whole.labels[len(given) : len(labelled)]]
    true_labels = [truth[len(given) :]]
    for held_places in places:
        held = np.flatnonzero(np.isin(given, held_places))
        known = np.setdiff1d(np.arange(len(given)), held)
        guesses = guesser.guess(known, truth[known].astype(np.float32)) if len(held) else whole
        all_guesses.append(guesses)
        guessed_labels.append(guesses.labels[held])
        true_labels.append(truth[held])
    weight = guessed_weight(np.concatenate(guessed_labels), np.concatenate(true_labels))
    if weight < _LEAST_WEIGHT:
        notify(["Guessed labels were too often wrong on the labelled rows, so the model does without them."])

    kept = np.flatnonzero(whole.sure[len(labelled) :] & (weight >= _LEAST_WEIGHT))
    origins = np.full(len(kept), Origin.GUESSED, np.int8)
    rows = []
    for guesses in all_guesses:
        indicators = guesses.labels[len(labelled) + kept]
        labels = indicators if setup.targets.several else indicators.argmax(axis=1)
        rows.append(Examples(Subset(unlabelled, kept), labels, weight * guesses.sure[len(labelled) + kept], origins))
    return rows


def guess_and_fold(setup: Setup, encoder: Encoder) -> tuple[Setup, list[Fold]]:
    """Add any guessed rows to the training rows, and make the folds. There are five, one or none."""
    places = _held_places(setup)
    if len(setup.unlabelled):
        whole, *of_folds = _guess_rows(setup, encoder, places)
    else:
        whole = setup.train.none()
        of_folds = [whole] * len(places)
    folds = []
    for held, guessed in zip(places, of_folds, strict=True):
        rows = dataclasses.replace(setup.train, texts=()).then(dataclasses.replace(guessed, texts=()))
        weights = rows.row_weights(setup.class_weights).copy()
        weights[held] = 0.0
        folds.append(Fold(setup.train.take(held) if len(held) else setup.validation, rows.labels, weights))
    return dataclasses.replace(setup, train=setup.train.then(whole)), folds
