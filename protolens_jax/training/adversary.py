"""Adversarial training of a table of words, after Miyato, Dai and Goodfellow (2017)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from protolens_jax.model.inputs import Shifted
from protolens_jax.model.network import Network, Params, apply
from protolens_jax.targets.base import Targets


def adversarial_inputs(
    network: Network,
    targets: Targets,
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

    def log_odds(shift: Array) -> Array:
        logits = apply(network, params, Shifted(ids, shift), counts, key=key).logits
        return targets.log_odds_against(logits, labels).sum()

    slope = jax.grad(log_odds)(jnp.zeros((*ids.shape, network.dim)))
    return Shifted(ids, distance * slope * jax.lax.rsqrt(jnp.square(slope).sum(axis=(1, 2), keepdims=True) + 1e-20))
