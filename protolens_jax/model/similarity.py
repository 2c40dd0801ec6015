"""Cosines, and the two ways of turning them into scores."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def unit(x: Float[Array, "*B D"]) -> Float[Array, "*B D"]:
    """`x` at length one. Zero stays zero, with a finite gradient."""
    # On a CPU, XLA sums a last axis five times faster as a matrix product.
    squares = jnp.matmul(jnp.square(x), jnp.ones((x.shape[-1], 1), x.dtype), precision="highest")
    return x * jax.lax.rsqrt(squares + 1e-12)


def cosine(a: Float[Array, "*B D"], b: Float[Array, "K D"]) -> Float[Array, "*B K"]:
    """The cosine of every row of `a` with every row of `b`."""
    return unit(a) @ unit(b).T


def closest_windows(curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Int[Array, "B K"]:
    """The window of each text that is most like each prototype."""
    return jnp.where(jnp.arange(curve.shape[1])[:, None] < counts[:, None, None], curve, -2.0).argmax(axis=1)


def closest_cosines(curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Float[Array, "B K"]:
    """The cosines of `closest_windows`, or zero for a text with none."""
    return jnp.take_along_axis(curve, closest_windows(curve, counts)[:, None], axis=1)[:, 0] * (counts > 0)[:, None]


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
