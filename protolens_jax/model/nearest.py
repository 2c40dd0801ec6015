"""The default network's score: from each window's cosines to its share in each prototype's score.

For each class, a window counts only through its nearest prototype of that class. Every such match starts a component of
that prototype's mixture, so Eq 4 is not needed. `runtime/matching.py` is the same score in NumPy.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.model.base import Mixture
from protolens_jax.model.paper import component_widths, ramp_mask
from protolens_jax.model.similarity import first_highest, is_window
from protolens_jax.runtime.matching import reach
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.runtime.tensors import Params

SCORE_CONSTANTS = {
    # The b of `space.py`. What is left, 0.35, is the threshold of a match, so a subject alone never reaches it.
    "class_share": 0.65,
    # A match fades in over this much cosine, divided by the classes. With many, faint matches must rank them.
    "onset": 0.8,
    # A stick fraction starts at 0.3, so that saying a thing twice counts somewhat less than twice.
    "first_log_odds": math.log(0.3 / 0.7),
    # With weights near one, a single close match decides a short text.
    "gain": 8.0,
    # From about two close matches on, the evidence grows as the root of their number.
    "crowding": 32.0,
    # A text of nothing but close matches reaches the end of a rating's scale.
    "rating_gain": 7.0,
    # A rating is a mean of its text's matches, with one more of this strength that says nothing.
    "rating_prior": 0.4,
    # With several labels, a close match takes a rare label from its prior to near certainty.
    "best_match_gain": 7.0,
}
"""A model stores these as `params["constants"]`, so changing one here changes no stored model."""
MIXTURE_MLP_WIDTH = 16
"""The MLP of Eq 3 reads only three numbers, so it can be narrow."""
_TEMPERATURE = 0.05
"""The temperature of the softmax that stands for "nearest" in training."""
_WIDTH_OF_A_BEST_MATCH = 0.5
"""The Gaussian of a best match covers its own window alone."""
Constants = Mapping[str, Any]


def score_constants() -> Params:
    return {name: np.array(value, np.float32) for name, value in SCORE_CONSTANTS.items()}


def nearest(curve: Float[Array, "B T K"], owners: Float[Array, "K C"]) -> Float[Array, "B T K"]:
    """One for each window's nearest prototype of each class, and zero for the others."""
    n_prototypes, n_classes = owners.shape
    class_of = owners.argmax(axis=1)
    cosines = jnp.moveaxis(curve, -1, 0)
    is_best = cosines == jax.ops.segment_max(cosines, class_of, n_classes)[class_of]

    # Among equally near prototypes, the first wins.
    numbers = jnp.arange(n_prototypes)[:, None, None]
    first_best = jax.ops.segment_min(jnp.where(is_best, numbers, n_prototypes), class_of, n_classes)[class_of]
    return jnp.moveaxis(numbers == first_best, 0, -1).astype(curve.dtype)


def softly_nearest(curve: Float[Array, "B T K"], owners: Float[Array, "K C"]) -> Float[Array, "B T K"]:
    """Soften `nearest` to a softmax within each class, so that in training a runner-up learns too."""
    scores = jnp.exp(curve / _TEMPERATURE)
    return scores / (scores @ owners @ owners.T)


def compete(
    curve: Float[Array, "B T K"], counts: Int[Array, " B"], owners: Float[Array, "K C"], *, threshold: float, soft: bool
) -> tuple[Float[Array, "B T K"], Float[Array, "B T K"]]:
    """Find which prototypes win each window, and each cosine's excess over `threshold`."""
    won = softly_nearest(curve, owners) if soft else nearest(curve, owners)
    excess = jnp.where(is_window(curve, counts), jax.nn.relu(curve - threshold), 0.0)
    return won, excess


