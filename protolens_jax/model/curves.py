"""What the paper's mixture reads of a similarity curve: evenly spaced samples, and its peaks."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from protolens_jax.model.similarity import BELOW_ANY_COSINE


def resample(curve: Float[Array, "B T K"], counts: Int[Array, " B"], points: int) -> Float[Array, "B P K"]:
    """Read the first `counts` values of each curve at `points` evenly spaced places, so that padding is never read."""
    places = jnp.linspace(0.0, 1.0, points) * jnp.maximum(counts - 1, 0)[:, None]
    read = jax.vmap(lambda values, at: values[at.astype(jnp.int32)])
    below = read(curve, jnp.floor(places))
    above = read(curve, jnp.ceil(places))
    return below + (above - below) * (places % 1.0)[..., None]


def highest_peaks(
    curve: Float[Array, "B T K"], counts: Int[Array, " B"], n: int
) -> tuple[Float[Array, "B M K"], Float[Array, "B M K"], Bool[Array, "B M K"]]:
    """Position and height of the `n` highest local maxima, highest first, and whether each exists.

    Peaks of exactly the same height, as from a repeated window, count once, at the first of them.
    """
    length = curve.shape[1]
    positions = jnp.arange(length, dtype=curve.dtype)[:, None]
    values = jnp.where(positions < counts[:, None, None], curve, BELOW_ANY_COSINE)
    around = jnp.pad(values, ((0, 0), (1, 1), (0, 0)), constant_values=BELOW_ANY_COSINE)
    is_peak = (values > around[:, :-2]) & (values >= around[:, 2:])
    peaks = jnp.where(is_peak, values, BELOW_ANY_COSINE)
    if length % 2 == 0:  # Neighbours cannot both be peaks, so the searches below need only one of each pair.
        even, odd = peaks[:, ::2], peaks[:, 1::2]
        peaks = jnp.maximum(even, odd)
        positions = positions[::2] + (odd > even)
    heights = [peaks.max(axis=1)]
    for _ in range(n - 1):
        lower_peaks = jnp.where(peaks < heights[-1][:, None], peaks, BELOW_ANY_COSINE)
        heights.append(lower_peaks.max(axis=1))
    places = [jnp.where(peaks == height[:, None], positions, length).min(axis=1) for height in heights]
    found = jnp.stack(heights, axis=1) > BELOW_ANY_COSINE
    return jnp.stack(places, axis=1) * found, jnp.stack(heights, axis=1) * found, found
