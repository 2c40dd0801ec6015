"""Eq 2, 5 and 8: a Gaussian mixture over the positions of a text, for each prototype, and its masks.

Shapes: B texts, T windows, K prototypes, M components. K is always the last axis, so that
reductions over T and M run on whole vectors.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from protolens_jax.runtime.matching import MIN_WIDTH


class Mixture(NamedTuple):
    """M Gaussians for each text and prototype. Means and widths are in windows, and weights add up to at most one."""

    weights: Float[Array, "B M K"]
    means: Float[Array, "B M K"]
    widths: Float[Array, "B M K"]


def density(mixture: Mixture, positions: Float[Array, " T"]) -> Float[Array, "B T K"]:
    """Eq 2: sum_m pi_m N(t | mu_m, sigma_m)."""
    weights, means, widths = (part[:, :, None] for part in mixture)
    z = (positions[:, None] - means) / widths
    return (weights / (widths * math.sqrt(2 * math.pi)) * jnp.exp(-0.5 * z * z)).sum(axis=1)


def component_widths(logits: Float[Array, "*B"], *, max_width: float) -> Float[Array, "*B"]:
    """Eq 5: exp(logits), bent smoothly to stay between `MIN_WIDTH` and `max_width`."""
    room = max_width - MIN_WIDTH
    return MIN_WIDTH + room * jax.nn.sigmoid(logits - math.log(room))


def ramp_mask(gap: Array | float, width: Array, *, ramp: float) -> Array:
    """Eq 8: one up to a `gap` of `width` from the mean, falling to zero over `ramp` more positions."""
    return jnp.clip((ramp + width - gap) / ramp, 0.0, 1.0)
