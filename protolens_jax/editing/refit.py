"""Refit an edited model's head, and measure what the edit did."""

import dataclasses
import warnings
from typing import NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples, stratified_sample, training_split
from protolens_jax.errors import ProtoLensError, ProtoLensWarning, listing
from protolens_jax.heads.base import HeadTask, Linear, Scored
from protolens_jax.trained import TrainedModel
from protolens_jax.training.finish import HEAD_SAMPLE, fit_head
from protolens_jax.training.usage import USAGE_OUTPUTS, with_usage


class Edit(NamedTuple):
    """The accuracy of a model and of its edited copy, on the same `rows`, which the head was not fitted to."""

    accuracy_before: float
    accuracy_after: float
    rows: int

    def __str__(self) -> str:
        change = f"{self.accuracy_before:.4f} before, {self.accuracy_after:.4f} after"
        return f"Accuracy on {self.rows:,} held-out rows: {change}"


def _accuracy(model: TrainedModel, examples: Examples) -> float:
    return float(model.targets.correct(model.cached(progress=True).logits(examples.texts), examples.labels).mean())


def _refitted(model: TrainedModel, train: Examples, validation: Examples, previous: Linear | None) -> TrainedModel:
    if absent := np.delete(model.classes, np.unique(train.labels)).tolist():
        raise ProtoLensError(f"Refitting needs rows of every class, and there are none of {listing(absent)}.")
    config, cached = model.config, model.cached(progress=True)
    unseen = dataclasses.replace(cached, encoder=cached.encoder.for_training_texts())
    sample = stratified_sample(train, HEAD_SAMPLE, config.train.seed)
    task = HeadTask(
        Scored(unseen.score(sample.texts, "scores")["scores"], sample.labels),
        Scored(cached.score(validation.texts, "scores")["scores"], validation.labels),
        model.class_weights,
        np.array([card.owner for card in model.cards]),
        config.model,
        previous,
        model.targets,
    )
    head = fit_head(model.extensions.head_type(config.model), task)
    return with_usage(model.with_head(head), unseen.with_head(head).score(sample.texts, *USAGE_OUTPUTS))


def refit_and_compare(
    old: TrainedModel, new: TrainedModel, data: Examples, test: Examples | None, *, refit: bool = True
) -> tuple[TrainedModel, Edit]:
    """Refit `new`'s head on `data`, and compare it with `old` on `test` or else on rows held out of `data`.

    The rows are held out as in training. Given the training table, they are rows that `old` never trained on.
    """
    config = old.config
    if 0 < config.data.max_train < len(data):
        message = f"Using {config.data.max_train:,} of the {len(data):,} rows, as in training (data.max_train)."
        warnings.warn(message, ProtoLensWarning, stacklevel=4)
    train, validation = training_split(data, config.data, config.train.seed)
    if refit:
        same = [card.id for card in old.cards] == [card.id for card in new.cards]
        new = _refitted(new, train, validation, old.summary if same else None)
    judged = test or validation
    return new, Edit(_accuracy(old, judged), _accuracy(new, judged), len(judged))
