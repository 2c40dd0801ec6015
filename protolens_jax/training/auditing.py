"""Rank rows by how probably their label is wrong, from models that never saw them."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.labels import UNSEEN, Labels, find_classes, number_labels, targets_for
from protolens_jax.data.splits import Examples, Subset, folds_of
from protolens_jax.encoders.language import language_notices
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.inference.predictors import explainer_of, predictor_of
from protolens_jax.runtime.display import listed_reasons
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.explanation import Explanation, Explanations
from protolens_jax.text.words import text_keys
from protolens_jax.training.fit import fit_labelled
from protolens_jax.training.setup import open_encoder
from protolens_jax.training.sizing import with_epochs, with_windows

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


def _reasons(explanation: Explanation) -> str:
    rows = [
        (view, reason) for view in explanation.views for reason in listed_reasons(view)[:_REASONS] if reason.support > 0
    ]
    return "; ".join(
        f"{view.label}: " * view.of_several + f'"{reason.text}" resembles "{reason.phrase}" ({reason.support:+.2f})'
        for view, reason in rows
    )


def suspect_labels(
    config: Config, texts: Sequence[str], labels: Labels, *, verbose: bool, extensions: Extensions = BUILT_IN
) -> list[SuspectLabel]:
    """Every row, most doubtful first. A label that the other folds lack, as a mistyped one does, scores one."""
    classes, numbers = find_classes(labels, separator=config.data.label_separator)
    rows, targets, doubts = Examples(texts, numbers), targets_for(labels), []
    if (different := len(np.unique(text_keys(texts)))) < _FEWEST_ROWS:
        raise ProtoLensError(f"An audit needs at least {_FEWEST_ROWS} different texts, and there are {different}.")
    named, folds = targets.named(numbers, classes), folds_of(rows, _FOLDS, config.train.seed)
    given_as = [tuple(label) if targets.several else label for label in named]
    config, pretrained, notices = open_encoder(config.updated({"data.max_train": 0}), texts, extensions)
    cutter = extensions.cutter(with_windows(config, texts, len(classes), targets))
    config = with_epochs(config, cutter, rows).updated({"encoder.tuned_layers": 0})
    notify(notices + ([] if pretrained is None else language_notices(config.encoder.name, pretrained, texts)))
    for fold in range(_FOLDS):
        fitting, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if verbose:
            print(f"Model {fold + 1} of {_FOLDS}, each trained without a part of the rows.", file=sys.stderr)
        given = [given_as[at] for at in fitting]
        model = fit_labelled(
            config, Subset(texts, fitting), given, verbose=verbose, extensions=extensions, notices=False
        ).model
        explanations = Explanations(explainer_of(predictor_of(model, cached=True)), Subset(texts, held))
        own = number_labels([given_as[at] for at in held], model.classes, allow_unseen=True)
        unseen = (own == UNSEEN).reshape(len(held), -1).any(axis=1)
        scores = np.where(unseen, 1.0, 1 - model.targets.likelihood(explanations.prediction.logits, own.clip(0)))
        for at, score, explanation in zip(held.tolist(), scores.tolist(), explanations, strict=True):
            doubts.append(SuspectLabel(at, named[at], explanation.label, score, texts[at], _reasons(explanation)))
    return sorted(doubts, key=lambda doubt: (-doubt.score, doubt.row))
