"""Fit the linear head to fixed scores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax, softmax

from protolens_jax.config import MAX_TREE_DEPTH, ModelConfig
from protolens_jax.model.network import Params
from protolens_jax.model.tree import tree_path

_PENALTIES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)


class Scored(NamedTuple):
    """Texts as the head sees them."""

    scores: np.ndarray
    labels: np.ndarray


def logits_of(head: Params, scores: np.ndarray) -> np.ndarray:
    if tree := head.get("tree"):
        return tree["logits"][np.asarray(tree_path(tree, jnp.asarray(scores), depth=MAX_TREE_DEPTH))[:, -1]]
    return (scores - head["mean_score"]) @ head["head"]["kernel"] + head["head"]["bias"]


def brier(logits: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> float:
    """The squared error of the probabilities. Smoother than accuracy, and not ruled by a few sure mistakes."""
    errors = softmax(logits, axis=1)
    errors[np.arange(len(labels)), labels] -= 1.0
    return float(np.square(errors).sum(axis=1) @ class_weights[labels] / max(class_weights[labels].sum(), 1e-12))


def signs_of(owners: np.ndarray, n_classes: int, config: ModelConfig) -> np.ndarray:
    """[K, C]: 1 where a weight may only rise from zero, -1 where it may only fall, and 0 where it is free.

    Free weights on similar prototypes cancel each other, and then praise can count as a complaint.
    """
    return (2.0 * np.eye(n_classes, dtype=np.float32)[owners] - 1.0) * config.signed


def _regress(
    train: Scored, class_weights: np.ndarray, signs: np.ndarray, penalties: Sequence[float]
) -> Iterator[Params]:
    """Logistic regression within `signs` for each L2 penalty, starting from the last solution."""
    mean = train.scores.mean(axis=0, dtype=np.float64)
    features = np.column_stack([train.scores - mean, np.ones(len(train.labels))])
    weights, rows = class_weights[train.labels] / len(features), np.arange(len(features))
    limits = np.vstack([signs, np.zeros(signs.shape[1])])
    bounds = Bounds(np.where(limits > 0, 0.0, -np.inf).ravel(), np.where(limits < 0, 0.0, np.inf).ravel())

    def loss(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(limits.shape)
        log_p = log_softmax(features @ matrix, axis=1)
        errors = np.exp(log_p)
        errors[rows, train.labels] -= 1.0
        gradient = features.T @ (errors * weights[:, None])
        gradient[:-1] += penalty * matrix[:-1]
        return 0.5 * penalty * np.square(matrix[:-1]).sum() - weights @ log_p[rows, train.labels], gradient.ravel()

    flat = np.zeros(limits.size)
    for penalty in penalties:
        options = {"maxiter": 150, "gtol": 1e-6}
        flat = minimize(loss, flat, (penalty / len(features),), "L-BFGS-B", jac=True, bounds=bounds, options=options).x
        matrix = flat.reshape(limits.shape).astype(np.float32)
        yield {"head": {"kernel": matrix[:-1], "bias": matrix[-1]}, "mean_score": mean.astype(np.float32)}


def fit_head(train: Scored, class_weights: np.ndarray, signs: np.ndarray) -> Params:
    """The parameters `head` and `mean_score`, with a cautious penalty."""
    return next(_regress(train, class_weights, signs, [10.0]))


def refit_head(
    train: Scored, validation: Scored, class_weights: np.ndarray, signs: np.ndarray, rivals: Sequence[Params] = ()
) -> Params:
    """`head` and `mean_score` with the penalty that does best on `validation`, unless one of `rivals` does better."""
    heads = [*rivals, *_regress(train, class_weights, signs, _PENALTIES)]
    return min(heads, key=lambda head: brier(logits_of(head, validation.scores), validation.labels, class_weights))


def recentre(params: Params, scores: np.ndarray) -> Params:
    """The same head, with contributions measured from the mean of `scores`."""
    mean = scores.mean(axis=0)
    return {"head": {"kernel": params["head"]["kernel"], "bias": logits_of(params, mean)}, "mean_score": mean}
