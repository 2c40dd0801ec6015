"""Make a head as sure as it is right, by scaling its weights. The sum stays exact, since nothing follows the head."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from protolens_jax.heads.base import Head, Scored
from protolens_jax.targets.base import Targets

_SPREAD = 0.7
"""Of a normal prior on the log of the scale and on the shift. Without it, a few rows that are all right would give
an endless scale."""


def calibrated(head: Head, held_out: Scored, targets: Targets, keep: Callable[[Head], Head]) -> Head:
    """`head` at the scale under which the held-out labels are likeliest. Several labels get a shift as well.

    `keep` puts back the weights that the user has set.
    """

    def adjusted(x: np.ndarray) -> Head:
        return keep(head.rescaled(math.exp(x[0]), x[1:].sum()))

    def loss(x: np.ndarray) -> float:
        losses, _ = targets.loss_and_gradient(adjusted(x).logits(held_out.scores).astype(np.float64), held_out.labels)
        return float(losses @ held_out.weights + np.square(x / _SPREAD).sum() / 2)

    start = np.zeros(2 if targets.several else 1)
    options = {"initial_simplex": np.vstack([start, 0.3 * np.eye(len(start))]), "xatol": 0.003, "fatol": np.inf}
    return adjusted(minimize(loss, start, method="Nelder-Mead", options=options).x)