def weight_per_hazard(total: Array) -> Array:
    """Eq 7, with the components breaking the stick at the same time and not in an order.

    A component's weight is its hazard, -log(1 - nu), times (1 - exp(-H)) / H, where H is the `total` of all hazards.
    The weights add up to 1 - prod(1 - nu), as in Eq 7. Two copies of a clause thus weigh the same, and each further
    copy adds less.
    """
    total = total + 1e-4
    return -jnp.expm1(-total) / total


def _shift(x: Float[Array, "B T K"], by: int) -> Float[Array, "B T K"]:
    """At each position, the value from `by` positions earlier, or zero beyond the ends."""
    return jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (by, -by, 0), (0, 0, 0)])


def grow_spans(
    weights: Float[Array, "B T K"],
    widths: Float[Array, "B T K"],
    matched: Float[Array, "B T K"],
    *,
    ramp: float,
    reach: int,
) -> Float[Array, "B T K"]:
    """Eq 8: the weight that each window gets from the components around it.

    A mask is read at a window's near edge, and stops at the first window that is not `matched`.
    """
    total = jnp.zeros_like(weights)
    for direction in (1, -1):
        unbroken = jnp.ones_like(weights)
        for distance in range(1, min(reach, weights.shape[1] - 1) + 1):
            mask = ramp_mask(distance - 0.5, widths, ramp=ramp)
            total += unbroken * _shift(weights * mask, direction * distance)
            unbroken *= _shift(matched, direction * distance)
    return total


def heaviest_components(weights: Float[Array, "B T K"], widths: Float[Array, "B T K"], n: int) -> Mixture:
    """Take the `n` heaviest of the components that stand at each window."""
    padding = ((0, 0), (0, max(n - weights.shape[1], 0)), (0, 0))
    weights = jnp.pad(weights, padding)
    widths = jnp.pad(widths, padding, mode="edge")
    _, places = jax.lax.top_k(jax.lax.stop_gradient(weights).swapaxes(1, 2), n)
    places = places.swapaxes(1, 2)
    return Mixture(
        weights=jnp.take_along_axis(weights, places, axis=1),
        means=places.astype(weights.dtype),
        widths=jnp.take_along_axis(widths, places, axis=1),
    )


def damp_by_crowd(
    matches: Float[Array, "B T K"], owners: Float[Array, "K C"], constants: Constants
) -> Float[Array, "B T K"]:
    """Scale the matches m to 8 m / sqrt(1 + 32 sum_t mean_c m^2).

    One clause can then decide a short text, but not a long one.
    """
    crowd = jnp.square(matches @ owners).mean(axis=-1, keepdims=True).sum(axis=1, keepdims=True)
    return constants["gain"] * matches * jax.lax.rsqrt(1.0 + constants["crowding"] * crowd)


def average_matches(matches: Float[Array, "B T K"], constants: Constants) -> Float[Array, "B T K"]:
    """Scale a rating's matches m to 7 m / (0.4 + sum m), so that more of the same praise makes it no higher."""
    return constants["rating_gain"] * matches / (constants["rating_prior"] + matches.sum(axis=(1, 2), keepdims=True))


class Matched(NamedTuple):
    """What `Network.match` returns. A prototype's score is the sum of its `shares`, which are never negative."""

    shares: Float[Array, "B T K"]
    mixture: Mixture


