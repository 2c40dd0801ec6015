"""The scores `matches` and `rms`, and the runs of windows that they report as spans."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.config import ModelConfig
from protolens_jax.model.mixture import Mixture
from protolens_jax.model.released.spans import matching_only, span_extents, span_strengths, trimmed, window_weights


def rms_norm(similarity: Float[Array, "*B K"]) -> Float[Array, "*B K"]:
    """s / sqrt(mean(s^2)) over the prototypes. It has no gain, which the head would only absorb."""
    return similarity * jax.lax.rsqrt(jnp.square(similarity).mean(axis=-1, keepdims=True) + 1e-6)


def match_score(
    curve: Float[Array, "B T K"], weights: Float[Array, "B T K"], *, threshold: float
) -> Float[Array, "B K"]:
    """2 log(1 + sum_t w_t max(s_t - threshold, 0)) over a span's windows.

    It is exactly zero for a prototype that matches nothing, and each further match adds a little less.
    """
    return 2.0 * jnp.log1p((weights * jax.nn.relu(curve - threshold)).sum(axis=1))


def trims(config: ModelConfig) -> bool:
    """Whether a span sheds the windows beside its peak that add nothing to the score."""
    return config.score != "rms" and config.means == "peaks"


def span_scores(
    config: ModelConfig,
    curve: Float[Array, "B T K"],
    mixture: Mixture,
    counts: Int[Array, " B"],
    span_cosines: Callable[[Array], Array],
) -> tuple[Float[Array, "B K"], Float[Array, "B K"], Float[Array, "B T K"]]:
    """Scores, cosines and shares. `span_cosines` maps the windows' weights to each span's cosine with its prototype."""
    weights = window_weights(mixture, counts, curve.shape[1], ramp=config.ramp, cutoff=config.cutoff)
    if trims(config):
        weights = matching_only(weights, curve, mixture, threshold=config.match_threshold)
    similarity = span_cosines(weights)
    if config.score == "rms":
        scores, parts = rms_norm(similarity), weights * (jnp.abs(curve) + 1e-6)
    else:
        scores = match_score(curve, weights, threshold=config.match_threshold)
        parts = weights * jax.nn.relu(curve - config.match_threshold)
    return scores, similarity, scores[:, None] * parts / jnp.maximum(parts.sum(axis=1, keepdims=True), 1e-30)


def component_extents(
    config: ModelConfig, curve: Float[Array, "B T K"], mixture: Mixture, counts: Int[Array, " B"]
) -> Int[Array, "B M K 2"]:
    """The first and the last window of each component, or -1 for one that counts for nothing."""
    edges = span_extents(mixture, counts, ramp=config.ramp)
    if trims(config):
        first, last = (trimmed(edge, curve, mixture, threshold=config.match_threshold) for edge in edges)
        edges = first, last
    live = span_strengths(mixture.weights, cutoff=config.cutoff) > 0
    return jnp.where(live[..., None], jnp.stack(edges, axis=-1), -1)
