"""The score for several labels: each label counts its one best match, whatever else the text is about."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.model.mixture import Mixture
from protolens_jax.model.nearest import Matched, competed
from protolens_jax.model.similarity import first_highest
from protolens_jax.runtime.matching import BEST_MATCH_GAIN

_WIDTH = 0.5


def best_match(
    curve: Float[Array, "B T K"], counts: Int[Array, " B"], owners: Float[Array, "K C"], *, threshold: float, soft: bool
) -> Matched:
    """A share only for each label's closest window and prototype. The mixture is one fixed Gaussian there."""
    won, excess, _ = competed(curve, counts, owners, threshold=threshold, soft=soft)
    matches = won * excess
    places = first_highest(matches @ owners)[:, owners.argmax(axis=1)][:, None]
    shares = BEST_MATCH_GAIN * matches * (jnp.arange(curve.shape[1])[:, None] == places)
    present = shares.any(axis=1, keepdims=True).astype(curve.dtype)
    return Matched(shares, Mixture(present, places.astype(curve.dtype), jnp.full_like(present, _WIDTH)))
