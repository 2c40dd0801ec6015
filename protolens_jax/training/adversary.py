"""Adversarial training of the light encoder, after Miyato, Dai and Goodfellow (2017)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from protolens_jax.encoders.light import Shifted
from protolens_jax.model.network import Network, Params, apply


def hardened(
    network: Network,
    params: Params,
    ids: Int[Array, "B L"],
    counts: Int[Array, " B"],
    labels: Int[Array, " B"],
    *,
    distance: float,
    key: Array,
) -> Shifted:
    """The texts with their word vectors moved by `distance` in all, in the direction that most harms the label."""
    params = jax.lax.stop_gradient(params)
    right = jax.nn.one_hot(labels, network.n_classes, dtype=bool)

    # The log-odds against the label slope the same way as the cross-entropy, but do not flatten for a sure text.
    def log_odds(shift: Array) -> Array:
        logits = apply(network, params, Shifted(ids, shift), counts, key=key).logits
        return (jax.nn.logsumexp(logits, axis=1, where=~right) - logits.sum(axis=1, where=right)).sum()

    slope = jax.grad(log_odds)(jnp.zeros((*ids.shape, network.dim)))
    return Shifted(ids, distance * slope * jax.lax.rsqrt(jnp.square(slope).sum(axis=(1, 2), keepdims=True) + 1e-20))
