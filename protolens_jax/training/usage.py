"""Note on each prototype's card how much the training texts use it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from protolens_jax.explain.prototypes import TOP
from protolens_jax.model.network import Params
from protolens_jax.scoring import Arrays
from protolens_jax.trained import Card

USAGE_OUTPUTS = ("scores", "credited")


def _among_the_top(params: Params, scores: np.ndarray) -> np.ndarray:
    """[N, K]: whether a prototype is present and among the strongest in a text, for or against."""
    excess, kernel = scores - params["mean_score"], params["head"]["kernel"]
    ranking = np.argsort(-(excess @ kernel + params["head"]["bias"]), axis=1, kind="stable")
    force = np.maximum(excess, 0.0) * np.abs(kernel.T[ranking[:, 0]] - kernel.T[ranking[:, 1]])
    bar = np.sort(force, axis=1)[:, -min(TOP, force.shape[1]), None]
    return (force >= bar) & (force > 0)


def with_usage(cards: Sequence[Card], params: Params, outputs: Arrays) -> tuple[Card, ...]:
    """`outputs` are the `USAGE_OUTPUTS` of the finished model on training texts."""
    shares = _among_the_top(params, outputs["scores"]).mean(axis=0).tolist()
    counts = outputs["credited"].sum(axis=0).tolist()
    return tuple(dataclasses.replace(c, usage=u, n_texts=n) for c, u, n in zip(cards, shares, counts, strict=True))