class NearestMixture(nn.Module):
    """From cosines to each window's share in each prototype's score, through Eq 3 and Eq 5-8."""

    components: int
    threshold: float
    ramp: float
    max_width: float
    rating: bool = False

    @nn.compact
    def __call__(
        self,
        curve: Float[Array, "B T K"],
        counts: Int[Array, " B"],
        owners: Float[Array, "K C"],
        constants: Constants,
        *,
        training: bool,
    ) -> Matched:
        won, excess = compete(curve, counts, owners, threshold=self.threshold, soft=training)
        matches = won * excess
        # A match fades in from the threshold, so that the score has no jump there.
        onset = jnp.minimum(excess * owners.shape[1] / constants["onset"], 1.0)

        # Eq 3 reads a match, and its neighbours' matches with the same prototype. It runs once for each class.
        around = (matches, won * _shift(matches, 1), won * _shift(matches, -1))
        hidden = 4.0 * jax.lax.stop_gradient(jnp.stack([part @ owners for part in around], axis=-1))
        for name in ("hidden_1", "hidden_2"):
            hidden = nn.gelu(nn.Dense(MIXTURE_MLP_WIDTH, name=name)(hidden))
        near_zero = nn.initializers.normal(0.01)
        fraction_logits = nn.Dense(1, kernel_init=near_zero, name="fractions")(hidden)[..., 0]
        width_logits = nn.Dense(1, kernel_init=near_zero, name="widths")(hidden)[..., 0]

        # Eq 5, and Eq 6 as a hazard: softplus(x) = -log(1 - sigmoid(x)).
        widths = component_widths(width_logits - 2.0, max_width=self.max_width) @ owners.T
        hazards = jax.nn.softplus(fraction_logits + constants["first_log_odds"]) @ owners.T

        # Eq 7. A match keeps the ratio of its weight among the others to its weight alone. A lone one counts in full.
        active_hazards = hazards * onset * won
        among_others = weight_per_hazard(active_hazards.sum(axis=1, keepdims=True))
        alone = weight_per_hazard(active_hazards)
        kept = among_others / alone

        # Eq 8.
        active_weights = active_hazards * among_others
        grown = grow_spans(active_weights, widths, won * onset, ramp=self.ramp, reach=reach(self.ramp, self.max_width))
        matches *= onset * (kept + grown)
        shares = average_matches(matches, constants) if self.rating else damp_by_crowd(matches, owners, constants)

        # Eq 7 again, for the mixture that Eq 12 fits to the matches. They should not change to be easier to fit.
        fitted_hazards = hazards * jax.lax.stop_gradient(onset * won)
        weights = fitted_hazards * weight_per_hazard(fitted_hazards.sum(axis=1, keepdims=True))
        return Matched(shares, heaviest_components(weights, widths, self.components))


def best_match(
    curve: Float[Array, "B T K"],
    counts: Int[Array, " B"],
    owners: Float[Array, "K C"],
    gain: Array,
    *,
    threshold: float,
    soft: bool,
) -> Matched:
    """Score several labels. Each gets a share only for its closest window and prototype, under one fixed Gaussian."""
    won, excess = compete(curve, counts, owners, threshold=threshold, soft=soft)
    matches = won * excess
    best_of_each_label = first_highest(matches @ owners)
    best_windows = best_of_each_label[:, owners.argmax(axis=1)][:, None]
    is_best = jnp.arange(curve.shape[1])[:, None] == best_windows
    shares = gain * matches * is_best

    present = shares.any(axis=1, keepdims=True).astype(curve.dtype)
    widths = jnp.full_like(present, _WIDTH_OF_A_BEST_MATCH)
    return Matched(shares, Mixture(present, best_windows.astype(curve.dtype), widths))


def pool_matches(
    matches: Float[Array, "W C"], texts: Int[Array, " W"], count: int, targets: Targets
) -> Float[Array, "N C"]:
    """A plain form of the score, with no mixture and no padding, which the class MLP and the student are trained under.

    It gives the evidence for each class in each of `count` texts that have one label, from their windows' `matches`.
    """
    totals = jax.ops.segment_sum(matches, texts, count)
    if isinstance(targets, Rating):
        overall = totals.sum(axis=1, keepdims=True)
        return SCORE_CONSTANTS["rating_gain"] * totals / (SCORE_CONSTANTS["rating_prior"] + overall)
    crowd = jax.ops.segment_sum(jnp.square(matches).mean(axis=1, keepdims=True), texts, count)
    return SCORE_CONSTANTS["gain"] * totals * jax.lax.rsqrt(1.0 + SCORE_CONSTANTS["crowding"] * crowd)
