"""Fit the linear head to fixed scores."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from protolens_jax.model.network import Params

_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


class Scored(NamedTuple):
    """Texts as the head sees them."""

    scores: np.ndarray
    labels: np.ndarray


def logits_of(head: Params, scores: np.ndarray) -> np.ndarray:
    return (scores - head["mean_score"]) @ head["head"]["kernel"] + head["head"]["bias"]


def brier(logits: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> float:
    """The squared error of the probabilities. Smoother than accuracy, and not ruled by a few sure mistakes."""
    errors = softmax(logits, axis=1)
    errors[np.arange(len(labels)), labels] -= 1.0
    return float(np.square(errors).sum(axis=1) @ class_weights[labels] / max(class_weights[labels].sum(), 1e-12))


def fit_head(train: Scored, class_weights: np.ndarray, inverse_penalty: float = 1.0) -> Params:
    """The parameters `head` and `mean_score`, by logistic regression. Every class must occur."""
    mean = train.scores.mean(axis=0, dtype=np.float64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Stopping early only regularises a little more.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted = LogisticRegression(C=inverse_penalty, max_iter=200, tol=1e-6).fit(
            train.scores - mean, train.labels, sample_weight=class_weights[train.labels]
        )
    kernel, bias = fitted.coef_.T, fitted.intercept_
    if len(bias) == 1:
        kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
    head = {"kernel": np.ascontiguousarray(kernel, np.float32), "bias": bias.astype(np.float32)}
    return {"head": head, "mean_score": mean.astype(np.float32)}


def refit_head(train: Scored, validation: Scored, class_weights: np.ndarray) -> Params:
    """`fit_head` with the penalty that does best on `validation`."""
    heads = (fit_head(train, class_weights, strength) for strength in _STRENGTHS)
    return min(heads, key=lambda head: brier(logits_of(head, validation.scores), validation.labels, class_weights))


def recentre(params: Params, scores: np.ndarray) -> Params:
    """The same head, with contributions measured from the mean of `scores`."""
    mean = scores.mean(axis=0)
    return {"head": {"kernel": params["head"]["kernel"], "bias": logits_of(params, mean)}, "mean_score": mean}
