"""Note how much the training texts use each prototype."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from protolens_jax.runtime.model import Model
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.records import TOP


def _among_the_top(model: Model, scores: np.ndarray) -> np.ndarray:
    """[N, K]: whether a prototype is present and among the strongest in a text, for or against."""
    excess, kernel = scores - model.summary.mean_score, model.summary.kernel
    direction = model.targets.direction(model.summary.logits(scores))
    force = np.maximum(excess, 0.0) * np.abs(direction @ kernel.T)
    bar = np.sort(force, axis=1)[:, -min(TOP, force.shape[1]), None]
    return (force >= bar) & (force > 0)


def _credited(model: Model, found: Prediction) -> np.ndarray:
    """[K]: the texts in which a prototype gives some window most of its support, for the label or against it."""
    texts, windows, prototypes, _, shares = found.matches
    supports = shares * (model.targets.direction(found.logits) @ model.summary.kernel.T)[texts, prototypes]
    windows = found.edges[texts] + windows
    along, most = supports * np.sign(np.bincount(windows, supports))[windows], np.zeros(len(found.closeness))
    np.maximum.at(most, windows, along)
    leading, credited = (along == most[windows]) & (along > 0), np.zeros(found.scores.shape, bool)
    credited[texts[leading], prototypes[leading]] = True
    return credited.sum(axis=0)


def with_usage(model: Model, predictions: Iterable[Prediction]) -> Model:
    """`predictions` are the model's for training texts."""
    parts = [(len(x.scores), _among_the_top(model, x.scores).sum(axis=0), _credited(model, x)) for x in predictions]
    texts, top, credited = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    rows = zip(model.prototypes, (top / texts).tolist(), credited.tolist(), strict=True)
    return dataclasses.replace(model, prototypes=tuple(dataclasses.replace(p, usage=u, n_texts=n) for p, u, n in rows))
