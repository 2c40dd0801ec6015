"""Unit vectors, their cosines, and the window that is closest to each prototype."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from protolens_jax.runtime.matching import TIE

BELOW_ANY_COSINE = -2.0
"""This marks padding in a search for the highest cosine."""


def unit(x: Float[Array, "*B D"]) -> Float[Array, "*B D"]:
    """Scale `x` to length one. Zero stays zero, with a finite gradient."""
    # On a CPU, XLA sums a last axis five times faster as a matrix product.
    squares = jnp.matmul(jnp.square(x), jnp.ones((x.shape[-1], 1), jnp.result_type(x)), precision="highest")
    return x * jax.lax.rsqrt(squares + 1e-12)


def cosine(a: Float[Array, "*B D"], b: Float[Array, "K D"]) -> Float[Array, "*B K"]:
    """The cosine of every row of `a` with every row of `b`."""
    return unit(a) @ unit(b).T


def is_window(curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Bool[Array, "B T 1"]:
    """Say which places along a curve are windows. The others are padding."""
    return jnp.arange(curve.shape[1])[:, None] < counts[:, None, None]


def first_highest(values: Float[Array, "B T K"]) -> Int[Array, "B K"]:
    """The first window with the highest value. Rounding does not choose between two copies of a clause."""
    return (values >= values.max(axis=1, keepdims=True) - TIE).argmax(axis=1)


def closest_windows(curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Int[Array, "B K"]:
    """The window of each text that is most like each prototype."""
    return first_highest(jnp.where(is_window(curve, counts), curve, BELOW_ANY_COSINE))


def closest_cosines(curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Float[Array, "B K"]:
    """The cosines of `closest_windows`, or zero for a text with none."""
    closest = closest_windows(curve, counts)
    cosines = jnp.take_along_axis(curve, closest[:, None], axis=1)[:, 0]
    return cosines * (counts > 0)[:, None]
