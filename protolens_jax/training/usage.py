"""Note how much the training texts use each prototype."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from protolens_jax.runtime.model import Model
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.records import TOP


def _is_among_the_top(model: Model, scores: np.ndarray) -> np.ndarray:
    """Say whether each prototype is present and among the strongest in each text, for or against, [N, K]."""
    layer = model.linear_layer
    direction = model.targets.direction(layer.logits(scores))
    force = np.maximum(scores - layer.mean_score, 0.0) * np.abs(direction @ layer.kernel.T)
    least = np.sort(force, axis=1)[:, -min(TOP, force.shape[1]), None]
    return (force >= least) & (force > 0)


def _count_credits(model: Model, prediction: Prediction) -> np.ndarray:
    """Count the texts in which each prototype gives some window most of its support, for the label or against it."""
    texts, windows, prototypes, _, shares = prediction.matches
    slopes = model.targets.direction(prediction.logits) @ model.linear_layer.kernel.T
    supports = shares * slopes[texts, prototypes]
    windows = prediction.edges[texts] + windows
    pushes = supports * np.sign(np.bincount(windows, supports))[windows]  # The way that the whole window goes.
    hardest = np.zeros(len(prediction.closeness))
    np.maximum.at(hardest, windows, pushes)

    is_leading = (pushes == hardest[windows]) & (pushes > 0)
    is_credited = np.zeros(prediction.scores.shape, bool)
    is_credited[texts[is_leading], prototypes[is_leading]] = True
    return is_credited.sum(axis=0)


def count_usage(model: Model, predictions: Iterable[Prediction]) -> Model:
    """Record how much each prototype is used in the model's `predictions` for training texts."""
    n_texts = 0
    times_on_top = np.zeros(len(model.prototypes), np.int64)
    credits = np.zeros(len(model.prototypes), np.int64)
    for prediction in predictions:
        n_texts += len(prediction.scores)
        times_on_top += _is_among_the_top(model, prediction.scores).sum(axis=0)
        credits += _count_credits(model, prediction)
    usages = (times_on_top / n_texts).tolist()
    prototypes = [
        dataclasses.replace(prototype, usage=usage, n_texts=count)
        for prototype, usage, count in zip(model.prototypes, usages, credits.tolist(), strict=True)
    ]
    return dataclasses.replace(model, prototypes=tuple(prototypes))
