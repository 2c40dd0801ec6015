"""Rank rows by how probably their label is wrong, from models that never saw them."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.classes import UNSEEN, find_classes, number_labels
from protolens_jax.data.labels import Labels, targets_for
from protolens_jax.data.splits import Examples, Subset, folds_of
from protolens_jax.encoders.language import language_notices
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.inference.predictors import explainer_of, predictor_of
from protolens_jax.runtime.display import listed_reasons
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.explainer import Explanations
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.runtime.model import Model
from protolens_jax.text.copies import text_keys
from protolens_jax.training.labelled import fit_labelled
from protolens_jax.training.preparing import fill_in_epochs, open_encoder
from protolens_jax.training.recipe import Recipe

_FOLDS = 3
"""An audit trains this many models, so that each row is judged by one that never saw it."""
_FEWEST_ROWS = 12
"""Fewer texts leave a fold too few to train on."""
_REASONS = 3
"""This many reasons are given for a suggested label."""


class SuspectLabel(NamedTuple):
    """A row whose label may be wrong. `score` is one less the held-out probability of `label`.

    `reasons` are those for the `suggested` label, in words.
    """

    row: int
    label: Any
    suggested: Any
    score: float
    text: str
    reasons: str


def _describe_reasons(explanation: Explanation) -> str:
    parts = []
    for view in explanation.views:
        label = f"{view.label}: " if view.of_several else ""
        for reason in listed_reasons(view)[:_REASONS]:
            if reason.support > 0:
                parts.append(f'{label}"{reason.text}" resembles "{reason.phrase}" ({reason.support:+.2f})')
    return "; ".join(parts)


def _doubt_labels(model: Model, texts: Sequence[str], labels: Labels) -> tuple[list[float], Explanations]:
    """Give one less the probability of each text's label, and the model's own explanations."""
    explanations = Explanations(explainer_of(predictor_of(model, cached=True)), texts)
    numbers = number_labels(labels, model.classes, allow_unseen=True)
    is_unseen = (numbers == UNSEEN).reshape(len(texts), -1).any(axis=1)
    likelihoods = model.targets.likelihood(explanations.prediction.logits, numbers.clip(0))
    return np.where(is_unseen, 1.0, 1 - likelihoods).tolist(), explanations


def suspect_labels(
    recipe: Recipe,
    config: Config,
    texts: Sequence[str],
    labels: Labels,
    *,
    verbose: bool,
    extensions: Extensions = BUILT_IN,
) -> list[SuspectLabel]:
    """Every row, most doubtful first. A label that the other folds lack, as a mistyped one does, scores one."""
    classes, numbers = find_classes(labels, separator=config.data.label_separator)
    n_different = len(np.unique(text_keys(texts)))
    if n_different < _FEWEST_ROWS:
        raise ProtoLensError(f"An audit needs at least {_FEWEST_ROWS} different texts, and there are {n_different}.")
    rows = Examples(texts, numbers)
    targets = targets_for(labels)
    named = targets.named(numbers, classes)
    given_as = [tuple(label) if targets.several else label for label in named]

    # All the models have the same encoder and epochs.
    config = config.updated({"data.max_train": 0, "encoder.tuned_layers": 0})
    config, pretrained, notices = open_encoder(config, texts, extensions)
    cutter = extensions.cutter(recipe.choose_windows(config, texts, len(classes), targets))
    config = fill_in_epochs(recipe, config, cutter, rows)
    if pretrained is not None:
        notices += language_notices(config.encoder.name, pretrained, texts)
    notify(notices)

    folds = folds_of(rows, _FOLDS, config.train.seed)
    suspects = []
    for fold in range(_FOLDS):
        if verbose:
            print(f"Model {fold + 1} of {_FOLDS}, each trained without a part of the rows.", file=sys.stderr)
        fitting = np.flatnonzero(folds != fold)
        held = np.flatnonzero(folds == fold)
        fitted = fit_labelled(
            recipe, config, Subset(texts, fitting), [given_as[at] for at in fitting],
            verbose=verbose, extensions=extensions, show_notices=False,
        )  # fmt: skip
        scores, explanations = _doubt_labels(fitted.model, Subset(texts, held), [given_as[at] for at in held])
        for at, score, explanation in zip(held.tolist(), scores, explanations, strict=True):
            reasons = _describe_reasons(explanation)
            suspects.append(SuspectLabel(at, named[at], explanation.label, score, texts[at], reasons))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.row))
