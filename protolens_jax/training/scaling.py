"""Make a head as sure as it is right, by scaling its weights. The sum stays exact, since nothing follows the head."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, logit

from protolens_jax.runtime.heads import Head
from protolens_jax.runtime.targets import Targets
from protolens_jax.training.head_task import Scored

_SPREAD = 0.7
"""The spread of a normal prior on the log scale and the shift. Without it, a few right rows give an endless scale."""
_BEYOND_CHANCE = 3.0
"""A map must gain this much log likelihood, which is the 5% point of a test of two parameters."""


def calibrate_head(head: Head, held_out: Scored, targets: Targets, keep: Callable[[Head], Head]) -> Head:
    """Scale `head` so that the held-out labels are likeliest. Several labels get a shift as well.

    `keep` puts back the weights that the user has set.
    """

    def adjust(x: np.ndarray) -> Head:
        return keep(head.rescaled(math.exp(x[0]), x[1:].sum()))

    def loss(x: np.ndarray) -> float:
        losses, _ = targets.loss_and_gradient(adjust(x).logits(held_out.scores).astype(np.float64), held_out.labels)
        return float(losses @ held_out.weights + np.square(x / _SPREAD).sum() / 2)

    start = np.zeros(2 if targets.several else 1)
    options = {"initial_simplex": np.vstack([start, 0.3 * np.eye(len(start))]), "xatol": 0.003, "fatol": 1e9}
    return adjust(minimize(loss, start, method="Nelder-Mead", options=options).x)


def confidence_map(confidence: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
    """A slope and a shift for the log odds of being right, if the held-out rows show that they need one.

    The product of several labels' probabilities does, and so may a model whose weights were set by hand.
    """
    odds = logit(confidence.clip(1e-9, 1 - 1e-9))

    def loss(parameters: np.ndarray) -> float:
        log_slope, shift = parameters
        mapped = math.exp(log_slope) * odds + shift
        log_likelihood = log_expit(np.where(correct, mapped, -mapped)).sum()
        penalty = np.square(parameters / (2 * _SPREAD)).sum() / 2
        return float(penalty - log_likelihood)

    best = minimize(loss, np.zeros(2))
    if loss(np.zeros(2)) - best.fun <= _BEYOND_CHANCE:
        return 1.0, 0.0
    log_slope, shift = best.x
    return math.exp(log_slope), float(shift)
