"""Eq 8 and Eq 1: from a mixture to the windows that a prototype scores, and their embedding."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.model.mixture import Mixture, ramp_mask


def span_mask(
    positions: Float[Array, " T"], mean: Float[Array, "B K"], width: Float[Array, "B K"], *, ramp: float
) -> Float[Array, "B T K"]:
    """Eq 8 at each of `positions`."""
    return ramp_mask(jnp.abs(mean[:, None] - positions[:, None]), width[:, None], ramp=ramp)


def over_the_heaviest(weights: Float[Array, "B N K"]) -> Float[Array, "B N K"]:
    """The gradient of `max` would be 0 / 0 if the compiler worked `weights` out twice, with other rounding."""
    return weights / (jnp.take_along_axis(weights, weights.argmax(axis=1, keepdims=True), axis=1) + 1e-12)


def span_strengths(weights: Float[Array, "B M K"], *, cutoff: float) -> Float[Array, "B M K"]:
    """Each component's weight relative to the heaviest, less `cutoff`.

    A slight component thus counts for exactly nothing, and an explanation can leave it out.
    """
    return jnp.maximum(over_the_heaviest(weights) - cutoff, 0.0)


def window_weights(
    mixture: Mixture, counts: Int[Array, " B"], length: int, *, ramp: float, cutoff: float
) -> Float[Array, "B T K"]:
    """The components' masks, added up by strength. Zero on padding."""
    positions = jnp.arange(length, dtype=mixture.means.dtype)
    strengths = span_strengths(mixture.weights, cutoff=cutoff)
    total = sum(
        strengths[:, m, None] * span_mask(positions, mixture.means[:, m], mixture.widths[:, m], ramp=ramp)
        for m in range(strengths.shape[1])
    )
    return jnp.where(positions[:, None] < counts[:, None, None], total, 0.0)


def span_extents(
    mixture: Mixture, counts: Int[Array, " B"], *, ramp: float
) -> tuple[Int[Array, "B M K"], Int[Array, "B M K"]]:
    """The first and last window at which each component's mask is above zero."""
    reach = mixture.widths + ramp
    first = jnp.maximum(jnp.floor(mixture.means - reach) + 1, 0)
    last = jnp.minimum(jnp.ceil(mixture.means + reach) - 1, counts[:, None, None] - 1)
    return first.astype(jnp.int32), last.astype(jnp.int32)


def live_extents(edges: Sequence[Array], mixture: Mixture, *, cutoff: float) -> Int[Array, "B M K 2"]:
    """Each component's first and last window, or -1 for one that counts for nothing."""
    return jnp.where((span_strengths(mixture.weights, cutoff=cutoff) > 0)[..., None], jnp.stack(edges, axis=-1), -1)


def span_embedding(weights: Float[Array, "B T K"], windows: Float[Array, "B T D"]) -> Float[Array, "B K D"]:
    """Eq 1, as the weighted sum of window embeddings. Only its direction is used, so this is their mean."""
    return jnp.einsum("btk,btd->bkd", weights, windows)
