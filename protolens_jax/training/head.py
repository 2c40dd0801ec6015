"""Fit the linear head to fixed scores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax, softmax

from protolens_jax.config import MAX_TREE_DEPTH, ModelConfig
from protolens_jax.model.nearest import MIN_WEIGHT, usual_weight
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


def _minimise(loss: Callable[..., Any], start: np.ndarray, penalty: float, bounds: Bounds) -> np.ndarray:
    options = {"maxiter": 150, "gtol": 1e-6}
    return minimize(loss, start, (penalty,), "L-BFGS-B", jac=True, bounds=bounds, options=options).x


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
        flat = _minimise(loss, flat, penalty / len(features), bounds)
        matrix = flat.reshape(limits.shape).astype(np.float32)
        yield {"head": {"kernel": matrix[:-1], "bias": matrix[-1]}, "mean_score": mean.astype(np.float32)}


def fit_head(train: Scored, class_weights: np.ndarray, signs: np.ndarray) -> Params:
    """The parameters `head` and `mean_score`, with a cautious penalty."""
    return next(_regress(train, class_weights, signs, [10.0]))


def even_head(owners: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> Params:
    """For prototypes that compete: the usual weight for each, and the log of the class prior as the bias."""
    own = np.eye(len(class_weights), dtype=np.float32)[owners]
    logs = np.log(np.maximum(np.bincount(labels, minlength=len(class_weights)) * class_weights, 1e-6))
    head = {"kernel": own * np.float32(usual_weight(len(logs))), "bias": (logs - logs.mean()).astype(np.float32)}
    return {"head": head, "mean_score": np.zeros(len(owners), np.float32), "owners": own}


def _reweigh(train: Scored, class_weights: np.ndarray, even: Params, penalties: Sequence[float]) -> Iterator[Params]:
    """One weight for each prototype, for each L2 penalty on its distance from the weight in `even`."""
    own, bias, usual = even["owners"], even["head"]["bias"], even["head"]["kernel"].sum(axis=1, dtype=np.float64)
    scores, rows = train.scores.astype(np.float64), np.arange(len(train.labels))
    weights = class_weights[train.labels] / len(rows)

    def loss(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        log_p = log_softmax(scores @ (own * flat[:, None]) + bias, axis=1)
        errors = np.exp(log_p)
        errors[rows, train.labels] -= 1.0
        gradient = (scores.T @ (errors * weights[:, None]) * own).sum(axis=1) + penalty * (flat - usual)
        return 0.5 * penalty * np.square(flat - usual).sum() - weights @ log_p[rows, train.labels], gradient

    flat = usual
    for penalty in penalties:
        flat = _minimise(loss, flat, penalty / len(rows), Bounds(MIN_WEIGHT))
        yield even | {"head": {"kernel": (own * flat[:, None]).astype(np.float32), "bias": bias}}


def refit_head(
    train: Scored,
    validation: Scored,
    class_weights: np.ndarray,
    owners: np.ndarray,
    config: ModelConfig,
    old: Params | None = None,
) -> Params:
    """The head with the penalty that does best on `validation`, or the one in `old` if that does better."""
    if config.competes:
        even = even_head(owners, train.labels, class_weights)
        kept = [] if old is None else [even | {"head": even["head"] | {"kernel": old["head"]["kernel"]}}]
        heads = [*kept, *_reweigh(train, class_weights, even, _PENALTIES[:5])]
    else:
        kept = [] if old is None else [recentre(old, train.scores)]
        heads = [*kept, *_regress(train, class_weights, signs_of(owners, len(class_weights), config), _PENALTIES)]
    return min(heads, key=lambda head: brier(logits_of(head, validation.scores), validation.labels, class_weights))


def recentre(params: Params, scores: np.ndarray) -> Params:
    """The same head, with contributions measured from the mean of `scores`."""
    mean = scores.mean(axis=0)
    return {"head": {"kernel": params["head"]["kernel"], "bias": logits_of(params, mean)}, "mean_score": mean}
