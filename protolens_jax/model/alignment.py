"""Eq 9-11: move each prototype towards the training phrases nearest to it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from protolens_jax.model.network import cosine, unit


def representatives(
    prototypes: Float[Array, "K D"], candidates: Float[Array, "N D"], *, top: int
) -> Float[Array, "K D"]:
    """c_k: the mean of the `top` candidates with the highest cosine to each prototype."""
    _, nearest = jax.lax.top_k(cosine(prototypes, candidates), min(top, len(candidates)))
    return jnp.asarray(candidates)[nearest].mean(axis=1)


def move_towards(
    prototypes: Float[Array, "K D"], targets: Float[Array, "K D"], *, threshold: float, sharpness: float
) -> Float[Array, "K D"]:
    """Eq 9-11: land on a near target, and go only `threshold` towards a far one."""
    distance = jnp.sqrt(jnp.square(targets - prototypes).sum(axis=-1, keepdims=True) + 1e-16)
    far = jax.nn.sigmoid(sharpness * (distance - threshold))  # Eq 9
    direction = (targets - prototypes) / (distance + 1e-8)  # Eq 11
    return far * (prototypes + threshold * direction) + (1.0 - far) * targets  # Eq 10


def align(
    prototypes: Float[Array, "K D"], candidates: Float[Array, "N D"], *, top: int, threshold: float, sharpness: float
) -> Float[Array, "K D"]:
    """Eq 9-11: one alignment. It works on unit vectors, since `threshold` is a distance and only directions matter.

    Args:
        prototypes: [K, D].
        candidates: Embeddings of training phrases, [N, D].
        top: How many of the nearest candidates are averaged into a prototype's target.
        threshold: Tau. A prototype lands on a nearer target, and goes only this far towards another.
        sharpness: Gamma, the slope of the change from one case to the other.

    Returns:
        The moved prototypes, [K, D], at length one.
    """
    with jax.default_matmul_precision("float32"):
        prototypes = unit(prototypes)
        targets = representatives(prototypes, unit(candidates), top=top)
        return unit(move_towards(prototypes, targets, threshold=threshold, sharpness=sharpness))
