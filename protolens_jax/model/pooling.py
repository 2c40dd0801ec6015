"""A plain form of the default score, on windows that lie end to end. It has no mixture, and no padding."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.model.network import SCORE_CONSTANTS
from protolens_jax.runtime.targets import Rating, Targets


def pooled(matches: Float[Array, "W C"], texts: Int[Array, " W"], count: int, targets: Targets) -> Float[Array, "N C"]:
    """The evidence for each class in each of `count` texts that have one label, from their windows' `matches`."""
    totals = jax.ops.segment_sum(matches, texts, count)
    if isinstance(targets, Rating):
        return (
            SCORE_CONSTANTS["rating_gain"]
            * totals
            / (SCORE_CONSTANTS["rating_prior"] + totals.sum(axis=1, keepdims=True))
        )
    crowd = jax.ops.segment_sum(jnp.square(matches).mean(axis=1, keepdims=True), texts, count)
    return SCORE_CONSTANTS["gain"] * totals * jax.lax.rsqrt(1.0 + SCORE_CONSTANTS["crowding"] * crowd)
