"""The default score: for each class, a window counts only through its nearest prototype of that class.

Every match starts a component of its prototype's mixture. Nothing here picks or ranks windows, so the result changes
smoothly when two of them tie, and a window that matches nothing is zero from the first step on.
"""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.model.mixture import Mixture, component_widths, ramp_mask
from protolens_jax.runtime.matching import CROWDING, FIRST_LOG_ODDS, GAIN, ONSET, RATING_GAIN, RATING_PRIOR, reach

MIN_WEIGHT = 0.1
"""The least weight of a prototype. One at zero would take windows from the others and count for nothing."""
_TEMPERATURE = 0.05
_HIDDEN = 16


def usual_weight(n_classes: int, *, several_labels: bool = False) -> float:
    """Where weights start. It takes more evidence to single out one class among many."""
    return 1.0 if several_labels else math.log2(max(n_classes, 2)) ** 0.25


def nearest(curve: Float[Array, "B T K"], owners: Float[Array, "K C"]) -> Float[Array, "B T K"]:
    """One for each window's nearest prototype of each class, and zero for the others."""
    owner, (k, n_classes) = owners.argmax(axis=1), owners.shape
    cosines, numbers = jnp.moveaxis(curve, -1, 0), jnp.arange(k)[:, None, None]
    best = cosines == jax.ops.segment_max(cosines, owner, n_classes)[owner]
    first = jax.ops.segment_min(jnp.where(best, numbers, k), owner, n_classes)[owner]
    return jnp.moveaxis(numbers == first, 0, -1).astype(curve.dtype)


def softly_nearest(curve: Float[Array, "B T K"], owners: Float[Array, "K C"]) -> Float[Array, "B T K"]:
    """`nearest` as a softmax within each class, so that in training a runner-up learns too."""
    scores = jnp.exp(curve / _TEMPERATURE)
    return scores / (scores @ owners @ owners.T)


def competed(
    curve: Float[Array, "B T K"], counts: Int[Array, " B"], owners: Float[Array, "K C"], *, threshold: float, soft: bool
) -> tuple[Float[Array, "B T K"], Float[Array, "B T K"], Float[Array, "B T K"]]:
    """Which prototypes win each window, each cosine's excess over `threshold`, and how far that has faded in."""
    real = jnp.arange(curve.shape[1])[:, None] < counts[:, None, None]
    excess = jnp.where(real, jax.nn.relu(curve - threshold), 0.0)
    won = (softly_nearest if soft else nearest)(curve, owners)
    return won, excess, jnp.minimum(excess * owners.shape[1] / ONSET, 1.0)


def stick_left(total: Array) -> Array:
    """Eq 7 with no order: a component's weight is its hazard, -log(1 - nu), times `stick_left` of all hazards' total.

    The weights add up to 1 - prod(1 - nu), as in Eq 7, but the components break the stick at the same time.
    Two copies of a clause thus weigh the same, and each further copy adds less.
    """
    total = total + 1e-4
    return -jnp.expm1(-total) / total


def _shifted(x: Float[Array, "B T K"], by: int) -> Float[Array, "B T K"]:
    """At each position, the value from `by` positions earlier, or zero beyond the ends."""
    return jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (by, -by, 0), (0, 0, 0)])


def grown(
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
            total += unbroken * _shifted(weights * mask, direction * distance)
            unbroken *= _shifted(matched, direction * distance)
    return total


def heaviest(weights: Float[Array, "B T K"], widths: Float[Array, "B T K"], n: int) -> Mixture:
    """The `n` heaviest of the components that stand at each window."""
    room = ((0, 0), (0, max(n - weights.shape[1], 0)), (0, 0))
    weights, widths = jnp.pad(weights, room), jnp.pad(widths, room, mode="edge")
    places = jax.lax.top_k(jax.lax.stop_gradient(weights).swapaxes(1, 2), n)[1].swapaxes(1, 2)
    chosen, wide = (jnp.take_along_axis(x, places, axis=1) for x in (weights, widths))
    return Mixture(chosen, places.astype(weights.dtype), wide)


def crowded(matches: Float[Array, "B T K"], owners: Float[Array, "K C"]) -> Float[Array, "B T K"]:
    """8 m / sqrt(1 + 32 sum_t mean_c m^2), so that one clause can decide a short text and many are needed in a long."""
    crowd = jnp.square(matches @ owners).mean(axis=-1, keepdims=True).sum(axis=1, keepdims=True)
    return GAIN * matches * jax.lax.rsqrt(1.0 + CROWDING * crowd)


def averaged(matches: Float[Array, "B T K"]) -> Float[Array, "B T K"]:
    """7 m / (0.4 + sum m), for a rating. More of the same praise makes a class surer, and a rating no higher."""
    return RATING_GAIN * matches / (RATING_PRIOR + matches.sum(axis=(1, 2), keepdims=True))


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
        self, curve: Float[Array, "B T K"], counts: Int[Array, " B"], owners: Float[Array, "K C"], *, training: bool
    ) -> Matched:
        won, excess, onset = competed(curve, counts, owners, threshold=self.threshold, soft=training)
        matches = won * excess

        # Eq 3 reads a match, and its neighbours' matches with the same prototype. It runs once for each class.
        around = (matches, won * _shifted(matches, 1), won * _shifted(matches, -1))
        hidden = 4.0 * jax.lax.stop_gradient(jnp.stack([part @ owners for part in around], axis=-1))
        for name in ("hidden_1", "hidden_2"):
            hidden = nn.gelu(nn.Dense(_HIDDEN, name=name)(hidden))
        fractions, widths = (
            nn.Dense(1, kernel_init=nn.initializers.normal(0.01), name=name)(hidden)[..., 0]
            for name in ("fractions", "widths")
        )
        # Eq 6, as softplus(x) = -log(1 - sigmoid(x)).
        hazards = jax.nn.softplus(fractions + FIRST_LOG_ODDS) @ owners.T
        widths = component_widths(widths - 2.0, max_width=self.max_width) @ owners.T

        # Eq 7. A match counts by the part that it keeps of the weight that it would have alone, so a lone one in full.
        active = hazards * onset * won
        left = stick_left(active.sum(axis=1, keepdims=True))
        far = reach(self.ramp, self.max_width)
        weights = left / stick_left(active) + grown(active * left, widths, won * onset, ramp=self.ramp, reach=far)
        # Eq 12 fits the mixture to the matches. They should not change to be easier to fit.
        described = hazards * jax.lax.stop_gradient(onset * won)
        mixture = heaviest(described * stick_left(described.sum(axis=1, keepdims=True)), widths, self.components)
        matches *= onset * weights
        return Matched(averaged(matches) if self.rating else crowded(matches, owners), mixture)
