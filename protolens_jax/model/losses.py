"""Eq 12-15, and the pull that keeps prototypes on real text."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from protolens_jax.model.network import Mixture, cosine, density, unit
from protolens_jax.runtime.targets import Rating, Targets

EPSILON = 1e-3
"""The epsilon of Eq 12. It also bounds what windows far from every peak cost, so widths need not stretch to them."""


def cross_entropy_loss(logits: Float[Array, "B C"], labels: Int[Array, " B"]) -> Float[Array, " B"]:
    """The first term of Eq 15.

    Args:
        logits: [B, C].
        labels: The number of each text's class, [B].

    Returns:
        The loss of each text, [B].
    """
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def label_loss(logits: Float[Array, "B C"], labels: Array, targets: Targets) -> Float[Array, " B"]:
    """`cross_entropy_loss`, a rating's error or, for `labels` of [B, C], the sum of the binary cross-entropies."""
    if isinstance(targets, Rating):
        return targets.loss(logits, labels)
    if labels.ndim == 1:
        return cross_entropy_loss(logits, labels)
    return optax.sigmoid_binary_cross_entropy(logits, labels).sum(axis=-1)


def nll_loss(
    curve: Float[Array, "B T K"], mixture: Mixture, counts: Int[Array, " B"], *, temperature: float
) -> Float[Array, "B K"]:
    """Eq 12: -sum_t q_t log(p(t) + epsilon), where q is a softmax of the curve and p the mixture.

    Args:
        curve: `Output.curve`, [B, T, K]. No gradient flows into it.
        mixture: `Output.mixture`.
        counts: The windows in each text, [B].
        temperature: Of the softmax.

    Returns:
        The loss of each text and prototype, [B, K].
    """
    positions = jnp.arange(curve.shape[1], dtype=curve.dtype)
    real = positions[:, None] < counts[:, None, None]
    observed = jax.nn.softmax(jnp.where(real, jax.lax.stop_gradient(curve) / temperature, -1e9), axis=1) * real
    return -(observed * jnp.log(density(mixture, positions) + EPSILON)).sum(axis=1)


def gmm_loss(
    curve: Float[Array, "B T K"], mixture: Mixture, counts: Int[Array, " B"], *, temperature: float, sparsity: float
) -> Float[Array, " B"]:
    """Eq 13: Eq 12 plus lambda sum_m |pi_m|, averaged over the prototypes.

    Args:
        curve: `Output.curve`, [B, T, K].
        mixture: `Output.mixture`.
        counts: The windows in each text, [B].
        temperature: As for `nll_loss`.
        sparsity: Lambda.

    Returns:
        The loss of each text, [B].
    """
    nll = nll_loss(curve, mixture, counts, temperature=temperature)
    return (nll + sparsity * mixture.weights.sum(axis=1)).mean(axis=-1)


def diversity_loss(prototypes: Float[Array, "K D"]) -> Float[Array, ""]:
    """Eq 14 with its sign put right: the positive cosines from a prototype to the others, summed, on average.

    Args:
        prototypes: [K, D], of any length.

    Returns:
        One number, which is zero if no two prototypes point the same way.
    """
    cosines = cosine(prototypes, prototypes) * (1.0 - jnp.eye(len(prototypes)))
    return jax.nn.relu(cosines).sum(axis=1).mean()


def paper_loss(cross_entropy: Array, gmm: Array, diversity: Array, *, alpha: float, beta: float) -> Array:
    """Eq 15: the cross-entropy, plus alpha times the mixture's loss and beta times the diversity loss."""
    return cross_entropy + alpha * gmm + beta * diversity


def pull_loss(prototypes: Float[Array, "K D"], anchors: Float[Array, "K D"]) -> Float[Array, ""]:
    """The mean cosine distance from each prototype to the embedding of its own phrase.

    Args:
        prototypes: [K, D].
        anchors: The phrases' embeddings, [K, D].

    Returns:
        One number from 0 to 2.
    """
    return (1.0 - (unit(prototypes) * unit(anchors)).sum(axis=-1)).mean()
