"""Note on each prototype's card how much the training texts use it."""

import dataclasses

import numpy as np

from protolens_jax.records import TOP
from protolens_jax.scoring import Arrays
from protolens_jax.trained import TrainedModel

USAGE_OUTPUTS = ("scores", "credited")


def _among_the_top(model: TrainedModel, scores: np.ndarray) -> np.ndarray:
    """[N, K]: whether a prototype is present and among the strongest in a text, for or against."""
    excess, kernel = scores - model.summary.mean_score, model.summary.kernel
    direction = model.targets.direction(model.summary.logits(scores))
    force = np.maximum(excess, 0.0) * np.abs(direction @ kernel.T)
    bar = np.sort(force, axis=1)[:, -min(TOP, force.shape[1]), None]
    return (force >= bar) & (force > 0)


def with_usage(model: TrainedModel, outputs: Arrays) -> TrainedModel:
    """`outputs` are the model's `USAGE_OUTPUTS` on training texts."""
    shares = _among_the_top(model, outputs["scores"]).mean(axis=0).tolist()
    counts = outputs["credited"].sum(axis=0).tolist()
    cards = (dataclasses.replace(c, usage=u, n_texts=n) for c, u, n in zip(model.cards, shares, counts, strict=True))
    return dataclasses.replace(model, cards=tuple(cards))
